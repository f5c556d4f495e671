"""WordPiece (Wu et al. 2016), as BERT uses it, inside a graph."""

from collections.abc import Mapping

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.trie import Trie
from kseq.text.unicode import END, character_sizes
from kseq.text.vectors import (
    as_int,
    gather,
    greedy_starts,
    mask_of,
    next_values,
    where_true,
)


class WordPieces:
    """A vocabulary that splits each word by greedy longest match.

    Args:
        first: The id of each piece that may start a word.
        later: The id of each piece that may continue a word, without its mark.
        unknown: The id of a word that the pieces cannot spell, or that is too long.
        max_characters: The most characters in a word.
    """

    def __init__(
        self, first: Mapping[str, int], later: Mapping[str, int], unknown: int, max_characters: int
    ) -> None:
        # A word's first piece includes the `END` before it, so one trie serves for both kinds.
        entries = {bytes([END]) + piece.encode(): token for piece, token in first.items() if piece}
        entries |= {piece.encode(): token for piece, token in later.items() if piece}
        self._trie = Trie.from_entries(entries)
        self._unknown, self._max_characters = unknown, max_characters

    def __call__(self, text: Tensor) -> Tensor:
        """Returns the ids of a text with `END` after each word, and one extra id for its end."""
        text = ops.concatenate([text[-1:], text])
        is_break = ops.equal(text, END)
        sizes, tokens = self._trie.longest_matches(text)
        starts = mask_of(greedy_starts(sizes), text) & ~(is_break & next_values(is_break))
        words = ops.cumsum(as_int(is_break), axis=0) - 1

        def count_in_word(mask: Tensor) -> Tensor:
            return gather(ops.scatter(words[:, None], as_int(mask), ops.shape(text)), words)

        is_unknown = count_in_word(starts & (tokens < 0)) > 0
        is_unknown |= count_in_word(character_sizes(text) > 0) > self._max_characters
        kept = where_true(starts & (is_break | ~is_unknown))
        return gather(ops.where(is_unknown, self._unknown, tokens), kept)
