"""Exact search, which finds the output with the highest score and proves that none is better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import keras

from kseq.search.base import Decode, HostSearch, IndexedResult, RunSearch
from kseq.search.beam import MAX_WIDTH, Beam


class _ProvingBeam(Beam):
    reports_proof: ClassVar[bool] = True


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Exact(HostSearch):
    """Exact search, which widens a beam until no dropped prefix could have led to a better output.

    A step can only lower a score, so a prefix that scores below the best complete output can be
    discarded (Stahlberg and Byrne 2019). A result's `proven` says whether the budget was enough.

    Args:
        nodes: The budget, which is the most prefixes of one length to expand.
        length_penalty: The same as for `Beam`. Above 0, a proof needs far more nodes.
        num_results: How many of the best outputs to find.
        min_length: The fewest tokens in an output, not counting the end token.
        max_length: The most tokens in an output. By default it is the model's limit.

    >>> Exact(nodes=256).length_penalty
    0.0
    """

    nodes: int = MAX_WIDTH
    length_penalty: float = 0.0
    num_results: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.nodes <= MAX_WIDTH:
            raise ValueError(f"nodes must be 1 to {MAX_WIDTH}, not {self.nodes}.")
        self._beam(self.nodes)

    def _beam(self, width: int) -> Beam:
        """Returns a beam search with these settings that also reports whether it is proven."""
        limits: dict[str, Any] = {"min_length": self.min_length, "max_length": self.max_length}
        return _ProvingBeam(width, self.length_penalty, num_results=self.num_results, **limits)

    def run_on_host(
        self, run: RunSearch, sources: Sequence[Any], decode: Decode
    ) -> Iterator[IndexedResult]:
        """Yields each source's result. Unproven sources are retried with a beam 4 times as wide."""
        unproven, width = list(range(len(sources))), max(4, self.num_results)
        while unproven:
            width, indices, unproven = min(width, self.nodes), unproven, []
            for row, found in run(self._beam(width), [sources[index] for index in indices]):
                if found["proven"] or width == self.nodes:
                    yield indices[row], found
                else:
                    unproven.append(indices[row])
            width *= 4
