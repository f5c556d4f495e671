"""Graph operations that split a text into the pieces of a vocabulary, as SentencePiece does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kseq.text import ops
from kseq.text.merges import Merger, merges_of_pieces
from kseq.text.ops import Tensor
from kseq.text.trie import Trie
from kseq.text.unicode import SPACE, character_sizes
from kseq.text.vectors import (
    as_int,
    follow_pointers,
    gather,
    gather_clamped,
    greedy_starts,
    indices_of,
    last_index,
    look_up,
    next_values,
    previous_values,
    repeat,
    where_true,
)

IMPOSSIBLE_SCORE = -1e30
"""The score of a piece that is never chosen. It is finite, as LiteRT clamps sums of infinities."""


class Piece(NamedTuple):
    """One entry of a vocabulary: its UTF-8 bytes, its token id and its score."""

    spelling: bytes
    token: int
    score: float = IMPOSSIBLE_SCORE
    is_code: bool = False  # A language code can only be the first piece, and only on request.
    is_whole: bool = False  # Byte-pair encoding neither builds nor extends a user-defined piece.


@dataclass(frozen=True)
class Vocabulary:
    """A SentencePiece vocabulary that tokenizes texts inside a graph.

    Each tokenizing method returns the token ids of a text, followed by one extra id that stands for
    its end.

    Attributes:
        pieces: The entries of the vocabulary.
        unknown: The id for text that no piece matches. For byte fallback, it is instead the ids of
            the 256 bytes.
        unknown_score: The score of a character that is not a piece.
    """

    pieces: Sequence[Piece]
    unknown: int | Sequence[int]
    unknown_score: float

    def tokenize_longest_match(self, text: Tensor, is_border: Tensor) -> Tensor:
        """Tokenizes by greedy longest match, for a vocabulary of words or characters.

        `is_border` is true at each byte before which one piece may end and another start.
        """
        sizes, pieces = self._trie.longest_matches(text)
        may_start = is_border | ops.equal(indices_of(text), 0)
        fits = may_start & gather_clamped(is_border, indices_of(text) + sizes)
        pieces = ops.where(fits, pieces, -1)
        starts = greedy_starts(ops.where(pieces >= 0, sizes, 1))
        return self._fused_tokens(text, starts, gather(pieces, starts))

    def tokenize_byte_pairs(self, text: Tensor) -> Tensor:
        """Tokenizes by merging characters, always into the piece with the highest score."""
        sizes, pieces = self._unit_trie.longest_matches(text)
        starts, words = greedy_starts(sizes), ops.zeros_like(text)
        if not self._spans_words:  # Then all words can merge at once.
            is_space = ops.equal(text, SPACE)
            words = ops.cumsum(as_int(is_space & ~previous_values(is_space)), axis=0)
        pieces, kept = self._merger(gather(pieces, starts), gather(words, starts))
        return self._fused_tokens(text, gather(starts, kept), pieces)

    def tokenize_unigram(self, text: Tensor, has_code: Tensor = False) -> Tensor:
        """Tokenizes into the pieces with the highest total unigram score (Kudo 2018).

        `has_code` says whether the text starts with a language code.
        """
        max_size = max(4, *(len(piece.spelling) for piece in self.pieces))
        pieces = self._trie.matches(text, max_size)
        scores = self._scores(pieces, has_code)
        is_character = ops.equal(character_sizes(text)[:, None], ops.arange(1, max_size + 1))
        is_unknown = is_character & (scores <= IMPOSSIBLE_SCORE)
        starts = _viterbi(ops.where(is_unknown, self.unknown_score, scores), max_size)

        def per_segment(table: Tensor, starts: Tensor) -> Tensor:
            """Returns each segment's entry in `table`, or -1 if it is too long or is the end."""
            sizes = next_values(starts) - starts
            values = gather_clamped(ops.reshape(table, (-1,)), starts * max_size + sizes - 1)
            return ops.where((sizes > 0) & (sizes <= max_size), values, -1)

        if isinstance(self.unknown, int):  # A run of unknown characters is one piece.
            unknown = per_segment(ops.cast(is_unknown, "int32"), starts)
            starts = gather(starts, where_true(unknown + previous_values(unknown) < 2))
        return self._tokens(text, starts, per_segment(pieces, starts))

    @cached_property
    def _trie(self) -> Trie:
        """A trie that maps each piece's bytes to its index in `pieces`."""
        return Trie.from_entries({piece.spelling: index for index, piece in enumerate(self.pieces)})

    @cached_property
    def _unit_trie(self) -> Trie:
        """The part of `_trie` that merges start from: characters and user-defined pieces."""
        units = {
            piece.spelling: index
            for index, piece in enumerate(self.pieces)
            if piece.is_whole or len(piece.spelling.decode()) == 1
        }
        return Trie.from_entries(units)

    @cached_property
    def _merger(self) -> Merger:
        """The merges of indices in `pieces`."""
        pieces = enumerate(self.pieces)
        indices = {piece.spelling.decode(): index for index, piece in pieces if not piece.is_whole}
        ranks = {piece: -self.pieces[index].score for piece, index in indices.items()}
        return Merger(list(merges_of_pieces(indices, ranks)))

    @cached_property
    def _spans_words(self) -> bool:
        """Whether any piece goes on past the end of a word."""
        return any(re.search(b"[^ ] ", piece.spelling) for piece in self.pieces)

    def _scores(self, pieces: Tensor, has_code: Tensor) -> Tensor:
        """Returns each piece's score, or `IMPOSSIBLE_SCORE` for -1 and for a misplaced code."""
        scores = np.array([IMPOSSIBLE_SCORE, *(piece.score for piece in self.pieces)], "float32")
        scores = gather(scores, pieces + 1)
        is_code = np.array([False, *(piece.is_code for piece in self.pieces)])
        if is_code.any():
            allowed = ops.equal(indices_of(pieces), 0)[:, None] & has_code
            scores = ops.where(
                (look_up(is_code, pieces + 1) > 0) & ~allowed, IMPOSSIBLE_SCORE, scores
            )
        return scores

    def _fused_tokens(self, text: Tensor, starts: Tensor, pieces: Tensor) -> Tensor:
        """Returns `_tokens`, where a run of the piece index -1 counts as one unknown piece."""
        kept = where_true(~((pieces < 0) & previous_values(pieces < 0)))
        return self._tokens(text, gather(starts, kept), gather(pieces, kept))

    def _tokens(self, text: Tensor, starts: Tensor, pieces: Tensor) -> Tensor:
        """Returns the token id of each piece index. -1 becomes the unknown id, or byte ids."""
        unknown = self.unknown if isinstance(self.unknown, int) else -1
        tokens = look_up(np.array([unknown, *(piece.token for piece in self.pieces)]), pieces + 1)
        if isinstance(self.unknown, int):
            return tokens
        sizes = ops.maximum(next_values(starts) - starts, 1)
        sources, offsets = repeat(ops.where(tokens < 0, sizes, 1))
        byte_ids = look_up(np.array(self.unknown), gather(text, gather(starts, sources) + offsets))
        return ops.where(gather(tokens, sources) < 0, byte_ids, gather(tokens, sources))


