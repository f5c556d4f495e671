"""Put a task's prefix before a text, as `kseq.data.prefixes` does."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from kseq.layers.text.rewriting import spell
from kseq.layers.text.unicode import END, is_ink, stripped
from kseq.layers.text.vectors import look_up, near, places
from kseq.layers.types import Tensor


def with_prefix(text: Tensor, default: str, known: Sequence[str]) -> Tensor:
    """A `known` prefix in the text, in any letter case, beats the `default`."""
    # For each choice two spellings, of which each byte must match one. The last matches any text.
    spellings = [*map(_in_both_cases, known), (f"{default} ".encode(),) * 2, (b"", b"")]
    sizes = np.array([len(lower) for lower, _ in spellings])
    padded = [[list(one.ljust(sizes.max())) for one in pair] for pair in spellings]
    lower, upper = np.array(padded, "int32").transpose(1, 0, 2)
    start = near(text, ops.arange(sizes.max(), dtype="int32"))
    agrees = ops.equal(start, lower) | ops.equal(start, upper)
    matches = ops.all(agrees | (np.arange(sizes.max()) >= sizes[:, None]), axis=1)
    choice = ops.min(ops.where(matches, places(matches), len(sizes)))

    rest = stripped(text, is_ink(text) & (places(text) >= look_up(sizes, choice)))
    prefixes = [f"{one} ".encode() if one else b"" for one in (*known, default, default)]
    prefix = spell([*prefixes, bytes([END])], ops.stack([choice, len(prefixes)]))
    return ops.concatenate([prefix[:-1], rest])


def _in_both_cases(prefix: str) -> tuple[bytes, bytes]:
    lower = prefix.lower()
    same_size = (c.upper() if len(c.upper().encode()) == len(c.encode()) else c for c in lower)
    return lower.encode(), "".join(same_size).encode()
