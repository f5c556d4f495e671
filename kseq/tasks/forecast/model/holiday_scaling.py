"""The layer that holds a forecaster's holiday factors."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Shape, Tensor
from kseq.tasks.forecast.data.timing.holidays import Holidays


class HolidayScaling(keras.layers.Layer):
    """A layer that looks up the factor by which a holiday scales each step.

    `fit` estimates the factors in closed form, so they are weights but are not trained.

    Args:
        holidays: The holidays, with their names.
        period: The number of days in a step, or 1 for a shorter step.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.
    """

    def __init__(self, holidays: Holidays, period: int, **kwargs: Any) -> None:
        super().__init__(**kwargs, autocast=False)
        self._size = holidays.num_kinds
        self._first, self._last = min(holidays.days) - 3 * period, max(holidays.days) + 2 * period
        days = np.arange(self._first, self._last + 1)
        self._kinds = holidays.kinds_at(days, period).astype("int16")

    def build(self, input_shape: Shape | None = None) -> None:
        settings = {"shape": (self._size,), "trainable": False, "autocast": False}
        self.factors = self.add_weight(name="factors", initializer="ones", **settings)
        self.counts = self.add_weight(name="counts", initializer="zeros", **settings)

    def call(self, day: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each step's factor, and 1 where it holds a holiday or is next to such a step."""
        index = ops.clip(day, self._first, self._last) - self._first
        kinds = ops.cast(ops.take(self._kinds, index), "int32")
        return ops.take(self.factors, kinds), ops.minimum(ops.cast(kinds, "float32"), 1.0)

    def update(self, factors: np.ndarray, counts: np.ndarray) -> None:
        """Takes new estimates, but keeps each factor that rests on more holidays than its new one.

        So training further on a few recent weeks does not forget the rest of the year.
        """
        old_factors, old_counts = map(ops.convert_to_numpy, (self.factors, self.counts))
        unseen = (old_counts == 0) & (counts == 0) & (old_counts[1:].sum() > counts[1:].sum())
        kept = (old_counts > counts) | unseen
        self.factors.assign(np.where(kept, old_factors, factors).astype("float32"))
        self.counts.assign(np.maximum(old_counts, counts).astype("float32"))
