"""Calendar and holiday features, computed with integer arithmetic that runs on a phone."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Tensor

_BITS = 30  # The number of days that each int32 of the holiday table stores.


@keras.saving.register_keras_serializable("kseq")
class Calendar(keras.layers.Layer):
    """Encodes dates and times as feature vectors.

    A call takes days since 1970 and seconds since midnight, each of shape `(...)`, and returns
    shape `(..., features)`.

    Args:
        features: Any of "time_of_day" and "month", which become sines and cosines, and "weekday",
            which becomes a one-hot vector that starts at Monday.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> friday = ops.array([1])
    >>> ops.convert_to_numpy(Calendar(["weekday"])(friday, ops.array([0]))).tolist()
    [[0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0]]
    """

    def __init__(self, features: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.features = tuple(features)
        self.built = True

    def call(self, day: Tensor, second: Tensor) -> Tensor:
        """Returns the features of each `day` since 1970 and `second` since midnight."""
        encoders = {
            "time_of_day": lambda: _fourier_features(second, 86_400, harmonics=4),
            "weekday": lambda: ops.take(np.eye(7, dtype="float32"), (day + 3) % 7, axis=0),
            "month": lambda: _fourier_features(month_of(day), 12, harmonics=2),
        }
        return ops.concatenate([encoders[name]() for name in self.features], axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "features": self.features}


@keras.saving.register_keras_serializable("kseq")
class HolidayCounts(keras.layers.Layer):
    """Counts the holidays in the previous, the current and the next period of each day.

    A call takes days since 1970, shape `(...)`, and returns shape `(..., 3)`.

    Args:
        days: The holidays, as days since 1970. Outside their range there are no holidays.
        period: The number of days in a period. The current period starts on the input day.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> ops.convert_to_numpy(HolidayCounts([359])(ops.array([358, 359]))).tolist()
    [[0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """

    def __init__(self, days: Sequence[int], period: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.days, self.period = np.array(days, int), period
        # One bit for each day. The first and last bits are 0, and cover all days out of range.
        self._first, self._last = min(days, default=0) - 1, max(days, default=0) + 1
        self._table = np.zeros((self._last - self._first) // _BITS + 1, "int32")
        words, bits = np.divmod(self.days - self._first, _BITS)
        np.bitwise_or.at(self._table, words, (1 << bits).astype("int32"))
        self.built = True

    def call(self, day: Tensor) -> Tensor:
        """Returns the holiday counts of the previous, current and next period, shape `(..., 3)`."""
        offsets = np.arange(-self.period, 2 * self.period, dtype="int32").reshape(3, self.period)
        index = ops.clip(day[..., None, None] + offsets, self._first, self._last) - self._first
        powers = 1 << np.arange(_BITS, dtype="int32")
        bit = ops.take(self._table, index // _BITS) // ops.take(powers, index % _BITS) % 2
        return ops.sum(ops.cast(bit, "float32"), axis=-1)

    def get_config(self) -> Config:
        return {**super().get_config(), "days": self.days.tolist(), "period": self.period}


def month_of(day: Tensor) -> Tensor:
    """Returns the month of each day since 1970, from 0 for January.

    The arithmetic starts each year in March, so that a leap day comes last.
    """
    day_of_era = (day + 719_468) % 146_097  # A 400-year era began on 1 March 0000.
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    return ((5 * day_of_year + 2) // 153 + 2) % 12


def _fourier_features(time: Tensor, period: int, harmonics: int) -> Tensor:
    """Returns the sine and cosine of each harmonic of `period`, shape `(..., 2 * harmonics)`."""
    frequencies = np.repeat(np.arange(1, harmonics + 1), 2) * 2 * math.pi / period
    phases = np.tile([0, math.pi / 2], harmonics)
    angles = ops.cast(time[..., None], "float32") * frequencies.astype("float32")
    return ops.sin(angles + phases.astype("float32"))
