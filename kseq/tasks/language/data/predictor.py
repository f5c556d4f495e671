"""What a language model does around its network. The Keras model and the file share this code."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kseq.data.inputs import Item, as_items, spaced, tidy
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import SPACE_MARK, Tokenizer
from kseq.tasks.seq2seq.data.banned import banned_in
from kseq.tasks.seq2seq.data.codec import Codec

_CHUNK = 64


class Suggestion(NamedTuple):
    word: str
    probability: float


def as_lines(lines: Iterable[str]) -> list[str]:
    """Those that are not blank, tidied."""
    items = as_items(lines, "The lines")
    for number, line in enumerate(items, 1):
        if not isinstance(line, str):
            raise ValueError(f"A language model reads text, but line {number} holds {line!r:.60}.")
    if not (texts := [text for line in items if (text := tidy(str(line), "source"))]):
        raise ValueError("There is no text: every line is empty.")
    return texts


def as_stream(tokenizer: Tokenizer, lines: Iterable[str]) -> np.ndarray:
    """The tokens of all the lines, with the end token after each."""
    end = tokenizer.special_ids.end
    encoded = (tokenizer.encode(spaced(line, tokenizer.kind)) for line in as_lines(lines))
    return np.fromiter((token for ids in encoded for token in (*ids, end)), "int32")


class NextWordPredictor:
    """Has `codec`, and writes `advance` and `banned`."""

    task: ClassVar[str] = "lm"

    codec: Codec

    def advance(self, tokens: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """The log-probabilities `(time, vocabulary)` of what follows each token; the new state."""
        raise NotImplementedError

    @property
    def tokenizer(self) -> Tokenizer:
        assert self.codec.target_tokenizer is not None
        return self.codec.target_tokenizer

    @property
    def banned(self) -> Sequence[str]:
        """The phrases of the model's `Ban`s."""
        raise NotImplementedError

    @cached_property
    def words(self) -> np.ndarray:
        """For each token its word, or "" if it is none that could be suggested."""
        if self.tokenizer.kind != "word":
            raise ValueError(
                f"This model has {self.tokenizer.kind} tokens, not whole words. Use generate, "
                "or train one with the tokenizer 'word'."
            )
        pieces = self.tokenizer.vocabulary()
        words = (one[1:] if one[0] == SPACE_MARK else "" for one in pieces)
        return np.array(["" if word == "<unk>" else word for word in words], object)

    def context(self) -> "Context":
        """An empty text to type into. Each word costs one step, however long the text gets."""
        return Context(self)

    def suggest(
        self, texts: Iterable[str], num_results: int = 3, *, progress: Progress | None = None
    ) -> list[list[Suggestion]]:
        """The likeliest next words after each text, which starts a line and may be empty."""
        found, items = [], as_items(texts, "texts")
        for text in items:
            found.append(self.context().add(text).suggest(num_results))
            if progress:
                progress(len(found), len(items))
        return found

    def perplexity(self, lines: Iterable[str], *, progress: Progress | None = None) -> float:
        """For each word and line end of `lines`, read as one text, whatever the tokenizer is."""
        texts = as_lines(lines)
        stream, total, done = as_stream(self.tokenizer, texts), 0.0, 0
        for scores, _ in self.read(np.roll(stream, 1), None):
            expected = stream[done : done + len(scores), None]
            total += np.take_along_axis(scores, expected, axis=1).sum(dtype="float64")
            done += len(scores)
            if progress:
                progress(done, len(stream))
        nats = -total / sum(len(text.split()) + 1 for text in texts)
        return math.exp(nats) if nats < 700 else math.inf

    def read(
        self, tokens: Sequence[int] | np.ndarray, state: Any
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """`advance` in chunks. They have only two sizes, as XLA compiles each."""
        ids, done = np.asarray(tokens, "int32"), 0
        while done < len(ids):
            size = _CHUNK if len(ids) - done >= _CHUNK else 1
            scores, state = self.advance(ids[done : done + size], state)
            done += size
            yield scores, state

    def prompts(self, sources: Iterable[Item]) -> list[Item]:
        """A blank prompt asks for a whole line."""
        start = [self.codec.special_ids.end]
        items = as_items(sources, "prompts")
        kind = self.tokenizer.kind
        return [
            spaced(one, kind).strip() or start if isinstance(one, str) else one for one in items
        ]


class Context:
    """A text so far, as a language model's state. `copy.copy` keeps a point to go back to."""

    def __init__(self, model: NextWordPredictor) -> None:
        self._model, self._state = model, None
        self.end_line()

    def add(self, text: Item) -> "Context":
        """Whole words; a line break in them ends a line."""
        if not isinstance(text, str):
            raise ValueError(f"Expected text, not {text!r:.60}.")
        tokenizer = self._model.tokenizer
        for number, line in enumerate(text.split("\n")):
            if number:
                self.end_line()
            self._read(tokenizer.encode(spaced(tidy(line, "source"), tokenizer.kind)))
        return self

    def end_line(self) -> "Context":
        self._read([self._model.codec.special_ids.end])
        return self

    def _read(self, tokens: list[int]) -> None:
        for scores, state in self._model.read(tokens, self._state):
            self._scores, self._state = scores[-1], state

    def suggest(self, num_results: int = 3, starts_with: str = "") -> list[Suggestion]:
        """The likeliest next words, best first, among those that begin with the typed letters.

        A word that the model's constraints ban is never among them.
        """
        if num_results < 1:
            raise ValueError(f"num_results must be at least 1, not {num_results}.")
        words, ranked = self._model.words, np.argsort(-self._scores)
        typed = tidy(starts_with, "source")
        fitting = (n for n in ranked if words[n] and words[n].startswith(typed))
        banned = self._model.banned
        best = itertools.islice(
            (n for n in fitting if not banned_in(words[n], banned)), num_results
        )
        return [Suggestion(words[token], math.exp(self._scores[token])) for token in best]
