"""SpecAugment, which masks random parts of a spectrogram in training."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class SpecAugment(keras.layers.Layer):
    """Sets random spans of time and of frequency to zero in a spectrogram.

    See Park et al. (2019), "SpecAugment". Inputs and outputs have shape `(batch, time, mels)`. Here
    a mask may start at any position, so the number of masks grows with a clip's length. Outside
    training the layer changes nothing.

    Args:
        time_share: The approximate fraction of frames to mask.
        time_width: The maximum width of a time mask, in frames.
        frequency_share: The approximate fraction of bands to mask.
        frequency_width: The maximum width of a frequency mask, in bands.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        times = self._keep_mask(batch, time, self.time_share, self.time_width)
        bands = self._keep_mask(batch, mels, self.frequency_share, self.frequency_width)
        return inputs * ops.cast(times[:, :, None] & bands[:, None], inputs.dtype)

    def _keep_mask(self, batch: Tensor, length: Tensor, share: float, max_width: int) -> Tensor:
        """Returns a random mask, shape `(batch, length)`, that is false in the spans to hide."""
        draws = keras.random.uniform(
            (2, batch, length + max_width - 1), seed=self.seed_generator, dtype="float32"
        )
        widths = ops.where(draws[0] < share / ((max_width + 1) / 2), draws[1] * max_width, 0.0)
        # A position is masked if a mask that starts n positions earlier is wider than n.
        recent = ops.extract_sequences(widths, max_width, 1)
        return ops.all(recent <= np.arange(max_width, dtype="float32")[::-1], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        names = ("time_share", "time_width", "frequency_share", "frequency_width")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
