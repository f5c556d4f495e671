"""The prediction methods that classifiers and taggers share with their exported files."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.inputs import as_items, encode_each, unknown_text_message
from kseq.data.results import IndexedOutputs, Progress, describe_input_errors
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.readers import Reader

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Decision:
    """The predicted label of a text, of a sequence of numbers, or of a word.

    Attributes:
        label: The label.
        confidence: The probability of the label.
        probabilities: The probabilities of all the model's `labels`, in their order.
    """

    label: Label
    confidence: float
    probabilities: np.ndarray = field(repr=False)


class LabelPredictor(Generic[Answer]):
    """The base of the predictors. A subclass sets `reader` and `labels`, and defines `run_each`."""

    task: ClassVar[str]
    reader: Reader
    labels: Sequence[Label]

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        """Yields each input's index with its `label` and `probabilities`, in any order."""
        raise NotImplementedError

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Answer]:
        """Predicts the label of each input or, for a tagger, the tags of each sentence.

        Args:
            x: The inputs. A tagger's sentence is a list of words, or a text that is split at
                spaces.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            verbose: Unused. It is accepted for compatibility with Keras.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full. Otherwise
                a warning names those lines.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each input, a classifier's label or a tagger's list of tags. An input that is empty
                or over the length limit gets None from a classifier, and no tags from a tagger.
        """
        decide = partial(self.decision_method(), strict=strict, progress=progress)
        answers: list[Answer] = map_result(_labels, decide, x, batch_size)
        return answers

    def decision_method(self) -> Callable[..., list[Any]]:
        """Returns the method that gives `Decision`s: `tag` or `classify`."""
        raise NotImplementedError

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the inputs and the labels."""
        names = textwrap.shorten(", ".join(map(str, self.labels)), 200)
        limit = f"at most {self.reader.max_length} {self.reader.unit} at a time"
        return {"input": limit, "labels": f"{len(self.labels):,}: {names}"}

    def _run_all(
        self, x: Iterable[Any], batch_size: int | None, progress: Progress | None
    ) -> tuple[list[tuple[int, Mapping[str, np.ndarray]]], list[str]]:
        """Returns each input's length and the network's arrays, and a report on unread inputs.

        An input that is empty or cannot be read has the length 0, and no arrays.
        """
        items, tokenizer = as_items(x, "The inputs"), getattr(self.reader, "tokenizer", None)
        encoded, errors = encode_each(self.reader.encode_within_limit, items)
        readable = {n: ids for n, ids in enumerate(encoded) if ids is not None and len(ids)}
        positions = list(readable)
        outputs: list[tuple[int, Mapping[str, np.ndarray]]] = [(0, {})] * len(items)
        for done, (index, arrays) in enumerate(self.run_each([*readable.values()], batch_size), 1):
            position = positions[index]
            if not np.isfinite(arrays["probabilities"]).all():
                raise ValueError(f"Line {position + 1} has no finite score. Train again.")
            outputs[position] = len(readable[position]), arrays
            errors[position] = unknown_text_message(tokenizer, items[position], position + 1)
            if progress:
                progress(done, len(positions))
        return outputs, describe_input_errors(errors)

    def _decision(self, label: np.ndarray, probabilities: np.ndarray) -> Decision:
        return Decision(self.labels[int(label)], float(probabilities[label]), probabilities.copy())


class ClassPredictor(LabelPredictor[Label | None]):
    """The predictor of a classifier, which adds `classify`."""

    task: ClassVar[str] = "classify"

    def decision_method(self) -> Callable[..., list[Any]]:
        return self.classify

    def classify(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Decision | None]:
        """Predicts the label of each input, with its probabilities.

        Args:
            x: The inputs.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            A `Decision` for each input, or None for one that is empty or cannot be read.
        """
        outputs, faults = self._run_all(x, batch_size, progress)
        decisions = [
            self._decision(arrays["label"], arrays["probabilities"]) if length else None
            for length, arrays in outputs
        ]
        return require_complete(decisions, faults, strict)


def _labels(decisions: Any) -> Any:
    """Replaces each decision in nested lists by its label. None stays None."""
    if isinstance(decisions, list):
        return list(map(_labels, decisions))
    return decisions.label if decisions else None
