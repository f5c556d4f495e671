"""Text, words or numbers as an array with a row for each step."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from kseq.data.batching.batcher import BatchShape, pad_steps
from kseq.data.inputs import MAX_LENGTH, as_items, tidy
from kseq.data.privacy import MIN_ROWS, by_frequency, shared
from kseq.data.tokenizers.choosing import tokenizer_from_config
from kseq.data.tokenizers.tokenizer import Tokenizer

UNKNOWN, EDGE = 1, 2  # After 0, which pads.
HALF_SPELLING = 8


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Checks and encodes one kind of input.

    Attributes:
        max_length: The most steps in an input.
        name: That of the array in a `.tflite` file.
        unit: What a step is called.
    """

    name: ClassVar[str]
    unit: ClassVar[str]

    max_length: int = 512

    def __post_init__(self) -> None:
        if not 1 <= self.max_length <= MAX_LENGTH:
            raise ValueError(f"max_length must be 1 to {MAX_LENGTH}, not {self.max_length}.")

    @property
    def bounds(self) -> np.ndarray:
        """The shape and type of a step. Each of its values is smaller than the one here."""
        raise NotImplementedError

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        """`(steps, ...)`, or None if that is over the limit."""
        raise NotImplementedError

    def encode_within_limit(self, item: Any, line: int) -> np.ndarray:
        if (steps := self.encode(item, line)) is None:
            raise ValueError(
                f"Input {line}, {reprlib.repr(item)}, is over the model's limit of "
                f"{self.max_length} {self.unit}. Split it, or raise max_source_length "
                "(for a .tflite file, at export)."
            )
        return steps

    def encode_all(self, items: Iterable[Any]) -> list[np.ndarray]:
        numbered = enumerate(as_items(items, "The inputs"), 1)
        return [self.encode_within_limit(item, line) for line, item in numbered]

    def with_room_for(self, items: Iterable[Any]) -> Self:
        """Returns this reader with a limit of at least twice the longest of `items`."""
        widest = replace(self, max_length=MAX_LENGTH)
        encoded = (widest.encode(item, line) for line, item in enumerate(items, 1))
        longest = max((MAX_LENGTH if steps is None else len(steps) for steps in encoded), default=0)
        return replace(self, max_length=int(np.clip(2 * longest, self.max_length, MAX_LENGTH)))

    def probe(self, length: int, random: np.random.Generator) -> np.ndarray:
        """A made-up input."""
        return random.integers(self.bounds, size=(length, *self.bounds.shape), dtype="int32")

    def padded(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a model is called on: the steps `(batch, time, ...)`, and their numbers."""
        return pad_steps(encoded, self.bounds, shape)

    def get_config(self) -> dict[str, Any]:
        return {"input": self.name, **asdict(self)}

    @staticmethod
    def from_config(config: Mapping[str, Any]) -> "Reader":
        limit = config["max_length"]
        if config["input"] == TextReader.name:
            return TextReader(tokenizer_from_config(config["tokenizer"]), max_length=limit)
        if config["input"] == WordReader.name:
            return WordReader(tuple(config["words"]), config["characters"], max_length=limit)
        return NumberReader(tuple(config["mean"]), tuple(config["scale"]), max_length=limit)


@dataclass(frozen=True)
class TextReader(Reader):
    """A text as its tokens, and the end token."""

    name, unit = "tokens", "tokens"

    tokenizer: Tokenizer

    @property
    def bounds(self) -> np.ndarray:
        return np.array(self.tokenizer.vocabulary_size, "int32")

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        if not isinstance(item, str):
            raise ValueError(f"The model reads text, but line {line} holds {item!r:.60}.")
        if len(item) > self.max_length * self.tokenizer.longest_piece:
            return None
        text = tidy(item, "source")
        ids = [*self.tokenizer.encode(text), self.tokenizer.special_ids.end] if text else []
        return np.array(ids, "int32") if len(ids) <= self.max_length else None

    def get_config(self) -> dict[str, Any]:
        return {"input": self.name, **vars(self), "tokenizer": self.tokenizer.get_config()}


@dataclass(frozen=True)
class NumberReader(Reader):
    """Numbers `(time, features)`, or `(time,)`. The network scales them by `mean` and `scale`."""

    name, unit = "values", "steps"

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def learn(cls, sequences: Sequence[Any]) -> "NumberReader":
        widths = (_numbers(one, line).shape[1] for line, one in enumerate(sequences, 1))
        if not (features := next(filter(None, widths), 0)):
            raise ValueError("There are no numbers to learn from: every sequence is empty.")
        steps = np.concatenate([_numbers(one, n, features) for n, one in enumerate(sequences, 1)])
        mean, scale = steps.mean(axis=0, dtype="float64"), steps.std(axis=0, dtype="float64")
        return cls(tuple(mean.tolist()), tuple(np.where(scale > 0, scale, 1).tolist()))

    @property
    def bounds(self) -> np.ndarray:
        return np.full(len(self.mean), np.finfo("float32").max)

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        steps = _numbers(item, line, len(self.mean))
        return steps if len(steps) <= self.max_length else None

    def probe(self, length: int, random: np.random.Generator) -> np.ndarray:
        return random.normal(self.mean, self.scale, (length, len(self.mean))).astype("float32")


def _numbers(item: Any, line: int, features: int | None = None) -> np.ndarray:
    try:
        steps = np.asarray(item, "float32")
    except (TypeError, ValueError):
        steps = np.zeros(())
    if steps.ndim not in (1, 2):
        raise ValueError(f"Line {line}: expected numbers (time, features), not {item!r:.60}.")
    if not steps.size:
        return np.zeros((0, features or 0), "float32")
    steps = steps.reshape(len(steps), -1)
    if features not in (None, steps.shape[1]):
        raise ValueError(f"Line {line} has {steps.shape[1]} features a step, not {features}.")
    if not np.isfinite(steps).all():
        step = np.isfinite(steps).all(axis=1).argmin() + 1
        raise ValueError(f"Line {line} has a missing or infinite value at step {step}. Fill it.")
    return steps


@dataclass(frozen=True)
class WordReader(Reader):
    """Each word as its id, whatever its letter case, and the ids of its first and last characters.

    >>> WordReader(("the",), "Teh").encode("The cat", 1)[:, :7].tolist()
    [[2, 2, 3, 5, 4, 2, 0], [1, 2, 1, 1, 1, 2, 0]]
    """

    name, unit = "words", "words"

    words: tuple[str, ...]
    characters: str

    @classmethod
    def learn(
        cls, sentences: Sequence[Any], vocabulary_size: int = 30_000, *, min_rows: int = MIN_ROWS
    ) -> "WordReader":
        """Keeps the words that `min_rows` sentences hold, and the characters.

        What occurs once is always left unknown, so that training meets the unknown too.
        """
        if vocabulary_size < 1:
            raise ValueError(f"vocabulary_size must be at least 1, not {vocabulary_size}.")
        rows = [as_words(one, line) for line, one in enumerate(sentences, 1)]
        kept = shared((map(str.casefold, row) for row in rows), min_rows)
        words = Counter(word.casefold() for row in rows for word in row)
        characters = Counter(character for row in rows for word in row for character in word)
        listed = [word for word in by_frequency(words) if word in kept and words[word] > 1]
        return cls(
            tuple(listed[:vocabulary_size]),
            "".join(one for one in by_frequency(characters) if characters[one] > 1),
        )

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words, UNKNOWN + 1)}

    @cached_property
    def character_ids(self) -> dict[str, int]:
        return {one: place for place, one in enumerate(self.characters, EDGE + 1)}

    @cached_property
    def bounds(self) -> np.ndarray:
        spelling = [len(self.characters) + EDGE + 1] * (2 * HALF_SPELLING)
        return np.array([len(self.words) + UNKNOWN + 1, *spelling], "int32")

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        words = as_words(item, line)
        if len(words) > self.max_length:
            return None
        steps = np.zeros((len(words), len(self.bounds)), "int32")
        for step, word in zip(steps, words, strict=True):
            ids = [EDGE, *(self.character_ids.get(one, UNKNOWN) for one in word), EDGE]
            del ids[HALF_SPELLING:-HALF_SPELLING]
            step[: len(ids) + 1] = [self.word_ids.get(word.casefold(), UNKNOWN), *ids]
        return steps


def as_words(sentence: Any, line: int) -> list[str]:
    words = sentence.split() if isinstance(sentence, str) else sentence
    if not (
        isinstance(words, list | tuple | np.ndarray) and all(isinstance(w, str) for w in words)
    ):
        raise ValueError(f"Line {line}: expected text or a list of words, not {sentence!r:.60}.")
    return [tidy(word, "source") for word in words]
