"""Lists of strings in a graph: to join some of them, or to find them in a text."""

from collections.abc import Mapping, Sequence

import numpy as np

from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.protocol import INVALID_BYTE
from kseq.text.trie import Trie
from kseq.text.unicode import END, SPACE, append_end
from kseq.text.vectors import as_int, gather, indices_of, last_index, look_up, repeat


class StringTable:
    """A list of byte strings, such as a vocabulary's spellings or a classifier's labels.

    >>> text, sources = StringTable([b"a", b"bc"]).join(np.int32([1, 0]))
    >>> bytes(text[:-1].tolist()), sources.tolist()
    (b'bca', [0, 0, 1, 2])
    """

    def __init__(self, strings: Sequence[bytes]) -> None:
        self.longest = max(map(len, strings), default=0)
        self._count = len(strings)
        self._bounds = np.cumsum([0, *map(len, strings), 1])
        values = np.minimum(np.frombuffer(b"".join(strings), "uint8"), INVALID_BYTE)
        self._bytes = np.append(values, END)

    def join(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the text that `ids` spell, and for each byte the position of its id in `ids`."""
        ids = append_end(ids, self._count)
        is_end = indices_of(ids) >= last_index(ids)
        ids = ops.where(is_end, ids, ops.clip(ids, 0, max(0, self._count - 1)))
        starts = look_up(self._bounds, ids)
        sources, offsets = repeat(look_up(self._bounds, ids + 1) - starts)
        return look_up(self._bytes, gather(starts, sources) + offsets), sources

    def agree_with(self, text: Tensor, start: Tensor, stop: Tensor) -> Tensor:
        """Returns whether each string starts with `text[start:stop]`, or is a start of it."""
        starts, stops = (x[: self._count].astype("int32") for x in (self._bounds, self._bounds[1:]))

        def compare(offset: Tensor, agree: Tensor) -> tuple[Tensor, Tensor]:
            indices = starts + offset
            found = look_up(self._bytes, ops.minimum(indices, len(self._bytes) - 1))
            is_same = (indices >= stops) | ops.equal(found, gather(text, start + offset))
            return offset + 1, agree & is_same

        initial = (0, np.ones(self._count, bool))
        return ops.while_loop(lambda offset, _: start + offset < stop, compare, initial)[1]


class Phrases:
    """A dictionary of words or phrases, which it finds in a text as whole words.

    Args:
        values: A number of at least 0 for each phrase.
    """

    def __init__(self, values: Mapping[str, int]) -> None:
        self._trie = Trie.from_entries({phrase.encode(): n for phrase, n in values.items()})

    def longest_matches(self, text: Characters, spelling: Tensor = None) -> tuple[Tensor, Tensor]:
        """Returns the size and the value of the longest phrase at each position, or 0 and -1.

        The phrases are compared with `spelling`, such as `text.lower`; by default with `text`.
        """
        is_boundary = ~text.continues_word
        spelling = text.text if spelling is None else spelling
        return self._trie.longest_matches(spelling, may_start=is_boundary, may_end=is_boundary)


def without_first_space(text: Tensor) -> Tensor:
    """Returns `text` without its first byte, if that is a space."""
    return text[as_int(ops.equal(text[0], SPACE)) :]
