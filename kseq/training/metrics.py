"""A wrapper that gives Keras's classification metrics their inputs in the form they expect."""

from typing import Any

import keras
from keras import metrics, ops

from kseq._keras_internals import copy_metric_direction, metric_takes_logits
from kseq.layers.types import Config, Tensor

_BINARY_METRICS = (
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
_ONE_HOT_METRICS = (
    *_BINARY_METRICS,
    metrics.CategoricalAccuracy,
    metrics.CategoricalCrossentropy,
    metrics.FBetaScore,
    metrics.KLDivergence,
    metrics.OneHotIoU,
    metrics.OneHotMeanIoU,
    metrics.TopKCategoricalAccuracy,
)
_SPARSE_METRICS = (metrics.Accuracy, metrics.IoU, metrics.SparseCategoricalCrossentropy)
_AUTO_NAMES = ("accuracy", "acc")  # Keras chooses the right metric from the shapes.


def adapt_metric(metric: Any) -> Any:
    """Wraps a metric, or its name, in `FromLogits` if it cannot take class ids and logits."""
    is_name = isinstance(metric, str)
    resolved = metrics.get(metric) if is_name and metric not in _AUTO_NAMES else metric
    if not isinstance(resolved, _ONE_HOT_METRICS + _SPARSE_METRICS):
        return metric
    return FromLogits(resolved, name=metric if is_name else resolved.name)


@keras.saving.register_keras_serializable("kseq")
class FromLogits(keras.metrics.Metric):
    """A metric that runs one of Keras's on class ids `(rows,)` and logits `(rows, classes)`.

    With two classes, a binary metric such as `AUC`, `Precision` or `F1Score` scores the second.
    """

    def __init__(
        self, metric: keras.metrics.Metric, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name or metric.name, **kwargs)
        self.metric = metric
        copy_metric_direction(metric, self)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        metric, classes = self.metric, y_pred.shape[-1]
        ids, logits = ops.cast(ops.reshape(y_true, (-1,)), "int32"), ops.cast(y_pred, "float32")
        config = metric.get_config()
        takes_logits = metric_takes_logits(metric)
        if classes == 1:  # One logit is that of the second of two classes, against 0 for the first.
            logits, classes = ops.pad(logits, ((0, 0), (1, 0))), 2
        scores = logits if takes_logits else ops.softmax(logits)
        by_class = config.get("multi_label") or config.get("top_k")
        by_class = by_class or config.get("class_id") is not None
        if isinstance(metric, _BINARY_METRICS) and classes == 2 and not by_class:
            positive = logits[:, 1] - logits[:, 0] if takes_logits else scores[:, 1]
            metric.update_state(ids, positive, sample_weight)
        elif isinstance(metric, _ONE_HOT_METRICS):
            if isinstance(metric, _BINARY_METRICS) and sample_weight is not None:
                sample_weight = ops.reshape(sample_weight, (-1, 1))
            metric.update_state(ops.one_hot(ids, classes, dtype="float32"), scores, sample_weight)
        else:
            takes_ids = isinstance(metric, metrics.Accuracy) or config.get("sparse_y_pred")
            metric.update_state(ids, ops.argmax(logits, -1) if takes_ids else scores, sample_weight)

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
