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
from kseq.tasks.seq2seq.data.sentences import split_sentences

FILE_SAMPLE_PAIRS = 200_000
"""The size of the sample that represents a corpus which stays on the disk."""

_LENGTH_SAMPLE_PAIRS = 50_000
_LENGTH_LIMITS = (32, MAX_LENGTH)


class CorpusProfile:
    """Learns tokenizers for pairs of text, and derives model settings from the pairs' lengths.

    Args:
        pairs: The sources and their targets.
        kinds: A kind of tokenizer to learn, or a tokenizer; or one of these for each side.
        vocabulary_size: See `Tokenizer.learn`.
        min_rows: See `Tokenizer.learn`.
        total: If `pairs` is a sample, the number of pairs in the whole corpus.
    """

    def __init__(
        self,
        pairs: Sequence[tuple[Item, Item]],
        kinds: Any,
        vocabulary_size: int | None,
        min_rows: int,
        total: int | None = None,
    ) -> None:
        sources = _tidy_texts([source for source, _ in pairs], "source")
        targets = _tidy_texts([target for _, target in pairs], "target")
        source_kind, target_kind = kinds if isinstance(kinds, tuple | list) else (kinds, kinds)
        source_kind = infer_tokenizer_kind(sources) if source_kind == "auto" else source_kind
        target_kind = infer_tokenizer_kind(targets) if target_kind == "auto" else target_kind
        if source_kind == target_kind:
            rows = rows_of_pairs(sources, targets)
            joint = make_tokenizer(rows, source_kind, vocabulary_size, min_rows)
            self.source_tokenizer = self.target_tokenizer = joint
        else:
            self.source_tokenizer = make_tokenizer(sources, source_kind, vocabulary_size, min_rows)
            self.target_tokenizer = make_tokenizer(targets, target_kind, vocabulary_size, min_rows)

        stride = math.ceil(len(pairs) / _LENGTH_SAMPLE_PAIRS)
        self._source_lengths = list(map(len, map(self.source_tokenizer.encode, sources[::stride])))
        self._target_lengths = list(map(len, map(self.target_tokenizer.encode, targets[::stride])))
        self._num_pairs = total or len(pairs)
        # A network that has hardly seen wordless sources would answer them with invented words.
        wordless = sum(is_wordless(text) for text in sources if text.strip())
        self._copy_wordless = wordless <= len(sources) / 100
        # A network that has hardly seen paragraphs would answer only their first sentence.
        paragraphs = [len(split_sentences(text)) > 1 for text in sources[::stride]]
        rare_paragraphs = bool(np.mean(paragraphs) <= 0.05)
        self._split_sentences = rare_paragraphs and self.source_tokenizer.kind != "character"

    def model_arguments(self) -> dict[str, Any]:
        """Returns the arguments of `Seq2Seq` that suit the pairs."""
        return {
            "source_tokenizer": self.source_tokenizer,
            "target_tokenizer": self.target_tokenizer,
            "max_source_length": _length_limit(self._source_lengths),
            "max_target_length": _length_limit(self._target_lengths),
            "copy_wordless": self._copy_wordless,
            "split_sentences": self._split_sentences,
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


def _tidy_texts(items: Sequence[Item], side: str) -> list[str]:
    """Returns the tidied text of each item. Raises `ValueError` if one is not text."""
    for line, item in enumerate(items, 1):
        if not isinstance(item, str):
            raise ValueError(
                f"for_data learns from text, but line {line} holds {item!r:.60}. "
                "Drop empty cells; for ids, build Seq2Seq from an encoder and a decoder."
            )
    return [tidy_text(str(item), side) for item in items]


def _length_limit(lengths: Sequence[int]) -> int:
    """Returns a limit well above the usual `lengths`, which a stray long line does not raise.

    The limit also ends a runaway output.
    """
    limit = 16 * math.ceil(1.75 * (np.quantile(lengths, 0.999) + 1) / 16)
    return int(np.clip(limit, *_LENGTH_LIMITS))
