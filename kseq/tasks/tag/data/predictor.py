"""The prediction methods that a tagger shares with its exported file."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.inputs import as_items
from kseq.data.results import Progress
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.predictor import Decision, LabelPredictor
from kseq.tasks.labels.data.readers import as_words
from kseq.tasks.tag.data.confidence import LEVELS, Calibration, as_levels
from kseq.tasks.tag.data.scheme import TagScheme
from kseq.tasks.tag.data.spans import Span
from kseq.tasks.tag.data.words import split_words


class TagPredictor(LabelPredictor[list[Label]]):
    """The predictor of a tagger, which adds `tag` and `find_spans`."""

    task: ClassVar[str] = "tag"
    tag_scheme: TagScheme
    calibration: Calibration
    by_character: bool

    def decision_method(self) -> Callable[..., list[Any]]:
        return self.tag

    def tag(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Decision]]:
        """Predicts the tag of each word, with its probabilities.

        Args:
            x: The sentences: lists of words, or texts that are split at spaces.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each sentence, a `Decision` for each word. A sentence that cannot be read has none.
        """
        sentences, decisions = as_items(x, "The inputs"), []
        outputs, faults = self._run_all(sentences, batch_size, progress)
        for sentence, (length, arrays) in zip(sentences, outputs, strict=True):
            words = range(length and len(as_words(sentence, 1)))
            decisions.append(
                [self._decision(arrays["label"][n], arrays["probabilities"][n]) for n in words]
            )
        return require_complete(decisions, faults, strict)

    def find_spans(
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Span]]:
        """Finds the labelled spans, such as names, in raw texts of any script.

        Args:
            texts: The texts. Punctuation is split off, and so is each letter of a script that has
                no spaces.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each text, its spans in order, with offsets into the text as you gave it. A text
                that cannot be read has none.
        """
        splits = []
        for line, text in enumerate(as_items(texts, "The inputs"), 1):
            if not isinstance(text, str):
                raise ValueError(f"Spans count characters, but line {line} holds {text!r:.60}.")
            splits.append(split_words(text, self.by_character))

        def as_spans(rows: list[list[Decision]]) -> list[list[Span]]:
            return [
                self.spans_of(row, bounds) for row, (_, bounds) in zip(rows, splits, strict=True)
            ]

        sentences = [words for words, _ in splits]
        settings = {"strict": strict, "progress": progress}
        return map_result(as_spans, self.tag, sentences, batch_size, **settings)

    def spans_of(self, decisions: Sequence[Decision], bounds: np.ndarray) -> list[Span]:
        """Returns the spans that the tags mark, given each word's start and end in the text."""
        ids = np.array([self.labels.index(decision.label) for decision in decisions], "int32")
        levels = as_levels(np.array([decision.confidence for decision in decisions], "float32"))
        firsts, lasts, kinds, levels = (x[:-1] for x in self.tag_scheme.find_spans(ids, levels))
        labels = [self.tag_scheme.kinds[kind] for kind in kinds]
        confidences = (self.calibration.span_confidences(levels) / LEVELS).tolist()
        return [
            *map(Span, bounds[firsts, 0].tolist(), bounds[lasts, 1].tolist(), labels, confidences)
        ]
