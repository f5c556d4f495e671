"""Graph operations that turn ids into bytes, and replace substrings of a text."""

from collections.abc import Mapping, Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.trie import NO_LABEL, Trie
from kseq.text.unicode import END, SPACE
from kseq.text.vectors import (
    gather,
    greedy_starts,
    look_up,
    next_values,
    ranges,
    where_true,
)


def ids_to_bytes(strings: Sequence[bytes], ids: Tensor) -> Tensor:
    """Returns the concatenated bytes of `strings[i]` for each `i` in `ids`.

    Unlike `StringTable.join`, it adds no end, and a string may hold the byte `END`.
    """
    bounds = np.cumsum([0, *map(len, strings)])
    starts = look_up(bounds, ids)
    indices = ranges(starts, look_up(bounds, ids + 1) - starts)
    return look_up(np.frombuffer(b"".join(strings), "uint8"), indices)


def collapse_spaces(text: Tensor) -> Tensor:
    """Collapses each run of spaces into one space, and removes spaces at the end of the text."""
    after = next_values(text)
    extra = ops.equal(text, SPACE) & (ops.equal(after, SPACE) | ops.equal(after, END))
    return gather(text, where_true(~extra))


class Rewriter:
    """Replaces substrings of a text from left to right, always by the longest rule that matches.

    Args:
        rules: A trie that maps each string to replace to an index in `replacements`.
        replacements: The strings to insert.
    """

    def __init__(self, rules: Trie, replacements: Sequence[bytes]) -> None:
        self._rules = rules
        self._strings = [*(bytes([byte]) for byte in range(256)), *replacements]

    @classmethod
    def from_rules(cls, rules: Mapping[str, str]) -> "Rewriter":
        """Returns a rewriter that replaces each key of `rules` by its value."""
        trie = Trie.from_entries({old.encode(): index for index, old in enumerate(rules)})
        return cls(trie, [new.encode() for new in rules.values()])

    @classmethod
    def from_sentencepiece(cls, charsmap: bytes) -> "Rewriter":
        """Returns the rewriter for the precompiled character map of a SentencePiece normaliser.

        `charsmap` holds a size, a trie in the packing of darts-clone, and C strings.
        """
        size = int.from_bytes(charsmap[:4], "little")
        units = np.frombuffer(charsmap, "<u4", size // 4, 4).astype("int64")
        strings, is_node = charsmap[4 + size :], units >> 31 == 0
        offsets = (units >> 10) << ((units & 1 << 9) >> 6)
        bases = np.where(is_node, np.arange(len(units)) ^ offsets, 0)
        starts = np.where(is_node & (units >> 8 & 1 == 1), units[bases] & ~(1 << 31), -1)
        used, values = np.unique(starts, return_inverse=True)  # The first is -1.
        # No rule has a zero byte, but unused units have that label.
        labels = np.where(is_node & (units & 0xFF > 0), units & 0xFF, NO_LABEL)
        labels[labels == END] = NO_LABEL
        replacements = [strings[start : strings.index(0, start)] for start in used[1:]]
        return cls(Trie(bases, labels, values - 1), replacements)

    def __call__(self, text: Tensor) -> Tensor:
        """Returns `text` with the rules applied."""
        sizes, rules = self._rules.longest_matches(text)
        starts = greedy_starts(sizes)
        return ids_to_bytes(self._strings, gather(ops.where(sizes > 0, 256 + rules, text), starts))
