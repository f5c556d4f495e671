"""The `MultiLabelClassifier` model, which gives an input any number of labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.calibration.thresholds import best_f1_thresholds
from kseq.data.batching.datasets import is_sequence
from kseq.data.batching.examples import VALIDATION_TOLERANCE, Row, Skipped
from kseq.data.batching.feeds import Batching
from kseq.layers.types import Shape, Tensor
from kseq.networks.readout import logistic_readout
from kseq.objectives import Objective, TokenLoss
from kseq.tasks.labels.data.label_set import (
    Label,
    as_label_set,
    learn_labels,
    refuse_private_labels,
)
from kseq.tasks.labels.data.predictor import MultiLabelPredictor
from kseq.tasks.labels.model.adapting import LENGTH_ARGUMENTS, PENALTY, AdaptingModel
from kseq.tasks.labels.model.labeller import MIN_TO_CALIBRATE
from kseq.training.adapter import BatchAdapter

_UNFITTED = 0.5
_REHEARSAL_SHARE = 0.2


@keras.saving.register_keras_serializable("kseq")
class MultiLabelClassifier(MultiLabelPredictor, AdaptingModel):
    """A model that gives an input each label whose probability reaches that label's threshold.

    It has the arguments of `Classifier`, apart from `other_label` and `keep`. A target is a list of
    labels, or a text with commas between them. It may be empty.

    `fit` ends by choosing the thresholds that give the best F1 on its validation data. Given none,
    a first run takes them from a rehearsal on four fifths of the training data.

    Attributes:
        labels: The labels, in the order of their probabilities.
        thresholds: The threshold of each label, as a Keras variable. You may `assign` your own.

    >>> texts, labels = ["cold rain", "cold", "rain"] * 2, ["cold,wet", "cold", "wet"] * 2
    >>> model = MultiLabelClassifier.for_data(texts, labels)
    >>> history = model.fit(texts, labels, steps=60, verbose=0)
    >>> model.predict(["cold rain", "rain"])
    [['cold', 'wet'], ['wet']]
    """

    has_classes = False  # The thresholds do what weights for rare labels would.
    thresholds: keras.Variable

    @classmethod
    def learn_outputs(cls, targets: Sequence[Any], keep_case: bool | None) -> dict[str, Any]:
        rows = _label_sets(targets)
        if len(set(map(np.shape, targets))) == 1 and np.ndim(targets) == 2 and _are_flags(rows):
            raise ValueError("Give each input a list of its labels, not a row of zeros and ones.")
        return {"labels": learn_labels((label for row in rows for label in row), keep_case)}

    @staticmethod
    def check_privacy(targets: Sequence[Any], min_rows: int) -> None:
        refuse_private_labels(_label_sets(targets), min_rows)

    def build(self, input_shape: Shape | None = None) -> None:
        super().build(input_shape)
        half, fixed = (
            keras.initializers.Constant(_UNFITTED),
            {"trainable": False, "autocast": False},
        )
        self.thresholds = self.add_weight((len(self.labels),), half, name="thresholds", **fixed)

    def solve_head(
        self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return logistic_readout(features, targets, weights, PENALTY, are_exclusive=False)

    def probabilities(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns the probability of each label, shape `(batch, labels)`."""
        return ops.sigmoid(self(inputs))

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        probabilities = self.probabilities(inputs)
        chosen = ops.cast(probabilities >= self.thresholds, "int32")
        return {"chosen": chosen, "probabilities": probabilities}

    def calibrate(self, x: Iterable[Any], labels: Iterable[Any]) -> None:
        """Chooses the thresholds that give the best F1 on held-out data.

        Args:
            x: At least 20 inputs that the model was not trained on.
            labels: The true labels of each input.
        """
        rows, targets = self.rows_of_data(self.probabilities, x, labels, VALIDATION_TOLERANCE)
        if len(rows) < MIN_TO_CALIBRATE:
            raise ValueError(f"Calibration needs {MIN_TO_CALIBRATE} examples, not {len(rows)}.")
        self.thresholds.assign(best_f1_thresholds(rows, targets))

    def _has_thresholds(self) -> bool:
        return bool((self.thresholds.numpy() != _UNFITTED).any())

    def _before_fit(self, x: list[Any], y: list[Any], options: dict[str, Any]) -> None:
        """Takes a new model's thresholds from a copy that trains on four fifths of the data.

        The model itself can then train on every example.
        """
        validation = options.get("validation_data")
        held_out = len(x) * options.get("validation_split", 0)
        if validation is not None:
            held_out = len(validation[0]) if isinstance(validation, tuple | list) else math.inf
        if self._has_thresholds() or not held_out < MIN_TO_CALIBRATE <= _REHEARSAL_SHARE * len(x):
            return
        copy = type(self).from_config(self.get_config())
        copy.ensure_built()
        copy.set_weights(self.get_weights())
        if self.compiled:
            copy.compile_from_config(self.get_compile_config())
        names = (*LENGTH_ARGUMENTS, "batch_size", "batch_tokens", "sample_weight", "strict")
        shared = {name: options[name] for name in names if name in options}
        shared |= {"patience": None, "average_best": 0}  # It ends as the model will.
        copy.fit(x, y, validation_split=_REHEARSAL_SHARE, verbose=0, **shared)
        self.thresholds.assign(copy.thresholds.numpy())

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        """Fits the thresholds on a run's validation data. With too little, they stay."""
        yield
        if validation is not None:
            rows, targets, _ = self.rows_of_batches(self.probabilities, validation)
            if len(rows) >= MIN_TO_CALIBRATE:
                self.thresholds.assign(best_f1_thresholds(rows, targets))

    def target_labels(self, target: Any, steps: int | None, line: int) -> list[Label]:
        return as_label_set(target, line)

    def encode_target(self, row: Row, steps: int, skipped: Skipped) -> list[int] | None:
        ids = super().encode_target(row, steps, skipped)
        return None if ids is None else self.target_of(*ids)

    def target_of(self, *label_ids: int) -> list[int]:
        return [int(index in label_ids) for index in range(len(self.labels))]

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        return is_sequence(targets) and any(map(is_sequence, targets))

    @property
    def targets_per_input(self) -> int:
        return len(self.labels)

    def label_columns(self, steps: np.ndarray) -> int:
        return len(self.labels)

    def reshape_as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(targets, 0), outputs[..., None]  # Each label is a yes or a no.

    def default_objective(self, loss: Any) -> Objective:
        return TokenLoss(loss or keras.losses.BinaryCrossentropy(from_logits=True))


def _label_sets(targets: Sequence[Any]) -> list[list[Label]]:
    return [as_label_set(target, line) for line, target in enumerate(targets, 1)]


def _are_flags(rows: Sequence[Sequence[Label]]) -> bool:
    return {label for row in rows for label in row} <= {0, 1}
