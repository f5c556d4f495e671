"""Hide parts of a spectrogram in training."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class SpecAugment(keras.layers.Layer):
    """Sets random stretches of time and of frequency to zero in `(batch, time, mels)`.

    Park et al. (2019), "SpecAugment". Here a mask may start at any place, so that their number
    follows a clip's length. Outside training it changes nothing.

    Args:
        time_share, frequency_share: About how much of each axis is hidden.
        time_width, frequency_width: The widest mask, in frames and in bands.

    >>> float(ops.min(SpecAugment()(ops.ones((4, 100, 40)), training=True)))
    0.0
    """

    def __init__(
        self,
        time_share: float = 0.12,
        time_width: int = 8,
        frequency_share: float = 0.25,
        frequency_width: int = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(time_width, frequency_width) < 1 or not (
            0 <= time_share < 1 and 0 <= frequency_share < 1
        ):
            raise ValueError("SpecAugment's shares are 0 to below 1, and its widths at least 1.")
        self.time_share, self.time_width = time_share, time_width
        self.frequency_share, self.frequency_width = frequency_share, frequency_width
        self.seed_generator = keras.random.SeedGenerator()
        self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        batch, time, mels = ops.shape(inputs)
        times = self._kept(batch, time, self.time_share, self.time_width)
        bands = self._kept(batch, mels, self.frequency_share, self.frequency_width)
        return inputs * ops.cast(times[:, :, None] & bands[:, None], inputs.dtype)

    def _kept(self, batch: Tensor, length: Tensor, share: float, widest: int) -> Tensor:
        draws = keras.random.uniform(
            (2, batch, length + widest - 1), seed=self.seed_generator, dtype="float32"
        )
        widths = ops.where(draws[0] < share / ((widest + 1) / 2), draws[1] * widest, 0.0)
        # A place is hidden if a mask that started some way back is wider than that way.
        recent = ops.extract_sequences(widths, widest, 1)
        return ops.all(recent <= np.arange(widest, dtype="float32")[::-1], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        names = ("time_share", "time_width", "frequency_share", "frequency_width")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
