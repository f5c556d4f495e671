"""The prediction methods that classifiers and taggers share with their exported files."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from kseq.data.incomplete import map_result, require_complete
from kseq.data.inputs import as_items, encode_each, unknown_text_message
from kseq.data.results import IndexedOutputs, Progress, describe_input_errors
from kseq.tasks.labels.data.amounts import amount_as_text
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.readers import PairReader, Reader, texts_of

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


@dataclass(frozen=True, eq=False)
class Decisions:
    """The predicted labels of an input that may have any number of them.

    Attributes:
        labels: The labels whose probabilities reach their thresholds, in the model's order.
        probabilities: The probability of each of the model's `labels`, on its own.
    """

    labels: list[Label]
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
        """Predicts the answer to each input, such as its label or its tags.

        Args:
            x: The inputs. A tagger's sentence is a list of words, or a text that is split at
                spaces.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            verbose: Unused. It is accepted for compatibility with Keras.
            strict: Whether to raise `IncompleteError` if an input cannot be read in full. Otherwise
                a warning names those lines.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each input, a classifier's label or list of labels, a regressor's number, or a
                tagger's list of tags. An input that is empty or over the length limit gets None,
                or from a tagger no tags.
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
        self,
        x: Iterable[Any],
        batch_size: int | None,
        progress: Progress | None,
        run_each: Callable[..., IndexedOutputs] | None = None,
    ) -> tuple[list[tuple[int, Mapping[str, np.ndarray]]], list[str]]:
        """Returns each input's length and the network's arrays, and a report on unread inputs.

        An input that is empty or cannot be read has the length 0, and no arrays.
        """
        items = as_items(x, "The inputs")
        encoded, errors = encode_each(self.reader.encode_within_limit, items)
        readable = {n: ids for n, ids in enumerate(encoded) if ids is not None and len(ids)}
        positions = list(readable)
        outputs: list[tuple[int, Mapping[str, np.ndarray]]] = [(0, {})] * len(items)
        results = (run_each or self.run_each)([*readable.values()], batch_size)
        for done, (index, arrays) in enumerate(results, 1):
            position = positions[index]
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError(f"Line {position + 1} has no finite score. Train again.")
            outputs[position] = len(readable[position]), arrays
            errors[position] = self._unknown_text(items[position], position + 1)
            if progress:
                progress(done, len(positions))
        return outputs, describe_input_errors(errors)

    def _unknown_text(self, item: Any, line: int) -> str | None:
        """Returns a message about the parts of an input that the vocabulary lacks, or None."""
        tokenizer = getattr(self.reader, "tokenizer", None)
        is_pair = isinstance(self.reader, PairReader)
        return unknown_text_message(tokenizer, " ".join(texts_of(item)) if is_pair else item, line)

    def is_readable(self, item: Any, line: int = 1) -> bool:
        """Returns whether an input is within the length limit, and the vocabulary spells it."""
        return self.reader.encode(item, line) is not None and not self._unknown_text(item, line)

    def _decision(self, label: np.ndarray, probabilities: np.ndarray) -> Decision:
        return Decision(self.labels[int(label)], float(probabilities[label]), probabilities.copy())


class InputVectors(LabelPredictor[Any]):
    """A predictor that also gives the vector which it decides from."""

    vector_units: int

    def embed_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        """Yields each input's index with its `vector`, in any order."""
        raise NotImplementedError

    def embed(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> np.ndarray:
        """Turns each input into a vector of length 1, so that a dot product is a cosine.

        Args:
            x: The inputs.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            The float32 vectors, shape `(inputs, units)`. An input that is empty or over the length
                limit gets zeros.
        """
        blank = np.zeros(self.vector_units, "float32")
        outputs, faults = self._run_all(x, batch_size, progress, self.embed_each)
        vectors = np.reshape(
            [arrays.get("vector", blank) for _, arrays in outputs], (-1, len(blank))
        )
        return require_complete(vectors, faults, strict)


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


class MultiLabelPredictor(LabelPredictor[list[Label] | None]):
    """The predictor of a model that gives any number of labels, which adds `classify`."""

    task: ClassVar[str] = "multi_label"

    def decision_method(self) -> Callable[..., list[Any]]:
        return self.classify

    def classify(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[Decisions | None]:
        """Predicts the labels of each input, with the probabilities of all labels.

        Args:
            x: The inputs.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            The `Decisions` for each input, or None for one that is empty or cannot be read.
        """
        outputs, faults = self._run_all(x, batch_size, progress)
        decisions = [
            Decisions([*compress(self.labels, arrays["chosen"])], arrays["probabilities"].copy())
            if length
            else None
            for length, arrays in outputs
        ]
        return require_complete(decisions, faults, strict)


class NumberPredictor(LabelPredictor[float | None]):
    """The predictor of a regressor.

    Attributes:
        decimals: The decimal places with which a number is written. -2 rounds to hundreds.
    """

    task: ClassVar[str] = "regress"
    decimals: int

    def decision_method(self) -> Callable[..., list[Any]]:
        return self._estimate

    def _estimate(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[float | None]:
        outputs, faults = self._run_all(x, batch_size, progress)
        values = [float(arrays["value"]) if length else None for length, arrays in outputs]
        return require_complete(values, faults, strict)

    def facts(self) -> dict[str, str]:
        return {"input": super().facts()["input"], "output": "a number"}


def as_text(model: LabelPredictor[Any], answer: Any) -> str:
    """Returns one of the results of `predict` as the line that commands and hosts show."""
    if answer is None:
        return ""
    if isinstance(model, NumberPredictor):
        return bytes(amount_as_text(np.float32(answer), model.decimals)[:-1].tolist()).decode()
    return ",".join(map(str, answer)) if isinstance(answer, list) else str(answer)


def _labels(decisions: Any) -> Any:
    """Replaces each decision in nested lists by its label or labels. Anything else stays."""
    match decisions:
        case list():
            return list(map(_labels, decisions))
        case Decision():
            return decisions.label
        case Decisions():
            return decisions.labels
    return decisions
