"""How a model's arrays become answers. Keras models and files share this code."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.inputs import as_items, read_each, unknown_text
from kseq.data.results import IndexedOutputs, Progress, unanswered
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.readers import Reader


@dataclass(frozen=True, eq=False)
class Decision:
    """The label of a text, of a sequence of numbers, or of a word.

    Attributes:
        confidence: Its probability.
        probabilities: Those of all the model's `labels`, in their order.
    """

    label: Label
    confidence: float
    probabilities: np.ndarray = field(repr=False)


class LabelPredictor:
    """Has `reader` and `labels`, and writes `run_each`."""

    reader: Reader
    labels: Sequence[Label]

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        """Each input's place, with its `label` and `probabilities`; in any order."""
        raise NotImplementedError

    def facts(self) -> dict[str, str]:
        names = textwrap.shorten(", ".join(map(str, self.labels)), 200)
        limit = f"at most {self.reader.max_length} {self.reader.unit} at a time"
        return {"input": limit, "labels": f"{len(self.labels):,}: {names}"}

    def _decide(
        self, x: Iterable[Any], batch_size: int | None, progress: Progress | None
    ) -> tuple[list[tuple[int, Mapping[str, np.ndarray]]], list[str]]:
        """Returns each input's length and the network's arrays, and a report on the unread inputs.

        One that is empty or cannot be read has the length 0, and no arrays.
        """
        items, tokenizer = as_items(x, "The inputs"), getattr(self.reader, "tokenizer", None)
        encoded, errors = read_each(self.reader.encode_within_limit, items)
        read = {n: steps for n, steps in enumerate(encoded) if steps is not None and len(steps)}
        waiting = list(read)
        found: list[tuple[int, Mapping[str, np.ndarray]]] = [(0, {})] * len(items)
        for done, (index, arrays) in enumerate(self.run_each([*read.values()], batch_size), 1):
            place = waiting[index]
            if not np.isfinite(arrays["probabilities"]).all():
                raise ValueError(f"Line {place + 1} has no finite score. Train again.")
            found[place] = len(read[place]), arrays
            errors[place] = unknown_text(tokenizer, items[place], place + 1)
            if progress:
                progress(done, len(waiting))
        return found, unanswered(errors)

    def _decision(self, label: np.ndarray, probabilities: np.ndarray) -> Decision:
        return Decision(self.labels[int(label)], float(probabilities[label]), probabilities.copy())


class ClassPredictor(LabelPredictor):
    task: ClassVar[str] = "classify"

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Label | None]:
        """The label of each input; None for an empty one.

        Args:
            strict: Whether to raise `IncompleteError` if an input cannot be read in full. Otherwise
                a warning names those lines. One that is over the length limit gets None.
        """
        return map_result(_labels, self.classify, x, batch_size, strict=strict, progress=progress)

    def classify(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Decision | None]:
        """As `predict`, with probabilities."""
        outputs, faults = self._decide(x, batch_size, progress)
        decisions = [
            self._decision(found["label"], found["probabilities"]) if length else None
            for length, found in outputs
        ]
        return require_complete(decisions, faults, strict)


class TagPredictor(LabelPredictor):
    task: ClassVar[str] = "tag"

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Label]]:
        """A tag for each word of each sentence, which is a list of words or is split at spaces.

        Args:
            strict: Whether to raise `IncompleteError` if a sentence cannot be read, as when it is
                over the length limit. Otherwise a warning names those lines, which get no tags.
        """
        return map_result(_tags, self.tag, x, batch_size, strict=strict, progress=progress)

    def tag(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Decision]]:
        """As `predict`, with probabilities."""
        outputs, faults = self._decide(x, batch_size, progress)
        decisions = [
            [self._decision(found["label"][n], found["probabilities"][n]) for n in range(length)]
            for length, found in outputs
        ]
        return require_complete(decisions, faults, strict)


def _labels(decisions: Sequence[Decision | None]) -> list[Label | None]:
    return [decision.label if decision else None for decision in decisions]


def _tags(sentences: Sequence[Sequence[Decision]]) -> list[list[Label]]:
    return [[decision.label for decision in sentence] for sentence in sentences]
