"""The Keras model. kseq imports this module when it loads a `.keras` file."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, Self

import keras
import numpy as np
from keras import ops

import kseq

from .data import ReviewReader

Tensor = Any
Example = tuple[list[int], float]

MIN_STARS, MAX_STARS = 1, 5
NO_STARS = 0  # The target of a row that only fills a batch.


@keras.saving.register_keras_serializable("rating")
class Rater(kseq.models.TaskModel):
    """Predicts a review's stars from the mean of its encoded tokens.

    Args:
        encoder: Any kseq encoder that keeps the number of steps.
        reader: Turns reviews into token ids.
        units: The width of the token embedding.
        **kwargs: Arguments of `keras.Model`, such as `name`.
    """

    task = "rating"
    saved_parts = ("encoder", "units")

    def __init__(
        self, encoder: kseq.networks.Encoder, reader: ReviewReader, units: int = 32, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.encoder, self.reader, self.units = encoder, reader, units
        self.embedding = kseq.layers.TokenEmbedding(
            reader.tokenizer.vocabulary_size, units, dtype=self.dtype_policy
        )
        middle = keras.initializers.Constant((MIN_STARS + MAX_STARS) / 2)
        self.head = keras.layers.Dense(1, bias_initializer=middle, dtype="float32")

    def build(self, input_shape: Any) -> None:
        # kseq builds a model before it has seen data, so `input_shape` may be None.
        self.call(ops.ones((1, 1), "int32"))

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        """Maps ids `(batch, time)` to stars `(batch, 1, 1)`: one target a row, of one value."""
        mask = ops.not_equal(tokens, self.reader.tokenizer.special_ids.pad)
        memory = self.encoder(self.embedding(tokens), mask=mask, training=training)
        is_real = ops.cast(mask, "float32")[..., None]
        total = ops.sum(ops.cast(memory, "float32") * is_real, axis=1, keepdims=True)
        return self.head(total / ops.maximum(ops.sum(is_real, axis=1, keepdims=True), 1))

    def predict(self, reviews: Iterable[str], batch_size: int = 32) -> list[float]:
        """Returns the number of stars for each review."""
        tokens, stars = self.reader.encode_all(reviews), []
        # On several JAX devices, Keras's own `predict` refuses a batch that they cannot share.
        for start in range(0, len(tokens), batch_size):
            outputs = self(tokens[start : start + batch_size])
            stars += ops.convert_to_numpy(outputs).ravel().tolist()
        return stars

    def encode_example(self, x: str, y: float) -> Example:
        if not (isinstance(y, Real) and MIN_STARS <= y <= MAX_STARS):
            raise ValueError(f"Stars are a number from {MIN_STARS} to {MAX_STARS}, not {y!r}.")
        return self.reader.encode(x), float(y)

    def collate(
        self, examples: Sequence[Example], shape: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        encoded, stars = zip(*examples, strict=True)
        tokens = self.reader.pad(encoded, shape or (len(encoded), max(map(len, encoded))))
        targets = np.full((len(tokens), 1), NO_STARS, "float32")
        targets[: len(stars), 0] = stars
        return tokens, targets

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, NO_STARS), "float32")

    def default_objective(self, loss: Any) -> kseq.objectives.Objective:
        return kseq.objectives.TokenLoss(loss or "mean_squared_error")

    def default_schedule(self) -> kseq.training.Schedule:
        return kseq.training.Schedule(peak=0.01, warmup_steps=30)

    def facts(self) -> dict[str, str]:
        return self.reader.facts()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "reader": self.reader.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return super().from_config({**config, "reader": ReviewReader.from_config(config["reader"])})
