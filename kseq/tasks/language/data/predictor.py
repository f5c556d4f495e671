"""The suggestions and perplexity that a `LanguageModel` shares with its exported file."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kseq.data.inputs import Item, as_items, normalize_spaces, tidy_text
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import SPACE_MARK, Tokenizer
from kseq.tasks.language.data.lines import as_lines, as_stream, check_unit, perplexity_of
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.steps.banned import first_banned_phrase

_CHUNK_TOKENS = 64


class Suggestion(NamedTuple):
    """A word that may come next.

    Attributes:
        word: The word.
        probability: The probability that it comes next.
    """

    word: str
    probability: float


class LanguagePredictor:
    """The base class of every language model, in Keras or exported. A subclass sets `codec`."""

    task: ClassVar[str] = "lm"

    codec: Codec

    @property
    def tokenizer(self) -> Tokenizer:
        assert self.codec.target_tokenizer is not None
        return self.codec.target_tokenizer


class NextWordPredictor(LanguagePredictor):
    """A recurrent language model's predictor. A subclass defines `advance` and `banned`."""

    def advance(self, tokens: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """Returns the next token's log-probabilities `(time, vocabulary)`, and the new state."""
        raise NotImplementedError

    @property
    def banned(self) -> Sequence[str]:
        """The phrases of the model's `Ban`s."""
        raise NotImplementedError

    @cached_property
    def words(self) -> np.ndarray:
        """The word of each token, or "" for a token that cannot be suggested."""
        if self.tokenizer.kind != "word":
            raise ValueError(
                f"This model has {self.tokenizer.kind} tokens, not whole words. Use generate, "
                "or train one with the tokenizer 'word' or the architecture 'transformer'."
            )
        pieces = self.tokenizer.vocabulary()
        words = (piece[1:] if piece[0] == SPACE_MARK else "" for piece in pieces)
        return np.array(["" if word == "<unk>" else word for word in words], object)

    def context(self) -> "Context":
        """Starts a text to type into. Each word costs one step, however long the text gets.

        Returns:
            An empty `Context`.
        """
        return Context(self)

    def suggest(
        self, texts: Iterable[str], num_results: int = 3, *, progress: Progress | None = None
    ) -> list[list[Suggestion]]:
        """Suggests the likeliest next words after each text.

        Args:
            texts: The texts. Each starts a line, and may be empty.
            num_results: The most words to suggest for each text.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each text its suggestions, best first.
        """
        suggestions, items = [], as_items(texts, "texts")
        for text in items:
            suggestions.append(self.context().add(text).suggest(num_results))
            if progress:
                progress(len(suggestions), len(items))
        return suggestions

    def perplexity(
        self, lines: Iterable[str], *, per: str = "word", progress: Progress | None = None
    ) -> float:
        """Measures the perplexity of `lines`, read as one text.

        Args:
            lines: The lines, in their order.
            per: The unit: "word", whatever the tokenizer is, or "token". A line's end is one.
            progress: A function that is called with the number of tokens read and their total.

        Returns:
            The perplexity for each unit.
        """
        check_unit(per)
        texts = as_lines(lines)
        stream, total, done = as_stream(self.tokenizer, texts), 0.0, 0
        for scores, _ in self.advance_in_chunks(np.roll(stream, 1), None):
            targets = stream[done : done + len(scores), None]
            total += np.take_along_axis(scores, targets, axis=1).sum(dtype="float64")
            done += len(scores)
            if progress:
                progress(done, len(stream))
        return perplexity_of(total, texts, len(stream), per)

    def advance_in_chunks(
        self, tokens: Sequence[int] | np.ndarray, state: Any
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Yields `advance` of each chunk. There are only two sizes, as XLA compiles each."""
        ids, done = np.asarray(tokens, "int32"), 0
        while done < len(ids):
            size = _CHUNK_TOKENS if len(ids) - done >= _CHUNK_TOKENS else 1
            scores, state = self.advance(ids[done : done + size], state)
            done += size
            yield scores, state


class Context:
    """The text typed so far, held as a language model's state.

    Get one from the model's `context()`. `copy.copy` keeps a point to go back to.
    """

    def __init__(self, model: NextWordPredictor) -> None:
        self._model, self._state = model, None
        self.end_line()

    def add(self, text: Item) -> "Context":
        """Appends whole words to the text.

        Args:
            text: The words. A line break in them ends a line.

        Returns:
            This context.
        """
        if not isinstance(text, str):
            raise ValueError(f"Expected text, not {text!r:.60}.")
        tokenizer = self._model.tokenizer
        for number, line in enumerate(text.split("\n")):
            if number:
                self.end_line()
            self._read(
                tokenizer.encode(normalize_spaces(tidy_text(line, "source"), tokenizer.kind))
            )
        return self

    def end_line(self) -> "Context":
        """Ends the current line.

        Returns:
            This context.
        """
        self._read([self._model.codec.special_ids.end])
        return self

    def _read(self, tokens: list[int]) -> None:
        """Advances the state over `tokens`, and keeps the scores of the token that follows."""
        for scores, state in self._model.advance_in_chunks(tokens, self._state):
            self._scores, self._state = scores[-1], state

    def suggest(self, num_results: int = 3, starts_with: str = "") -> list[Suggestion]:
        """Suggests the likeliest next words. A word that the model's constraints ban is left out.

        Args:
            num_results: The most words to suggest.
            starts_with: The letters of the next word that have been typed.

        Returns:
            The suggestions, best first.
        """
        if num_results < 1:
            raise ValueError(f"num_results must be at least 1, not {num_results}.")
        words, ranked = self._model.words, np.argsort(-self._scores)
        typed = tidy_text(starts_with, "source")
        matching = (n for n in ranked if words[n] and words[n].startswith(typed))
        banned = self._model.banned
        allowed = (n for n in matching if not first_banned_phrase(words[n], banned))
        best = itertools.islice(allowed, num_results)
        return [Suggestion(words[token], math.exp(self._scores[token])) for token in best]
