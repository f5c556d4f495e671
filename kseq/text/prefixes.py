"""Graph operations that put a task prefix before a text, as `kseq.data.prefixes` does."""

from collections.abc import Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.rewriting import ids_to_bytes
from kseq.text.unicode import END, is_non_space, strip_to_mask
from kseq.text.vectors import gather_clamped, indices_of, look_up


def with_prefix(text: Tensor, default: str, known: Sequence[str]) -> Tensor:
    """Returns `text` with a task prefix at its start.

    If the text already starts with a `known` prefix, in any letter case, that prefix is used in its
    standard spelling. Otherwise `default` is used.
    """
    # Each byte must match one of a choice's two spellings. The last choice matches any text.
    spellings = [*map(_in_both_cases, known), (f"{default} ".encode(),) * 2, (b"", b"")]
    sizes = np.array([len(lower) for lower, _ in spellings])
    padded = [[list(form.ljust(sizes.max())) for form in pair] for pair in spellings]
    lower, upper = np.array(padded, "int32").transpose(1, 0, 2)
    start = gather_clamped(text, ops.arange(sizes.max(), dtype="int32"))
    agrees = ops.equal(start, lower) | ops.equal(start, upper)
    matches = ops.all(agrees | (np.arange(sizes.max()) >= sizes[:, None]), axis=1)
    choice = ops.min(ops.where(matches, indices_of(matches), len(sizes)))

    rest = strip_to_mask(text, is_non_space(text) & (indices_of(text) >= look_up(sizes, choice)))
    prefixes = [f"{task} ".encode() if task else b"" for task in (*known, default, default)]
    prefix = ids_to_bytes([*prefixes, bytes([END])], ops.stack([choice, len(prefixes)]))
    return ops.concatenate([prefix[:-1], rest])


def _in_both_cases(prefix: str) -> tuple[bytes, bytes]:
    """Returns `prefix` in lower and upper case, as UTF-8 strings whose bytes line up."""
    lower = prefix.lower()
    same_size = (c.upper() if len(c.upper().encode()) == len(c.encode()) else c for c in lower)
    return lower.encode(), "".join(same_size).encode()
