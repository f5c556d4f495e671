"""The `Classifier` model, which gives one label to a text, a pair of texts or a sequence."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.calibration import scope
from kseq.calibration.class_logits import fit_scale_and_shift
from kseq.data.batching.datasets import is_sequence, refuse_padded_numbers
from kseq.data.batching.examples import TRAINING_TOLERANCE, VALIDATION_TOLERANCE, Row
from kseq.data.batching.feeds import Batching, Feed
from kseq.layers.memory import MAX_THRESHOLD, Memory, check_similarity, make_query, masked_sum
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.corrections import describe_corrections, renewing_corrections
from kseq.models.decoding import length_mask
from kseq.networks import TokenEncoder
from kseq.networks.readout import logistic_readout, ridge_readout
from kseq.search.top_k import argmax_by_top_k
from kseq.tasks.labels.data.label_set import (
    Label,
    LabelIndex,
    as_label,
    learn_labels,
    refuse_private_labels,
)
from kseq.tasks.labels.data.predictor import ClassPredictor
from kseq.tasks.labels.data.readers import Reader
from kseq.tasks.labels.model.adapting import PENALTY, AdaptingModel
from kseq.tasks.labels.model.labeller import MIN_TO_CALIBRATE
from kseq.tasks.labels.model.pooled import Rows
from kseq.training.adapter import BatchAdapter

_PROTOTYPE_BATCHES = 2000
_FOLDS = 5
_UNFITTED = -2.0  # Below any cosine.
_RAMP = 0.02  # The probability of "none of these" rises over about this range of cosines.


@keras.saving.register_keras_serializable("kseq")
class Classifier(ClassPredictor, AdaptingModel):
    """A model that labels texts, pairs of texts, or sequences of numbers.

    Given 20 or more validation examples, `fit` ends by calibrating on them. Its `class_weight`
    moves the decisions, while the calibrated probabilities stay those of the data.

    Args:
        encoder: An encoder that reads vectors of `units`; or one that reads ids, which is a
            `kseq.networks.TokenEncoder`, a text backbone of KerasHub, or `kseq.layers.TfIdf`.
        reader: A `kseq.data.TextReader`, `PairReader` or `NumberReader`.
        labels: The labels, as texts or numbers. They are returned as they are given.
        units: The width of a step's embedding.
        dropout: The dropout rate on whole tokens, and on the pooled memory.
        pooling: "mean_max" joins the mean and the maximum of the encoder's memory over time. "last"
            takes its last step. An encoder of ids has its own pooling.
        other_label: The label, such as "none of these", for an input that is out of scope: far
            from the training examples of every label. It needs an encoder of ids.
        keep: The share of held-out examples that stay in scope, which sets how far that is.
        **kwargs: Arguments of `keras.Model`, and `max_source_length`: the most steps in an input,
            in place of the reader's limit.

    Attributes:
        labels: The labels, in the order of their probabilities.
        corrections: The `kseq.layers.Memory` that `remember` wrote. Set it to None to forget them.
        prototypes: With an encoder of ids, the direction of the mean vector of each label's
            training examples, shape `(labels, vector_units)`.

    >>> texts, labels = ["a fine film", "a dull film"], ["good", "bad"]
    >>> model = Classifier.for_data(texts, labels)
    >>> history = model.fit(texts, labels, steps=30, verbose=0)
    >>> model.predict(["a dull film"])
    ['bad']
    """

    def __init__(
        self,
        encoder: Any,
        reader: Reader,
        labels: Iterable[Label],
        *,
        units: int = 128,
        dropout: float = 0.1,
        pooling: str = "mean_max",
        other_label: Label | None = None,
        keep: float = 0.95,
        **kwargs: Any,
    ) -> None:
        if other_label is not None:
            labels = self.checked_labels(labels)
            other_label = LabelIndex(labels).canonical(other_label)
            labels = [*labels, other_label]
        network: Config = {"units": units, "dropout": dropout, "pooling": pooling}
        super().__init__(encoder, reader, labels, **network, **kwargs)
        if other_label is not None and not self.reads_ids:
            raise ValueError("Only ngrams and pretrained encoders can tell what is out of scope.")
        if not 0.5 <= keep < 1:
            raise ValueError(f"keep is a share from 0.5 to below 1, not {keep}.")
        self.other_label, self.keep = other_label, keep
        self._class_weights = np.ones(len(self.labels), "float32")
        self.corrections: Memory | None = None

    @classmethod
    def learn_outputs(cls, targets: Sequence[Any], keep_case: bool | None) -> dict[str, Any]:
        return {"labels": learn_labels(targets, keep_case)}

    @staticmethod
    def check_privacy(targets: Sequence[Any], min_rows: int) -> None:
        refuse_private_labels([[label] for label in targets], min_rows)

    def build(self, input_shape: Shape | None = None) -> None:
        super().build(input_shape)
        fixed = {"trainable": False, "autocast": False}
        self.scale = self.add_weight((), "ones", name="scale", **fixed)
        self.shift = self.add_weight((len(self.labels),), "zeros", name="shift", **fixed)
        if self.reads_ids:
            shape = (len(self.labels), self.vector_units)
            self.prototypes = self.add_weight(shape, "zeros", name="prototypes", **fixed)
            unfitted = keras.initializers.Constant(_UNFITTED)
            self.scope_threshold = self.add_weight((), unfitted, name="scope_threshold", **fixed)

    def solve_head(
        self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        one_hot = np.equal(targets, np.arange(len(self.labels)))
        if self._solves_only and len(targets) >= MIN_TO_CALIBRATE:
            # The penalty makes the head too modest. Cross-validation says by how much.
            logits, folds = np.zeros(one_hot.shape), _folds(targets[:, 0])
            for held in folds:
                kernel, bias = logistic_readout(features, one_hot, weights * ~held, PENALTY)
                logits[held] = features[held] @ kernel + bias
            ids = targets[:, 0]
            self._fit_temperature(logits, ids, weights / self._class_weights[ids])
        return logistic_readout(features, one_hot, weights, PENALTY)

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits = self(inputs)
        probabilities = ops.softmax(logits * self.scale + self.shift)
        label = argmax_by_top_k(logits)
        overrides = []
        if self.other_label is not None:
            weight = ops.sigmoid((self.scope_threshold - self.familiarity(inputs)) / _RAMP)
            overrides.append((ops.full_like(label, self.labels.index(self.other_label)), weight))
        if self.corrections:
            overrides.append(self.corrections.recall(self._queries(inputs)))
        for other, weight in overrides:
            label, weight = ops.where(weight > 0.5, other, label), weight[:, None]
            is_other = ops.equal(other[:, None], np.arange(len(self.labels), dtype="int32"))
            probabilities = probabilities * (1 - weight) + weight * ops.cast(is_other, "float32")
        return {"label": label, "probabilities": probabilities}

    def familiarity(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns each input's highest cosine with a prototype, shape `(batch,)`."""
        cosines = ops.matmul(self.embed_steps(inputs), ops.transpose(self.prototypes))
        return ops.max(cosines, axis=1)

    def check_ready(self) -> None:
        if self.other_label is not None and self.scope_threshold.numpy() == _UNFITTED:
            raise ValueError(f"The model has no threshold for {self.other_label!r} until fit.")

    def remember(self, x: Any, label: Label, similarity: float | None = None) -> None:
        """Gives `label` from now on to `x`, and to similar inputs. No weight changes.

        Args:
            x: One input.
            label: Its correct label.
            similarity: The least cosine with `x` at which an input counts as similar; by default
                the highest allowed, 0.98. With an encoder of ids it is that of the vectors of
                `embed`. Otherwise it is the mean of two: that of the pooled memories, and that of
                the summed embeddings.
        """
        check_similarity(similarity)
        queries, ids = self.rows_of_data(self._queries, [x], [label])
        memory = self.corrections or Memory.empty(queries.shape[1])
        memory = memory.with_slots(queries, ids[:, 0], [similarity or MAX_THRESHOLD])
        self.corrections = memory.with_case(x, label, similarity)

    def _queries(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns the vectors by which the inputs are compared with the remembered corrections."""
        if self.reads_ids:
            return self.embed_steps(inputs)
        embedded = masked_sum(self.step_vectors(inputs[0], False), length_mask(*inputs))
        return make_query(self.features(inputs), embedded)

    def _graph_settings(self) -> Memory | None:
        return self.corrections

    def facts(self) -> dict[str, str]:
        return describe_corrections(self.corrections) | super().facts()

    def target_labels(self, target: Any, steps: int | None, line: int) -> list[Label]:
        return [as_label(target, line)]

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        return is_sequence(targets)

    @classmethod
    def read_rows(cls, x: Any, y: Any, sample_weight: Any = None) -> Iterator[Row]:
        match getattr(x, "element_spec", None):
            case (_, labels, *_) if labels.shape.rank:  # In batches.
                refuse_padded_numbers(x)
        return super().read_rows(x, y, sample_weight)

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        """Resets the calibration for a run, and then calibrates on its validation data, if any."""
        was_calibrated = self._is_calibrated()
        self._reset_calibration()
        by_label = (batching and batching.class_weight) or {}
        self._class_weights = np.array([by_label.get(name, 1) for name in self.labels], "float32")
        with renewing_corrections(self):
            yield
        if validation is not None:
            rows = self.rows_of_batches(self._held_out_rows, validation)
            # The class weights are divided out, so that probabilities match the data itself.
            weights = rows.weights / self._class_weights[rows.targets[:, 0]]
            self._calibrate(rows._replace(weights=weights))
        if was_calibrated and not self._is_calibrated():
            warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=4)

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        """Sets a first threshold for `other_label` before a run, and the prototypes after it."""
        if not self.reads_ids:
            with super()._feed_scope(feed):
                yield
            return
        is_tuned = isinstance(self.encoder, TokenEncoder) and not self._solves_only
        lacks_threshold = self.other_label is not None and self.scope_threshold.numpy() == _UNFITTED
        if (rows := self._solve_new_head(feed)) is not None:
            rows = rows._replace(values=ops.convert_to_numpy(self.as_vectors(rows.values)))
        if lacks_threshold:
            # Training has not yet pulled these vectors together, so each can stand for a new input.
            rows = rows or self._vectors_of(feed)
            familiarities = scope.familiarities_left_out(
                *self._in_scope(rows)[:2], len(self.labels)
            )
            self.scope_threshold.assign(scope.threshold(familiarities, self.keep))
        try:
            yield
        finally:  # A stopped run's model is saved too.
            vectors, ids, _ = self._in_scope(
                self._vectors_of(feed) if is_tuned or not rows else rows
            )
            # Earlier prototypes count too, as this run may have had few examples of a label.
            found = scope.prototypes(vectors, ids, len(self.labels))
            self.prototypes.assign(scope.normalized(self.prototypes.numpy() + found))

    def _vectors_of(self, feed: Feed) -> Rows:
        """Returns the vectors of the training examples, or of a sample of very many."""
        batches = itertools.islice(feed.repeat(), min(len(feed), _PROTOTYPE_BATCHES))
        return self.rows_of_batches(self.embed_steps, batches)

    def _in_scope(self, rows: Rows) -> Rows:
        """Returns the rows whose label is not `other_label`, with one id as each one's target."""
        ids = rows.targets[:, 0]
        kept = np.array([self.labels[index] != self.other_label for index in ids], bool)
        return Rows(rows.values[kept], ids[kept], rows.weights[kept])

    def _is_calibrated(self) -> bool:
        return bool(ops.convert_to_numpy(ops.any(self.scale != 1) | ops.any(self.shift != 0)))

    def _reset_calibration(self) -> None:
        self.scale.assign(1.0)
        self.shift.assign(np.zeros(len(self.labels)))

    def _on_weights_replaced(self) -> None:
        with renewing_corrections(self):  # The calibration is among the weights.
            pass

    def _held_out_rows(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns each input's logits and, if the model has an `other_label`, its familiarity."""
        if self.other_label is None:
            return self(inputs)
        return ops.concatenate([self(inputs), self.familiarity(inputs)[:, None]], axis=1)

    def _calibrate(self, held_out: Rows) -> None:
        """Calibrates on the result of `_held_out_rows`, if enough of it is in scope."""
        values, ids, weights = self._in_scope(held_out)
        if len(ids) < MIN_TO_CALIBRATE:
            return
        if self.other_label is not None:
            self.scope_threshold.assign(scope.threshold(values[:, -1], self.keep))
        self._fit_temperature(values[:, : len(self.labels)], ids, weights)

    def _fit_temperature(self, logits: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> None:
        scale, shift = fit_scale_and_shift(logits, ids, self._class_weights, weights)
        self.scale.assign(scale)
        self.shift.assign(shift)

    def calibrate(self, x: Iterable[Any], labels: Iterable[Label]) -> float:
        """Calibrates the probabilities on held-out data, and the threshold of any `other_label`.

        No predicted label changes, apart from that one.

        Args:
            x: At least 20 inputs that the model was not trained on.
            labels: The true label of each input.

        Returns:
            The fitted temperature.
        """
        rows, ids = self.rows_of_data(self._held_out_rows, x, labels, VALIDATION_TOLERANCE)
        held_out = Rows(rows, ids, np.ones(len(ids)))
        if (count := len(self._in_scope(held_out).targets)) < MIN_TO_CALIBRATE:
            raise ValueError(f"Calibration needs {MIN_TO_CALIBRATE} examples, not {count}.")
        self._calibrate(held_out)
        return 1 / float(self.scale.numpy())

    def fit_readout(self, x: Iterable[Any], labels: Iterable[Label], ridge: float = 1e-3) -> None:
        """Fits the last layer alone, by ridge regression. This is how a reservoir is trained.

        The layer's outputs are not log-probabilities until you call `calibrate`.

        Args:
            x: The training inputs.
            labels: The label of each input.
            ridge: The strength of the L2 penalty.
        """
        if self.reads_ids:
            raise ValueError("fit_readout is for a reservoir. Give an architecture, or call fit.")
        features, ids = self.rows_of_data(self.features, x, labels, TRAINING_TOLERANCE)
        self.head.set_weights(ridge_readout(features, np.eye(len(self.labels))[ids[:, 0]], ridge))
        self._class_weights = np.ones(len(self.labels), "float32")
        self._reset_calibration()

    def get_config(self) -> Config:
        config: Config = {"class_weights": self._class_weights.tolist()}
        if self.other_label is not None:
            config |= {"other_label": self.other_label, "keep": self.keep}
        corrections = keras.saving.serialize_keras_object(self.corrections)
        return {**super().get_config(), **config, "corrections": corrections}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        names = config.keys() - {"class_weights", "corrections"}
        model = super().from_config({name: config[name] for name in names})
        model.corrections = keras.saving.deserialize_keras_object(config["corrections"])
        model._class_weights = np.array(config["class_weights"], "float32")
        return model


def _folds(ids: np.ndarray) -> list[np.ndarray]:
    """Returns the mask of each fold. A label's examples are dealt to the folds in turn."""
    turns = np.argsort(np.argsort(ids, kind="stable"))
    return [turns % _FOLDS == fold for fold in range(_FOLDS)]
