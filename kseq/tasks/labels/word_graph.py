"""The tokenizer of taggers and parsers as a graph that gives the same ids."""

import sys
from dataclasses import dataclass
from functools import cache

from keras import ops

from kseq.layers.text.rewriting import Rewriter
from kseq.layers.text.trie import Trie
from kseq.layers.text.unicode import (
    END,
    SPACE,
    character_sizes,
    is_non_space,
    white_space,
)
from kseq.layers.text.vectors import (
    gather,
    gather_clamped,
    last_index,
    next_values,
    previous_values,
    where_true,
)
from kseq.layers.types import Tensor
from kseq.tasks.labels.data.readers import EDGE, HALF_SPELLING, UNKNOWN, WordReader


@dataclass(frozen=True)
class WordGraph:
    """`WordReader`'s steps from a sentence to its rows. `escapes` are replaced in each word."""

    reader: WordReader
    escapes: dict[str, str]

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The `words` and their `spans`, each with a spare row last; and their number."""
        starts, ends = _spans(is_non_space(text))
        text = Rewriter.from_rules(dict.fromkeys(white_space(), " ") | self.escapes)(text)
        words = ops.concatenate([self._ids(text)[:, None], self._spellings(text)], axis=1)
        return {"words": words, "spans": ops.stack([starts, ends], axis=1)}, last_index(starts)

    def _ids(self, text: Tensor) -> Tensor:
        words = {word: one for word, one in self.reader.word_ids.items() if len(word.split()) == 1}
        letters = set().union(*words)
        text = Rewriter.from_rules({old: new for old, new in _foldings() if letters >= set(new)})(
            text
        )
        starts, ends = _spaced_spans(text)
        sizes, ids = _trie(words).longest_matches(text)
        return ops.where(
            ops.equal(gather(sizes, starts), ops.maximum(ends - starts, 1)),
            gather(ids, starts),
            UNKNOWN,
        )

    def _spellings(self, text: Tensor) -> Tensor:
        characters = where_true(character_sizes(text) > 0)
        ids = gather(_trie(self.reader.character_ids).longest_matches(text)[1], characters)
        starts, ends = (one[:, None] for one in _spaced_spans(gather(text, characters)))
        # Slots hold an edge, the characters and an edge; of too many, the first and last few.
        slots, size = ops.arange(2 * HALF_SPELLING, dtype="int32"), ends - starts + 2
        slots += ops.cast(slots >= HALF_SPELLING, "int32") * ops.maximum(
            size - 2 * HALF_SPELLING, 0
        )
        spelt = ops.maximum(gather_clamped(ids, starts + slots - 1), UNKNOWN)
        spelt = ops.where(ops.equal(slots, 0) | ops.equal(slots, size - 1), EDGE, spelt)
        return ops.where(slots < size, spelt, 0)


def _trie(ids: dict[str, int]) -> Trie:
    return Trie.from_entries({string.encode(): one for string, one in ids.items()})


def _spaced_spans(text: Tensor) -> tuple[Tensor, Tensor]:
    return _spans(ops.not_equal(text, SPACE) & ops.not_equal(text, END))


def _spans(ink: Tensor) -> tuple[Tensor, Tensor]:
    """Where each run of `ink` starts, and the place after it."""
    ink = ops.cast(ink, "int32")
    return where_true(ink > previous_values(ink)), where_true(ink > next_values(ink)) + 1


@cache
def _foldings() -> list[tuple[str, str]]:
    characters = map(chr, range(sys.maxunicode + 1))
    return [(one, one.casefold()) for one in characters if one != one.casefold()]
