"""The steps of Unicode normalisation that look at several characters (Unicode Annex 15)."""

from collections.abc import Mapping, Sequence

from kseq.text import ops
from kseq.text.code_points import code_table
from kseq.text.ops import Tensor
from kseq.text.pairs import PairTable
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    indices_of,
    previous_true,
    previous_values,
    where_true,
)


class NormalForm:
    """Sorts the combining marks of a decomposed text, and then composes what it can.

    Args:
        classes: The canonical combining class of each code point for which it is not 0.
        compositions: For each primary composite, its two parts and itself. NFD and NFKD have none.
    """

    def __init__(self, classes: Mapping[int, int], compositions: Sequence[Sequence[int]]) -> None:
        self._classes = code_table(classes)
        self._compositions = PairTable(compositions) if compositions else None

    def __call__(self, codes: Tensor) -> Tensor:
        """Returns the normal form of the decomposed `codes`."""
        classes = self._classes(codes)
        keys = 256 * ops.cumsum(as_int(ops.equal(classes, 0)), axis=0) + classes
        codes = gather(codes, ops.top_k(-keys, ops.shape(keys)[0])[1])  # It keeps ties in order.
        return self._compose(self._compositions, codes) if self._compositions else codes

    def _compose(self, table: PairTable, codes: Tensor) -> Tensor:
        def join(_: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
            """Joins each starter with the first character after it that it can take."""
            classes = self._classes(codes)
            starters = previous_values(previous_true(ops.equal(classes, 0)))
            before = previous_values(classes)
            is_unblocked = (ops.equal(before, 0) | (before < classes)) & (indices_of(codes) > 0)
            composites = table.values(0, table.find(gather(codes, starters), codes))
            joins = is_unblocked & (composites > 0)
            earlier = count_before(joins)
            joins &= ops.equal(earlier, gather(earlier + as_int(joins), starters))
            new = ops.scatter(starters[:, None], as_int(joins) * composites, ops.shape(codes))
            return ops.any(joins), gather(ops.where(new > 0, new, codes), where_true(~joins))

        return ops.while_loop(lambda joined, _: joined, join, (True, codes))[1]
