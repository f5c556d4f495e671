"""The tokenizers and settings that `Seq2Seq.for_data` derives from the training text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.inputs import MAX_LENGTH, Item, is_wordless, tidy_text
from kseq.data.privacy import rows_of_pairs
from kseq.data.tokenizers.factory import make_tokenizer
from kseq.data.tokenizers.tokenizer import infer_tokenizer_kind
from kseq.search import Beam
from kseq.search.beam import LENGTH_SLACK
from kseq.tasks.seq2seq.data.steps.markup import find_markup
from kseq.tasks.seq2seq.data.steps.sentences import sentence_ends
from kseq.text.characters import Characters
from kseq.text.protocol import as_text
from kseq.text.vectors import next_true

FILE_SAMPLE_PAIRS = 200_000
"""The size of the sample that represents a corpus which stays on the disk."""

_LENGTH_SAMPLE_PAIRS = 50_000
_TEXT_SAMPLE_PAIRS = 1000
_SAMPLE_CHARACTERS = 1000
_MIN_LENGTH_CORRELATION = 0.7
_LENGTH_LIMITS = (32, MAX_LENGTH)


class CorpusProfile:
    """Learns tokenizers for pairs of text, and derives model settings from the pairs' lengths.

    Args:
        pairs: The sources and their targets.
        kinds: A kind of tokenizer to learn, or a tokenizer; or one of these for each side.
        vocabulary_size: See `Tokenizer.learn`.
        min_rows: See `Tokenizer.learn`.
        total: If `pairs` is a sample, the number of pairs in the whole corpus.
        own_rows: If a teacher wrote some of `pairs`, the rows to learn the vocabulary from.
    """

    def __init__(
        self,
        pairs: Sequence[tuple[Item, Item]],
        kinds: Any,
        vocabulary_size: int | None,
        min_rows: int,
        total: int | None = None,
        own_rows: Sequence[tuple[Item, Item]] | None = None,
    ) -> None:
        sources, targets = _tidy_sides(pairs)
        sides = (sources, targets) if own_rows is None else _tidy_sides(own_rows)
        source_kind, target_kind = kinds if isinstance(kinds, tuple | list) else (kinds, kinds)
        source_kind = infer_tokenizer_kind(sources) if source_kind == "auto" else source_kind
        target_kind = infer_tokenizer_kind(targets) if target_kind == "auto" else target_kind
        if source_kind == target_kind:
            rows = rows_of_pairs(*sides)
            joint = make_tokenizer(rows, source_kind, vocabulary_size, min_rows)
            self.source_tokenizer = self.target_tokenizer = joint
        else:
            self.source_tokenizer = make_tokenizer(sides[0], source_kind, vocabulary_size, min_rows)
            self.target_tokenizer = make_tokenizer(sides[1], target_kind, vocabulary_size, min_rows)

        stride = math.ceil(len(pairs) / _LENGTH_SAMPLE_PAIRS)
        self._source_lengths = list(map(len, map(self.source_tokenizer.encode, sources[::stride])))
        self._target_lengths = list(map(len, map(self.target_tokenizer.encode, targets[::stride])))
        self._num_pairs = total or len(pairs)
        # A network that has hardly seen wordless sources would answer them with invented words.
        wordless = sum(is_wordless(text) for text in sources if text.strip())
        self._copy_wordless = wordless <= len(sources) / 100
        # A network that has hardly seen paragraphs would answer only their first sentence.
        has_words = self.source_tokenizer.kind != "character"
        stride = math.ceil(len(pairs) / _TEXT_SAMPLE_PAIRS)
        sources, targets = sources[::stride], targets[::stride]
        self._split_sentences = has_words and _share_of_paragraphs(sources) <= 0.05
        has_words &= self.target_tokenizer.kind != "character"
        self._is_translator = has_words and _look_like_translations(sources, targets)

    def model_arguments(self) -> dict[str, Any]:
        """Returns the arguments of `Seq2Seq` that suit the pairs."""
        return {
            "source_tokenizer": self.source_tokenizer,
            "target_tokenizer": self.target_tokenizer,
            "max_source_length": _length_limit(self._source_lengths),
            "max_target_length": _length_limit(self._target_lengths),
            "copy_wordless": self._copy_wordless,
            "split_sentences": self._split_sentences,
            "is_translator": self._is_translator,
            "search": Beam(length_ratio=self._length_ratio()),
        }

    def _length_ratio(self) -> float:
        """Returns the target-to-source length ratio that 99.9% of pairs fit, with end tokens."""
        targets, sources = np.add(self._target_lengths, 1), np.add(self._source_lengths, 1)
        ratio = np.quantile((targets - LENGTH_SLACK) / sources, 0.999)
        return float(np.clip(math.ceil(10 * ratio) / 10, 0.1, _LENGTH_LIMITS[1]))

    def dropout(self, units: int) -> float:
        """Returns a dropout rate, which is higher for a wider model and for fewer pairs."""
        return 0.3 if self._num_pairs < 400 * units else 0.1


def _tidy_sides(pairs: Sequence[tuple[Item, Item]]) -> tuple[list[str], list[str]]:
    """Returns the tidied sources and the tidied targets."""
    sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
    return _tidy_texts(sources, "source"), _tidy_texts(targets, "target")


def _tidy_texts(items: Sequence[Item], side: str) -> list[str]:
    """Returns the tidied text of each item. Raises `ValueError` if one is not text."""
    for line, item in enumerate(items, 1):
        if not isinstance(item, str):
            raise ValueError(
                f"for_data learns from text, but line {line} holds {item!r:.60}. "
                "Drop empty cells; for ids, build Seq2Seq from an encoder and a decoder."
            )
    return [tidy_text(str(item), side) for item in items]


def _scanned(texts: Sequence[str]) -> tuple[Characters, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the texts as one, the outputs of `find_markup`, and each byte's text number."""
    texts = [text[:_SAMPLE_CHARACTERS] + "\n\n" for text in texts]
    joined = Characters(as_text("".join(texts)))
    numbers = np.repeat(range(len(texts) + 1), [*(len(text.encode()) for text in texts), 1])
    return joined, *find_markup(joined), numbers


