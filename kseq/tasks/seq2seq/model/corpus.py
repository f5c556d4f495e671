"""What `Seq2Seq.for_data` learns from the training text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.inputs import MAX_LENGTH, Item, is_wordless, tidy
from kseq.data.privacy import rows_of_pairs
from kseq.data.tokenizers.choosing import tokenizer_for
from kseq.data.tokenizers.tokenizer import suitable_kind
from kseq.search import Beam
from kseq.search.beam import LENGTH_SLACK
from kseq.tasks.seq2seq.data.sentences import split_sentences

FILE_SAMPLE_PAIRS = 200_000
"""So many stand for a corpus that stays on the disk."""

_SAMPLE_PAIRS = 50_000
_LENGTH_LIMITS = (32, MAX_LENGTH)


class Corpus:
    """Tokenizers for pairs of text, and the settings that follow from the pairs' lengths.

    If the pairs are a sample, `total` is the size of the whole.
    """

    def __init__(
        self,
        pairs: Sequence[tuple[Item, Item]],
        kinds: Any,
        vocabulary_size: int | None,
        min_rows: int,
        total: int | None = None,
    ) -> None:
        sources = _texts([source for source, _ in pairs], "source")
        targets = _texts([target for _, target in pairs], "target")
        source_kind, target_kind = kinds if isinstance(kinds, tuple | list) else (kinds, kinds)
        source_kind = suitable_kind(sources) if source_kind == "auto" else source_kind
        target_kind = suitable_kind(targets) if target_kind == "auto" else target_kind
        if source_kind == target_kind:
            rows = rows_of_pairs(sources, targets)
            joint = tokenizer_for(rows, source_kind, vocabulary_size, min_rows)
            self.source_tokenizer = self.target_tokenizer = joint
        else:
            self.source_tokenizer = tokenizer_for(sources, source_kind, vocabulary_size, min_rows)
            self.target_tokenizer = tokenizer_for(targets, target_kind, vocabulary_size, min_rows)

        stride = math.ceil(len(pairs) / _SAMPLE_PAIRS)
        self._source_lengths = [
            len(self.source_tokenizer.encode(text)) for text in sources[::stride]
        ]
        self._target_lengths = [
            len(self.target_tokenizer.encode(text)) for text in targets[::stride]
        ]
        self._pairs = total or len(pairs)
        # A network that has hardly seen such sources would answer them with invented words.
        wordless = sum(is_wordless(text) for text in sources if text.strip())
        self._copy_wordless = wordless <= len(sources) / 100
        # One that has hardly seen paragraphs would answer only their first sentence.
        paragraphs = [len(split_sentences(text)) > 1 for text in sources[::stride]]
        self._split_sentences = bool(
            self.source_tokenizer.kind != "character" and np.mean(paragraphs) <= 0.05
        )

    def model_arguments(self) -> dict[str, Any]:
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
        """Enough for all but one target in a thousand. Both sides count their end token."""
        targets, sources = np.add(self._target_lengths, 1), np.add(self._source_lengths, 1)
        ratio = np.quantile((targets - LENGTH_SLACK) / sources, 0.999)
        return float(np.clip(math.ceil(10 * ratio) / 10, 0.1, _LENGTH_LIMITS[1]))

    def dropout(self, units: int) -> float:
        """More dropout for a wider model, and less for more examples."""
        return 0.3 if self._pairs < 400 * units else 0.1


def _texts(items: Sequence[Item], side: str) -> list[str]:
    for line, item in enumerate(items, 1):
        if not isinstance(item, str):
            raise ValueError(
                f"for_data learns from text, but line {line} holds {item!r:.60}. "
                "Drop empty cells; for ids, build Seq2Seq from an encoder and a decoder."
            )
    return [tidy(str(item), side) for item in items]


def _length_limit(lengths: Sequence[int]) -> int:
    """Well above the usual lengths, but not set by a stray line. It also ends a runaway output."""
    wanted = 16 * math.ceil(1.75 * (np.quantile(lengths, 0.999) + 1) / 16)
    return int(np.clip(wanted, *_LENGTH_LIMITS))
