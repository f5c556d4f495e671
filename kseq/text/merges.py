"""Byte-pair encoding (Sennrich et al. 2016) inside a graph."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import AnyStr, NamedTuple

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.pairs import PairTable
from kseq.text.trie import Trie
from kseq.text.unicode import END, SPACE
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    greedy_starts,
    indices_of,
    look_up,
    next_values,
    previous_true,
    previous_values,
    where_true,
)


class Merge(NamedTuple):
    """The rule that joins the symbols `left` and `right` into `result`. Low ranks go first."""

    left: int
    right: int
    result: int
    rank: float


class Merger:
    """Applies merges as if one at a time: the lowest rank first, and of equals the leftmost.

    Each round merges in all words at once. Trained merges are *ordered*: each ranks after those
    that make its parts. Then only a lower rank within one token's length can prevent a merge, so
    a long word is merged in many places at once, and the rounds do not grow with its length.
    """

    def __init__(self, merges: Sequence[Merge]) -> None:
        ranks = sorted({merge.rank for merge in merges}, reverse=True)
        priorities = {rank: priority for priority, rank in enumerate(ranks, 1)}
        rows = [(left, right, priorities[rank], result) for left, right, result, rank in merges]
        self._table = PairTable(rows or [(0, 0, 0, 0)])
        self._reach = _reach(merges)

    def __call__(self, symbols: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the merged symbols, and the position in `symbols` at which each starts.

        `words` numbers the words in rising order. The symbol -1 never merges, and must be the last.
        """
        # A word's zones have consecutive numbers, and an unused number lies between two words.
        zones = 1 + 2 * words
        if self._reach:
            zones = zones + indices_of(words) // self._reach

        def merge(_: Tensor, symbols: Tensor, starts: Tensor) -> tuple[Tensor, ...]:
            """Merges each pair that nothing can prevent, and says whether there was any."""
            entries = self._table.find(symbols, next_values(symbols))
            own_words = gather(words, starts)
            in_word = ops.equal(own_words, next_values(own_words))
            priorities = ops.where(in_word, self._table.values(0, entries), 0)
            chosen = self._choose(priorities, gather(zones, next_values(starts)))
            symbols = ops.where(chosen, self._table.values(1, entries), symbols)
            kept = where_true(~previous_values(chosen))
            return ops.any(chosen), gather(symbols, kept), gather(starts, kept)

        initial = (True, symbols, indices_of(symbols))
        _, symbols, starts = ops.while_loop(lambda merged, *_: merged, merge, initial)
        return symbols, starts

    def _choose(self, priorities: Tensor, zones: Tensor) -> Tensor:
        """Returns which pairs to merge now, given the zone in which each pair's symbols meet."""
        indices = indices_of(priorities)
        is_best = (priorities > 0) & ops.equal(priorities, _nearby_max(priorities, zones))
        if not self._reach:
            leftmost = _nearby_max(ops.where(is_best, -indices, -indices[-1]), zones)
            return is_best & ops.equal(-indices, leftmost)
        # Of a run such as "aaaaa" every other pair merges, up to the first that must wait.
        firsts = previous_true(ops.not_equal(priorities, previous_values(priorities)))
        waiting = count_before(~is_best)
        is_even = ops.equal((indices - firsts) % 2, 0)
        return is_best & is_even & ops.equal(waiting, gather(waiting, firsts))


class BytePairs:
    """A byte-level vocabulary, as in GPT-2, that tokenizes texts inside a graph.

    Args:
        ids: The id of each piece. A byte that has none is dropped from a text.
        merges: The merges of ids.
        whole_words: The ids of words that are one token, although the merges do not join them.
    """

    def __init__(
        self, ids: Mapping[bytes, int], merges: Sequence[Merge], whole_words: Mapping[bytes, int]
    ) -> None:
        self._byte_ids = np.array([ids.get(bytes([byte]), -1) for byte in range(256)])
        self._byte_ids[END] = -1
        # Where no piece crosses from a byte to a space, the two sides can merge at the same time.
        self._ends_word = (self._byte_ids >= 0) & (b" " in ids)
        self._ends_word[[a for piece in ids for a, b in pairwise(piece) if b == SPACE]] = False
        self._merger = Merger(merges)
        end = bytes([END])
        words = {end + word + end: token for word, token in whole_words.items()}
        self._whole_words = Trie.from_entries(words) if words else None

    def __call__(self, text: Tensor) -> Tensor:
        """Returns the ids of a text with `END` after each word, and one extra id for its end."""
        text = ops.concatenate([text[-1:], text])
        symbols = look_up(self._byte_ids, text)
        opens_word = ops.equal(text, SPACE) & (look_up(self._ends_word, previous_values(text)) > 0)
        words = ops.cumsum(as_int(opens_word | ops.equal(text, END)), axis=0)
        if self._whole_words:
            sizes, tokens = self._whole_words.longest_matches(text)
            starts = greedy_starts(sizes - 1)  # Neighbours share the `END` between them.
            symbols = gather(ops.where(sizes > 0, tokens, symbols), starts)
            words = gather(words, starts)
        kept = where_true(symbols >= 0)
        return self._merger(gather(symbols, kept), gather(words, kept))[0]


def merges_of_pieces(ids: Mapping[AnyStr, int], ranks: Mapping[AnyStr, float]) -> Iterator[Merge]:
    """Yields the merges of a vocabulary in which any two parts of a piece may join into it.

    SentencePiece and tiktoken store no more than that. But wherever a piece arises, its parts are
    those from which it arises on its own, so it needs at most one merge.

    >>> ids = {"a": 0, "b": 1, "ab": 2, "ba": 3, "aba": 4}
    >>> list(merges_of_pieces(ids, ids))[-1]
    Merge(left=2, right=0, result=4, rank=4)
    """
    for piece, rank in ranks.items():
        parts = [piece[index : index + 1] for index in range(len(piece))]
        while len(parts) > 2:
            joined = (left + right for left, right in pairwise(parts))
            options = [(ranks[pair], index) for index, pair in enumerate(joined) if pair in ranks]
            if not options:
                break
            index = min(options)[1]
            parts[index : index + 2] = [parts[index] + parts[index + 1]]
        if len(parts) == 2 and all(part in ids for part in parts):
            yield Merge(ids[parts[0]], ids[parts[1]], ids[piece], rank)


def _reach(merges: Sequence[Merge]) -> int | None:
    """Returns the most symbols that can become one, or None if the merges are not ordered."""
    merges = sorted(merges, key=lambda merge: merge.rank)
    last_made = {merge.result: merge.rank for merge in merges}
    sizes: dict[int, int] = {}
    for left, right, result, rank in merges:
        if any(part in last_made and last_made[part] >= rank for part in (left, right)):
            return None
        sizes[result] = sizes.get(left, 1) + sizes.get(right, 1)
    return max(sizes.values(), default=1)


def _nearby_max(values: Tensor, zones: Tensor) -> Tensor:
    """Returns for each position the highest value in its zone and in the two zones beside it."""
    highest = ops.segment_max(values, zones, zones[-1] + 2)
    return gather(ops.maximum(ops.maximum(highest[:-2], highest[1:-1]), highest[2:]), zones - 1)
