"""Dates as features, by integer arithmetic that a phone can do."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Tensor

_BITS = 30  # Days in each int32 of the holiday table.


@keras.saving.register_keras_serializable("kseq")
class Calendar(keras.layers.Layer):
    """Turns days since 1970 and seconds since midnight, each `(...)`, into `(..., features)`.

    Args:
        features: Any of "time_of_day" and "month", as waves, and "weekday", one-hot from Monday.

    >>> friday = ops.array([1])
    >>> ops.convert_to_numpy(Calendar(["weekday"])(friday, ops.array([0]))).tolist()
    [[0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0]]
    """

    def __init__(self, features: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = tuple(features)
        self.built = True

    def call(self, day: Tensor, second: Tensor) -> Tensor:
        makers = {
            "time_of_day": lambda: _waves(second, 86_400, harmonics=4),
            "weekday": lambda: ops.take(np.eye(7, dtype="float32"), (day + 3) % 7, axis=0),
            "month": lambda: _waves(month_of(day), 12, harmonics=2),
        }
        return ops.concatenate([makers[name]() for name in self.features], axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "features": self.features}


@keras.saving.register_keras_serializable("kseq")
class HolidayCounts(keras.layers.Layer):
    """For each day `(...)`, the holidays in the period before, its own, and the next: `(..., 3)`.

    Args:
        days: The holidays, as days since 1970. Outside their range there are none.
        period: The days in a period, which starts on the day given.

    >>> ops.convert_to_numpy(HolidayCounts([359])(ops.array([358, 359]))).tolist()
    [[0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(self, days: Sequence[int], period: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.days, self.period = np.array(days, int), period
        # A bit for each day, between two days that stand for all those before and after.
        self._first, self._last = min(days, default=0) - 1, max(days, default=0) + 1
        self._table = np.zeros((self._last - self._first) // _BITS + 1, "int32")
        words, bits = np.divmod(self.days - self._first, _BITS)
        np.bitwise_or.at(self._table, words, (1 << bits).astype("int32"))
        self.built = True

    def call(self, day: Tensor) -> Tensor:
        around = np.arange(-self.period, 2 * self.period, dtype="int32").reshape(3, self.period)
        place = ops.clip(day[..., None, None] + around, self._first, self._last) - self._first
        powers = 1 << np.arange(_BITS, dtype="int32")
        bit = ops.take(self._table, place // _BITS) // ops.take(powers, place % _BITS) % 2
        return ops.sum(ops.cast(bit, "float32"), axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "days": self.days.tolist(), "period": self.period}


def month_of(day: Tensor) -> Tensor:
    """From 0 for January. Years are taken to start in March, so that a leap day comes last."""
    of_era = (day + 719_468) % 146_097  # An era is 400 years, and one began on 1 March 0000.
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    return ((5 * of_year + 2) // 153 + 2) % 12


def _waves(place: Tensor, period: int, harmonics: int) -> Tensor:
    speeds = np.repeat(np.arange(1, harmonics + 1), 2) * 2 * math.pi / period
    phases = np.tile([0, math.pi / 2], harmonics)
    angles = ops.cast(place[..., None], "float32") * speeds.astype("float32")
    return ops.sin(angles + phases.astype("float32"))
