"""The `Regressor` model, which gives an input a number."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.datasets import is_sequence
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays
from kseq.layers.types import Config, Tensor
from kseq.networks.readout import ridge_readout
from kseq.objectives import Objective, TokenLoss
from kseq.objectives.base import token_mean
from kseq.tasks.labels.data.amounts import as_amount
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.predictor import NumberPredictor
from kseq.tasks.labels.data.readers import Reader
from kseq.tasks.labels.model.adapting import AdaptingModel
from kseq.tasks.labels.model.labeller import Example

_RIDGE = 1.0


@keras.saving.register_keras_serializable("kseq")
class Regressor(NumberPredictor, AdaptingModel):
    """A model that gives a number to a text, a pair of texts, or a sequence of numbers.

    The network predicts in units of `scale`, so the targets may be of any size. A call, the
    metrics and a loss of your own are in the targets' units.

    Args:
        encoder: As for `Classifier`.
        reader: As for `Classifier`.
        mean: The mean of the targets.
        scale: Their standard deviation.
        **kwargs: `units`, `dropout`, `pooling` and `max_source_length`, as for `Classifier`, and
            the arguments of `keras.Model`.

    >>> texts, stars = ["a fine film", "a dull film"], [5, 1]
    >>> model = Regressor.for_data(texts, stars, dropout=0.0)
    >>> history = model.fit(texts, stars, steps=100, verbose=0)
    >>> fine, dull = model.predict(texts)
    >>> fine > 3 > dull
    True
    """

    has_classes = False
    names_are_examples = False
    n_gram_rate = 0.008  # A squared error curves more steeply than a cross-entropy.

    def __init__(
        self, encoder: Any, reader: Reader, *, mean: float = 0.0, scale: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(encoder, reader, ["value"], **kwargs)
        if not scale > 0:
            raise ValueError(f"scale must be above 0, not {scale}.")
        self.mean, self.scale = mean, scale
        # Three digits of the spread are written, and no more digits than float32 has.
        self.decimals = 2 - math.floor(math.log10(max(scale, abs(mean) / 1000)))

    @staticmethod
    def checked_labels(labels: Iterable[Label]) -> list[Label]:
        return list(labels)

    @classmethod
    def learn_outputs(cls, targets: Sequence[Any], keep_case: bool | None) -> dict[str, Any]:
        numbers = [as_amount(target, line) for line, target in enumerate(targets, 1)]
        if len(set(numbers)) < 2:
            raise ValueError("A regressor needs at least two different targets to learn from.")
        return {"mean": float(np.mean(numbers)), "scale": float(np.std(numbers))}

    def solve_head(
        self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return ridge_readout(features, (targets - self.mean) / self.scale, _RIDGE, weights)

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        return super().call(inputs, training) * self.scale + self.mean

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"value": self(inputs)[:, 0]}

    def target_classes(self, target: Any, line: int) -> list[Any]:
        return [line]  # Even equal numbers are no class to keep on both sides of a split.

    def known_classes(self) -> Sequence[Any]:
        return ()

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        return is_sequence(targets)

    def encode_target(self, row: Row, steps: int, skipped: Skipped) -> list[float]:
        return [as_amount(row.y, row.line)]

    def collate(self, examples: Sequence[Example], shape: BatchShape = None) -> Arrays:
        inputs, numbers = zip(*examples, strict=True)
        steps, lengths = self.reader.padded(inputs, shape)
        targets = np.full((len(steps), 1), np.nan, "float32")
        targets[: len(numbers)] = numbers
        return (steps, lengths), targets

    def target_weights(self, targets: Tensor) -> Tensor:
        return 1 - ops.cast(ops.isnan(targets), "float32")

    def reshape_as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.where(ops.isnan(targets), 0.0, targets), outputs[:, None]

    def default_objective(self, loss: Any) -> Objective:
        return ScaledSquaredError() if loss is None else TokenLoss(loss)

    def get_config(self) -> Config:
        config = {**super().get_config(), "mean": self.mean, "scale": self.scale}
        del config["labels"]
        return config


@keras.saving.register_keras_serializable("kseq")
class ScaledSquaredError(Objective):
    """The mean squared error in units of a regressor's `scale`. Always giving the mean scores 1."""

    def compute(
        self, model: Regressor, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        return token_mean(ops.square((logits[..., 0] - targets) / model.scale), weights)
