"""The reader that gives a sentence's words to a pretrained encoder, as subwords."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.labels.data.readers import Reader, TextReader, as_words
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    as_int,
    gather,
    indices_of,
    last_index,
    next_values,
    previous_values,
    where_true,
)


class Markers(NamedTuple):
    """Two short words whose tokens differ only in the last one.

    Attributes:
        words: The two words.
        last_ids: The last token of each.
        size: The number of tokens in each, after a space.
        lead: The number of tokens in the first word, at the start of a text.
    """

    words: tuple[str, str]
    last_ids: tuple[int, int]
    size: int
    lead: int


@dataclass(frozen=True)
class SubwordReader(Reader):
    """A reader whose steps are a token's id, and 1 if the token starts a word. The end id is last.

    A tokenizer's graph keeps no offsets, and may split a word or drop it. So the sentence is
    tokenized twice, with one marker between its words and then with another: the borders are where
    the two results differ. Each word thus also follows a space, as byte-level BPE needs.

    Args:
        subwords: The encoder's tokenizer. What it cannot spell is read as its unknown token.
        max_length: The most tokens in a sentence, including the end token.
    """

    name, unit = "tokens", "tokens"

    subwords: Tokenizer

    @property
    def bounds(self) -> np.ndarray:
        return np.array([self.subwords.vocabulary_size, 2], "int32")

    @cached_property
    def markers(self) -> Markers:
        """The first two of the vocabulary's shortest words that can serve as markers."""
        spellings = {spelling.strip() for spelling in self.subwords.spellings()}
        words = sorted(filter(bytes.isalnum, spellings), key=lambda word: (len(word), word))
        by_start: dict[tuple[int, ...], dict[int, str]] = defaultdict(dict)
        for word in map(bytes.decode, words):
            lead = len(self.subwords.encode(word))
            *start, last = self.subwords.encode(f"{word} {word}")[lead:]
            if found := by_start[tuple(start)].keys() - {last}:
                first = by_start[tuple(start)][other := found.pop()]
                size, lead = len(start) + 1, len(self.subwords.encode(first))
                return Markers((first, word), (other, last), size, lead)
            by_start[tuple(start)][last] = word
        raise ValueError("A tagger's vocabulary needs two words of ASCII letters or digits.")

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        if not (words := as_words(item, line)):
            return np.zeros((0, 2), "int32")
        if len(words) >= self.max_length:
            return None
        halves = (f" {marker} ".join(["", *words, ""])[:-1] for marker in self.markers.words)
        text = self.markers.words[0] + "".join(halves)
        tokens = self.subwords.encode(text.encode(errors="replace").decode())
        steps = self.align(np.array([*tokens, 0], "int32")).astype("int32")
        if steps[:, 1].sum() != len(words):
            raise ValueError(f"The tokenizer does not keep the words of line {line} apart.")
        return steps if len(steps) <= self.max_length else None

    def align(self, tokens: Tensor) -> Tensor:
        """Returns the steps of a sentence, shape `(time, 2)`.

        Args:
            tokens: The ids of the first marker; of the words with that marker around each; of the
                same with the second marker; and one spare id.
        """
        markers, special_ids = self.markers, self.subwords.special_ids
        half = (last_index(tokens) - markers.lead) // 2
        first = tokens[markers.lead : markers.lead + half]
        second = gather(tokens, indices_of(first) + markers.lead + half)
        ends_marker = ops.equal(first, markers.last_ids[0]) & ops.equal(second, markers.last_ids[1])
        is_marker = ends_marker
        for _ in range(markers.size - 1):
            is_marker = is_marker | next_values(is_marker)
        # A word that the tokenizer drops, such as a lone accent, still needs a token to be tagged.
        is_dropped = ends_marker & next_values(is_marker)
        filler = special_ids.pad if self.subwords.unknown_id is None else self.subwords.unknown_id
        is_end = indices_of(first) >= last_index(first)
        ids = ops.where(is_end, special_ids.end, ops.where(is_dropped, filler, first))
        starts_word = (previous_values(ends_marker) | is_dropped) & ~is_end
        steps = ops.stack([ids, as_int(starts_word)], axis=1)
        return gather(steps, where_true(~is_marker | is_dropped))

    def probe(self, length: int, random: np.random.Generator) -> np.ndarray:
        steps = super().probe(length, random)
        steps[0, 1], steps[-1] = 1, (self.subwords.special_ids.end, 0)
        return steps

    def get_config(self) -> dict[str, Any]:
        return TextReader(self.subwords, max_length=self.max_length).get_config()


def by_words(reader: Reader) -> Reader:
    """Returns the `SubwordReader` for a `TextReader`, and any other reader as it is."""
    if isinstance(reader, TextReader):
        return SubwordReader(reader.tokenizer, max_length=reader.max_length)
    return reader
