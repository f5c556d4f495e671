"""Cut a text into the pieces of a vocabulary, as SentencePiece does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.layers.text.trie import Trie
from kseq.layers.text.unicode import character_sizes
from kseq.layers.text.vectors import (
    at,
    follow,
    following,
    last,
    look_up,
    near,
    places,
    preceding,
    repeat,
    where_true,
)
from kseq.layers.types import Tensor

NEVER = -1e30
"""The score of what is never chosen. It is finite, as LiteRT clamps a sum of infinities."""


class Piece(NamedTuple):
    spelling: bytes
    token: int
    score: float = NEVER
    is_code: bool = False  # Such a piece can only be the first, and only on request.


@dataclass(frozen=True)
class Vocabulary:
    """Each method gives the ids of a text, and then one more that stands for its end.

    Attributes:
        unknown: The id of what no piece spells; or the ids of the 256 bytes, which then spell it.
        unknown_score: That of a character that is no piece.
    """

    pieces: Sequence[Piece]
    unknown: int | Sequence[int]
    unknown_score: float

    def longest_pieces(self, text: Tensor, may_end: Tensor) -> Tensor:
        """For words or characters. `may_end` says before which bytes a piece may."""
        sizes, pieces = self._trie().longest(text)
        pieces = ops.where(near(may_end, places(text) + sizes), pieces, -1)
        sizes = ops.where(pieces >= 0, sizes, 1)
        starts = follow(ops.minimum(places(text) + sizes, last(text)), 0)
        return self._tokens(text, starts, at(pieces, starts))

    def likeliest_pieces(self, text: Tensor, has_code: Tensor = False) -> Tensor:
        """Those with the highest sum of scores, under a unigram model (Kudo 2018)."""
        longest = max(4, *(len(one.spelling) for one in self.pieces))
        pieces = self._trie().matches(text, longest)
        scores = self._scores(pieces, has_code)
        is_character = ops.equal(character_sizes(text)[:, None], ops.arange(1, longest + 1))
        is_unknown = is_character & (scores <= NEVER)
        starts = _best_cuts(ops.where(is_unknown, self.unknown_score, scores), longest)

        def chosen(table: Tensor, starts: Tensor) -> Tensor:
            """Past the longest piece, and at the end, nothing is in the table."""
            sizes = following(starts) - starts
            values = near(ops.reshape(table, (-1,)), starts * longest + sizes - 1)
            return ops.where((sizes > 0) & (sizes <= longest), values, -1)

        if isinstance(self.unknown, int):  # A run of unknown characters is one piece.
            unknown = chosen(ops.cast(is_unknown, "int32"), starts)
            starts = at(starts, where_true(unknown + preceding(unknown) < 2))
        return self._tokens(text, starts, chosen(pieces, starts))

    def _trie(self) -> Trie:
        return Trie.of({one.spelling: place for place, one in enumerate(self.pieces)})

    def _scores(self, pieces: Tensor, has_code: Tensor) -> Tensor:
        scores = np.array([NEVER, *(one.score for one in self.pieces)], "float32")
        scores = at(scores, pieces + 1)
        is_code = np.array([False, *(one.is_code for one in self.pieces)])
        if is_code.any():
            is_wanted = ops.equal(places(pieces), 0)[:, None] & has_code
            scores = ops.where((look_up(is_code, pieces + 1) > 0) & ~is_wanted, NEVER, scores)
        return scores

    def _tokens(self, text: Tensor, starts: Tensor, pieces: Tensor) -> Tensor:
        unknown = self.unknown if isinstance(self.unknown, int) else -1
        tokens = look_up(np.array([unknown, *(one.token for one in self.pieces)]), pieces + 1)
        if isinstance(self.unknown, int):
            return tokens
        sizes = ops.maximum(following(starts) - starts, 1)
        owners, offsets = repeat(ops.where(tokens < 0, sizes, 1))
        spelt = look_up(np.array(self.unknown), at(text, at(starts, owners) + offsets))
        return ops.where(at(tokens, owners) < 0, spelt, at(tokens, owners))


def _best_cuts(scores: Tensor, longest: int) -> Tensor:
    """Viterbi's algorithm. `scores[start, size - 1]` is that of a piece; ties go to longer ones.

    Returns where each piece of the best path starts, and then the text's end.
    """

    def advance(place: Tensor, best: Tensor, starts: Tensor, before: Tensor) -> tuple[Tensor, ...]:
        # `best` has the best score of a path to `place` and to each of the next places, and
        # `starts` where that path's last piece starts.
        reached = best[0] + at(scores, place)
        better = reached > best[1:]
        best = ops.pad(ops.where(better, reached, best[1:]), [(0, 1)], constant_values=NEVER)
        starts = ops.pad(ops.where(better, place, starts[1:]), [(0, 1)])
        return place + 1, best, starts, ops.slice_update(before, (place + 1)[None], starts[:1])

    best = ops.array([0, *[NEVER] * longest], "float32")
    start = (0, best, ops.zeros(longest + 1, "int32"), ops.zeros_like(places(scores)))
    end = last(scores)
    *_, before = ops.while_loop(lambda place, *_: place < end, advance, start)
    return ops.flip(follow(before, end), axis=0)