def _share_of_paragraphs(texts: Sequence[str]) -> float:
    """Returns the share of `texts` that have more than one sentence."""
    joined, kinds, _, numbers = _scanned(texts)
    is_inner = numbers == numbers[next_true(joined.is_wordy)]
    return len(set(numbers[sentence_ends(joined, kinds) & is_inner])) / len(texts)


def _look_like_translations(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """Returns whether targets say what their sources say, in words, and keep their placeholders.

    The lengths of replies, summaries and queries do not follow those of their sources so closely.
    """
    lengths = np.log1p([[*map(len, sources)], [*map(len, targets)]])
    if lengths.std(axis=1).min() == 0 or np.corrcoef(lengths)[0, 1] < _MIN_LENGTH_CORRELATION:
        return False
    counts = []
    for texts in (sources, targets):
        joined, kinds, starts, numbers = _scanned(texts)
        # Codes such as phonemes are in capitals, and programs and dates are full of other signs.
        if joined.are("Ll", "Lo", "Lx", "M").sum() < 0.6 * (~joined.is_space).sum():
            return False
        counts.append(np.bincount(numbers[starts & (kinds > 0)], minlength=len(texts)))
    # A model that reads "$5" aloud, or strips tags, has to see them.
    dropped = np.sum((counts[0] > 0) & (counts[1] == 0))
    return bool(dropped <= max(0.02 * len(sources), 0.5 * np.sum(counts[0] > 0)))


def _length_limit(lengths: Sequence[int]) -> int:
    """Returns a limit well above the usual `lengths`, which a stray long line does not raise.

    The limit also ends a runaway output.
    """
    limit = 16 * math.ceil(1.75 * (np.quantile(lengths, 0.999) + 1) / 16)
    return int(np.clip(limit, *_LENGTH_LIMITS))
