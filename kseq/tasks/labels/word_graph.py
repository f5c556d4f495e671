"""The tokenizer of taggers and parsers as a graph that gives the same ids."""

import sys
from dataclasses import dataclass
from functools import cache

from keras import ops

from kseq.layers.types import Tensor
from kseq.tasks.labels.data.readers import EDGE, HALF_SPELLING, UNKNOWN, WordReader
from kseq.text import vectors
from kseq.text.rewriting import Rewriter
from kseq.text.trie import Trie
from kseq.text.unicode import END, SPACE, character_sizes, is_non_space, white_space


@dataclass(frozen=True)
class WordGraph:
    """`WordReader.encode` as a graph. `escapes` maps characters of a word to their replacements."""

    reader: WordReader
    escapes: dict[str, str]

    def __call__(self, text: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Returns the `words` and their `spans`, each with a spare last row, and the word count."""
        starts, ends = run_spans(is_non_space(text))
        text = Rewriter.from_rules(dict.fromkeys(white_space(), " ") | self.escapes)(text)
        words = ops.concatenate([self._word_ids(text)[:, None], self._spellings(text)], axis=1)
        spans = ops.stack([starts, ends], axis=1)
        return {"words": words, "spans": spans}, vectors.last_index(starts)

    def _word_ids(self, text: Tensor) -> Tensor:
        """Returns the id of each word, whatever its letter case."""
        words = {word: i for word, i in self.reader.word_ids.items() if len(word.split()) == 1}
        letters = set().union(*words)
        foldings = {old: new for old, new in _case_foldings() if letters >= set(new)}
        text = Rewriter.from_rules(foldings)(text)
        starts, ends = _word_spans(text)
        sizes, ids = _build_trie(words).longest_matches(text)
        is_whole_word = ops.equal(vectors.gather(sizes, starts), ops.maximum(ends - starts, 1))
        return ops.where(is_whole_word, vectors.gather(ids, starts), UNKNOWN)

    def _spellings(self, text: Tensor) -> Tensor:
        """Returns the character ids of each word, shape `(words, 2 * HALF_SPELLING)`."""
        characters = vectors.where_true(character_sizes(text) > 0)
        _, matches = _build_trie(self.reader.character_ids).longest_matches(text)
        ids = vectors.gather(matches, characters)
        starts, ends = (bound[:, None] for bound in _word_spans(vectors.gather(text, characters)))
        # Slots hold an edge, the characters and an edge. A long word loses its middle.
        slots, size = ops.arange(2 * HALF_SPELLING, dtype="int32"), ends - starts + 2
        excess = ops.maximum(size - 2 * HALF_SPELLING, 0)
        slots += ops.cast(slots >= HALF_SPELLING, "int32") * excess
        spelling = ops.maximum(vectors.gather_clamped(ids, starts + slots - 1), UNKNOWN)
        spelling = ops.where(ops.equal(slots, 0) | ops.equal(slots, size - 1), EDGE, spelling)
        return ops.where(slots < size, spelling, 0)


def _build_trie(ids: dict[str, int]) -> Trie:
    return Trie.from_entries({string.encode(): i for string, i in ids.items()})


def _word_spans(text: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the start and the end of each word, in a text whose only separator is a space."""
    return run_spans(ops.not_equal(text, SPACE) & ops.not_equal(text, END))


def run_spans(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the start and the exclusive end of each run of true values in `mask`."""
    mask = vectors.as_int(mask)
    starts = vectors.where_true(mask > vectors.previous_values(mask))
    return starts, vectors.where_true(mask > vectors.next_values(mask)) + 1


@cache
def _case_foldings() -> list[tuple[str, str]]:
    """Returns each character that case folding changes, paired with its folded form."""
    characters = map(chr, range(sys.maxunicode + 1))
    return [(letter, letter.casefold()) for letter in characters if letter != letter.casefold()]