def _viterbi(scores: Tensor, max_size: int) -> Tensor:
    """Returns the start of each piece of the best segmentation, followed by the text's end.

    This is the Viterbi algorithm. `scores[start, size - 1]` is the score of a piece, and ties go to
    longer pieces.
    """

    def advance(index: Tensor, best: Tensor, starts: Tensor, parents: Tensor) -> tuple[Tensor, ...]:
        """Extends the best path to `index` by each piece that starts there.

        `best` holds the best score of a path to `index` and to each of the next positions. `starts`
        holds where the last piece of each such path starts.
        """
        extended = best[0] + gather(scores, index)
        better = extended > best[1:]
        best = ops.pad(
            ops.where(better, extended, best[1:]), [(0, 1)], constant_values=IMPOSSIBLE_SCORE
        )
        starts = ops.pad(ops.where(better, index, starts[1:]), [(0, 1)])
        return index + 1, best, starts, ops.slice_update(parents, (index + 1)[None], starts[:1])

    best = ops.array([0, *[IMPOSSIBLE_SCORE] * max_size], "float32")
    initial = (0, best, ops.zeros(max_size + 1, "int32"), ops.zeros_like(indices_of(scores)))
    end = last_index(scores)
    *_, parents = ops.while_loop(lambda index, *_: index < end, advance, initial)
    return ops.flip(follow_pointers(parents, end), axis=0)
