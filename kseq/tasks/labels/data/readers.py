"""Readers, which encode a text, words or numbers as an array with a row for each step."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from kseq.data.batching.batcher import BatchShape, pad_steps
from kseq.data.inputs import MAX_LENGTH, as_items, tidy_text
from kseq.data.privacy import MIN_ROWS, by_frequency, shared_by_rows
from kseq.data.tokenizers.factory import tokenizer_from_config
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer

UNKNOWN, EDGE = 1, 2  # The id 0 is padding. `EDGE` marks both ends of a spelling.
MOST_CHARACTERS = 16 * MAX_LENGTH  # The longest limit of a reader of single characters.
HALF_SPELLING = 8  # The ids that are kept at each end of a word's spelling.


@dataclass(frozen=True, kw_only=True)
class Reader:
    """The base class of readers, each of which checks and encodes one kind of input.

    Attributes:
        max_length: The most steps in an input.
        name: The name of the input array in a `.tflite` file.
        unit: The word for the steps in messages, such as "tokens".
    """

    name: ClassVar[str]
    unit: ClassVar[str]

    max_length: int = 512

    def __post_init__(self) -> None:
        if not 1 <= self.max_length <= (most := self.highest_limit):
            raise ValueError(f"max_length must be 1 to {most}, not {self.max_length}.")

    @property
    def highest_limit(self) -> int:
        """The highest `max_length` that the reader may have."""
        return MAX_LENGTH

    @property
    def bounds(self) -> np.ndarray:
        """The exclusive upper bound of each value in a step, in a step's shape and dtype."""
        raise NotImplementedError

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        """Returns the input as an array `(steps, ...)`, or None if it is over the limit."""
        raise NotImplementedError

    def encode_within_limit(self, item: Any, line: int) -> np.ndarray:
        """Returns the encoded input, or raises `ValueError` if it is over the limit."""
        if (steps := self.encode(item, line)) is None:
            raise ValueError(
                f"Input {line}, {reprlib.repr(item)}, is over the model's limit of "
                f"{self.max_length} {self.unit}. Split it, or raise max_source_length "
                "(for a .tflite file, at export)."
            )
        return steps

    def encode_all(self, items: Iterable[Any]) -> list[np.ndarray]:
        """Returns the encoded inputs, or raises `ValueError` if one is over the limit."""
        numbered = enumerate(as_items(items, "The inputs"), 1)
        return [self.encode_within_limit(item, line) for line, item in numbered]

    def with_room_for(self, items: Iterable[Any], most: int = MAX_LENGTH) -> Self:
        """Returns this reader with a limit of twice the longest of `items`, up to `most`."""
        widest = replace(self, max_length=most)
        encoded = (widest.encode(item, line) for line, item in enumerate(items, 1))
        longest = max((most if steps is None else len(steps) for steps in encoded), default=0)
        return replace(self, max_length=int(np.clip(2 * longest, self.max_length, most)))

    def with_at_most(self, limit: int) -> Self:
        """Returns this reader with a limit that is no higher than `limit`."""
        return replace(self, max_length=min(limit, self.max_length))

    def probe(self, length: int, random: np.random.Generator) -> np.ndarray:
        """Returns a random encoded input of `length` steps, on which to check an export."""
        return random.integers(self.bounds, size=(length, *self.bounds.shape), dtype="int32")

    def padded(
        self, encoded: Sequence[np.ndarray], shape: BatchShape = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns a model's inputs: the padded steps `(batch, time, ...)` and their lengths."""
        return pad_steps(encoded, self.bounds, shape)

    def get_config(self) -> dict[str, Any]:
        return {"input": self.name, **asdict(self)}

    @staticmethod
    def from_config(config: Mapping[str, Any]) -> "Reader":
        limit = config["max_length"]
        if config["input"] == TextReader.name:
            tokenizer = tokenizer_from_config(config["tokenizer"])
            if "separators" in config:
                pairing = config["separators"], config["reads_single_texts"]
                return PairReader(tokenizer, *pairing, max_length=limit)
            return TextReader(tokenizer, max_length=limit)
        if config["input"] == WordReader.name:
            return WordReader(tuple(config["words"]), config["characters"], max_length=limit)
        return NumberReader(tuple(config["mean"]), tuple(config["scale"]), max_length=limit)


@dataclass(frozen=True)
class TextReader(Reader):
    """A reader that encodes a text as its tokens, followed by the end token.

    Args:
        tokenizer: The tokenizer of the texts, kseq's or KerasHub's.
        max_length: The most tokens in a text, including the end token.
    """

    name, unit = "tokens", "tokens"

    tokenizer: Tokenizer

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokenizer", as_tokenizer(self.tokenizer))
        super().__post_init__()

    @property
    def highest_limit(self) -> int:
        return MOST_CHARACTERS if self.tokenizer.kind == "character" else MAX_LENGTH

    @property
    def bounds(self) -> np.ndarray:
        return np.array(self.tokenizer.vocabulary_size, "int32")

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        if not isinstance(item, str):
            raise ValueError(f"The model reads text, but line {line} holds {item!r:.60}.")
        if len(item) > self.max_length * self.tokenizer.longest_piece:
            return None
        text = tidy_text(item, "source")
        ids = [*self.tokenizer.encode(text), self.tokenizer.special_ids.end] if text else []
        return np.array(ids, "int32") if len(ids) <= self.max_length else None

    def get_config(self) -> dict[str, Any]:
        return {"input": self.name, **vars(self), "tokenizer": self.tokenizer.get_config()}


@dataclass(frozen=True)
class PairReader(TextReader):
    """A reader that joins two texts, such as a question and an answer, into one input.

    A pair is a tuple or a list of two texts, or one string with a tab between them.

    Args:
        tokenizer: The tokenizer of the texts.
        separators: The number of end tokens after the first text.
        reads_single_texts: Whether one text alone is an input too.
        max_length: The most tokens in both texts together, including their end tokens.
    """

    separators: int = 1
    reads_single_texts: bool = False

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        texts = item.strip().split("\t") if isinstance(item, str) else texts_of(item)
        is_blank = bool(texts) and not "".join(texts).strip()
        if is_blank or (len(texts) == 1 and self.reads_single_texts):
            return super().encode(texts[0], line)
        if len(texts) != 2 or not all(map(str.strip, texts)):
            raise ValueError(
                f"The model reads two texts, as a pair or with a tab between them, but line {line} "
                f"holds {item!r:.60}."
            )
        first, second = super().encode(texts[0], line), super().encode(texts[1], line)
        if first is None or second is None:
            return None
        ids = np.concatenate([first, first[-1:].repeat(self.separators - 1), second])
        return ids if len(ids) <= self.max_length else None


def texts_of(item: Any) -> list[str]:
    """Returns the one or two texts that an input is, or none for anything else."""
    if isinstance(item, str):
        return [item]
    is_pair = np.iterable(item) and isinstance(item, Sized) and len(item) == 2
    return list(item) if is_pair and all(isinstance(text, str) for text in item) else []


@dataclass(frozen=True)
class NumberReader(Reader):
    """A reader of arrays `(time, features)` or `(time,)`, which the network then standardises.

    Args:
        mean: The number to subtract from each feature.
        scale: The number by which each feature is then divided.
        max_length: The most steps in an input.
    """

    name, unit = "values", "steps"

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def learn(cls, sequences: Sequence[Any]) -> "NumberReader":
        """Builds a reader from the mean and the standard deviation of each feature.

        Args:
            sequences: The training inputs.

        Returns:
            The reader. A constant feature has the scale 1.
        """
        widths = (_as_numbers(item, line).shape[1] for line, item in enumerate(sequences, 1))
        if not (features := next(filter(None, widths), 0)):
            raise ValueError("There are no numbers to learn from: every sequence is empty.")
        steps = np.concatenate([_as_numbers(x, n, features) for n, x in enumerate(sequences, 1)])
        mean, scale = steps.mean(axis=0, dtype="float64"), steps.std(axis=0, dtype="float64")
        return cls(tuple(mean.tolist()), tuple(np.where(scale > 0, scale, 1).tolist()))

    @property
    def bounds(self) -> np.ndarray:
        return np.full(len(self.mean), np.finfo("float32").max)

    def encode(self, item: Any, line: int) -> np.ndarray | None:
        steps = _as_numbers(item, line, len(self.mean))
        return steps if len(steps) <= self.max_length else None

    def probe(self, length: int, random: np.random.Generator) -> np.ndarray:
        return random.normal(self.mean, self.scale, (length, len(self.mean))).astype("float32")


def _as_numbers(item: Any, line: int, features: int | None = None) -> np.ndarray:
    """Returns `item` as a finite array `(time, features)`, or raises `ValueError`."""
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
    """A reader that encodes each word as its id and the ids of its first and last characters.

    Args:
        words: The known words, case-folded. A word has the same id in any letter case.
        characters: The known characters.
        max_length: The most words in a sentence.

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
        """Builds a reader from the words and the characters of the training sentences.

        A word or character that occurs once is left unknown, so that training meets unknowns too.

        Args:
            sentences: Lists of words, or texts that are split at spaces.
            vocabulary_size: The most words to keep.
            min_rows: A word is kept only if so many sentences hold it.

        Returns:
            The reader.
        """
        if vocabulary_size < 1:
            raise ValueError(f"vocabulary_size must be at least 1, not {vocabulary_size}.")
        rows = [as_words(sentence, line) for line, sentence in enumerate(sentences, 1)]
        kept = shared_by_rows((map(str.casefold, row) for row in rows), min_rows)
        words = Counter(word.casefold() for row in rows for word in row)
        characters = Counter(character for row in rows for word in row for character in word)
        vocabulary = [word for word in by_frequency(words) if word in kept and words[word] > 1]
        alphabet = "".join(letter for letter in by_frequency(characters) if characters[letter] > 1)
        return cls(tuple(vocabulary[:vocabulary_size]), alphabet)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words, UNKNOWN + 1)}

    @cached_property
    def character_ids(self) -> dict[str, int]:
        return {character: i for i, character in enumerate(self.characters, EDGE + 1)}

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
            ids = [EDGE, *(self.character_ids.get(letter, UNKNOWN) for letter in word), EDGE]
            del ids[HALF_SPELLING:-HALF_SPELLING]
            step[: len(ids) + 1] = [self.word_ids.get(word.casefold(), UNKNOWN), *ids]
        return steps


def as_words(sentence: Any, line: int) -> list[str]:
    """Returns the tidied words of a sentence, which is a list of words or is split at spaces."""
    words = sentence.split() if isinstance(sentence, str) else sentence
    is_list = isinstance(words, list | tuple | np.ndarray)
    if not (is_list and all(isinstance(word, str) for word in words)):
        raise ValueError(f"Line {line}: expected text or a list of words, not {sentence!r:.60}.")
    return [tidy_text(word, "source") for word in words]
