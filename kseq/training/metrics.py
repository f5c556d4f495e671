"""Give each of Keras's classification metrics the targets and predictions that it expects."""

from typing import Any

import keras
from keras import metrics, ops

from kseq._keras_internals import copy_metric_direction, metric_takes_logits
from kseq.layers.types import Config, Tensor

_ON_ONE_CLASS = (
    metrics.AUC,
    metrics.BinaryAccuracy,
    metrics.BinaryCrossentropy,
    metrics.BinaryIoU,
    metrics.FalseNegatives,
    metrics.FalsePositives,
    metrics.Precision,
    metrics.PrecisionAtRecall,
    metrics.Recall,
    metrics.RecallAtPrecision,
    metrics.SensitivityAtSpecificity,
    metrics.SpecificityAtSensitivity,
    metrics.TrueNegatives,
    metrics.TruePositives,
)
_ON_ONE_HOT = (
    *_ON_ONE_CLASS,
    metrics.CategoricalAccuracy,
    metrics.CategoricalCrossentropy,
    metrics.FBetaScore,
    metrics.KLDivergence,
    metrics.OneHotIoU,
    metrics.OneHotMeanIoU,
    metrics.TopKCategoricalAccuracy,
)
_ON_IDS = (metrics.Accuracy, metrics.IoU, metrics.SparseCategoricalCrossentropy)
_BY_SHAPE = ("accuracy", "acc")  # Keras chooses the metric itself, and rightly.


def adapted(metric: Any) -> Any:
    """Returns a metric or its name as it is, or wrapped if it cannot take ids and logits."""
    found = metrics.get(metric) if isinstance(metric, str) and metric not in _BY_SHAPE else metric
    if not isinstance(found, _ON_ONE_HOT + _ON_IDS):
        return metric
    return FromLogits(found, name=metric if isinstance(metric, str) else found.name)


@keras.saving.register_keras_serializable("kseq")
class FromLogits(keras.metrics.Metric):
    """Runs one of Keras's metrics on class ids `(rows,)` and logits `(rows, classes)`.

    With two classes, a binary metric such as `AUC`, `Precision` or `F1Score` scores the second.
    """

    def __init__(
        self, metric: keras.metrics.Metric, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name or metric.name, **kwargs)
        self.metric = metric
        copy_metric_direction(metric, self)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Any = None) -> None:
        metric, classes = self.metric, y_pred.shape[-1]
        ids, logits = ops.cast(ops.reshape(y_true, (-1,)), "int32"), ops.cast(y_pred, "float32")
        config = metric.get_config()
        wants_logits = metric_takes_logits(metric)
        scores = logits if wants_logits else ops.softmax(logits)
        by_class = config.get("multi_label") or config.get("top_k")
        by_class = by_class or config.get("class_id") is not None
        if isinstance(metric, _ON_ONE_CLASS) and classes == 2 and not by_class:
            second = logits[:, 1] - logits[:, 0] if wants_logits else scores[:, 1]
            metric.update_state(ids, second, sample_weight)
        elif isinstance(metric, _ON_ONE_HOT):
            if isinstance(metric, _ON_ONE_CLASS) and sample_weight is not None:
                sample_weight = ops.reshape(sample_weight, (-1, 1))
            metric.update_state(ops.one_hot(ids, classes, dtype="float32"), scores, sample_weight)
        else:
            wants_ids = isinstance(metric, metrics.Accuracy) or config.get("sparse_y_pred")
            metric.update_state(ids, ops.argmax(logits, -1) if wants_ids else scores, sample_weight)

    def result(self) -> Tensor:
        result = self.metric.result()
        is_binary = isinstance(self.metric, metrics.FBetaScore) and tuple(result.shape) == (2,)
        return result[1] if is_binary else result

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> Config:
        return {**super().get_config(), "metric": keras.saving.serialize_keras_object(self.metric)}

    @classmethod
    def from_config(cls, config: Config) -> "FromLogits":
        return cls(**{**config, "metric": keras.saving.deserialize_keras_object(config["metric"])})
