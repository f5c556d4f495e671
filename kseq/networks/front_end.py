"""The speech front end, which turns a waveform into the vectors that an encoder reads."""

from typing import Any

import keras
from keras import ops

from kseq.layers import LogMel, SpecAugment
from kseq.layers.types import Config, Shape, Tensor

_MELS, _STRIDE = 40, 4


@keras.saving.register_keras_serializable("kseq")
class SpeechFrontEnd(keras.layers.Layer):
    """A log-mel spectrogram and two strided convolutions, which give a vector for every 40 ms.

    A call takes shape `(batch, context + frames * frame_samples)`, and returns shape
    `(batch, frames, units)`. It uses no statistic of the whole clip, so it also works on a stream.

    Args:
        sample_rate: The sample rate of the waveforms, in Hz.
        units: The width of each output vector.
        filters: The number of filters in each convolution.
        spec_augment: The layer that masks the spectrogram in training. By default it is
            `SpecAugment()`.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Attributes:
        frame_samples: The number of samples from one vector to the next.
        context: The number of earlier samples that a vector also reads.

    >>> front_end = SpeechFrontEnd(8000, units=16)
    >>> tuple(front_end(ops.zeros((2, front_end.context + 8000))).shape)
    (2, 25, 16)
    """

    def __init__(
        self,
        sample_rate: int,
        units: int,
        filters: int = 32,
        spec_augment: SpecAugment | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.sample_rate, self.units, self.filters = sample_rate, units, filters
        dtype = self.dtype_policy
        self.log_mel = LogMel(sample_rate, _MELS, floor=1e-8, dtype=dtype)
        self.spec_augment = spec_augment or SpecAugment(dtype=dtype)
        self.convolutions = [
            keras.layers.Conv2D(filters, 3, 2, activation="relu", dtype=dtype) for _ in range(2)
        ]
        self.projection = keras.layers.Dense(units, dtype=dtype)
        self.frame_samples = _STRIDE * self.log_mel.hop_length
        self.context = 2 * self.log_mel.hop_length + self.log_mel.window_length

    def build(self, input_shape: Shape | None = None) -> None:
        shape = (None, None, _MELS, 1)
        for convolution in self.convolutions:
            convolution.build(shape)
            shape = convolution.compute_output_shape(shape)
        self._width = shape[2] * shape[3]
        self.projection.build((None, None, self._width))

    def call(self, waveforms: Tensor, training: bool = False) -> Tensor:
        """Returns one vector for each frame of `waveforms`, after the first `context` samples."""
        levels = (self.log_mel(waveforms) + 4) / 2  # Puts speech roughly between -1 and 1.
        hidden = self.spec_augment(levels, training=training)[..., None]
        for convolution in self.convolutions:
            hidden = convolution(hidden)
        return self.projection(ops.reshape(hidden, (ops.shape(hidden)[0], -1, self._width)))

    def encode_clips(self, audio: Tensor, extra: int, training: bool = False) -> Tensor:
        """Returns the vectors of whole clips `(batch, samples)`, then `extra` of silence."""
        after = (extra + 1) * self.frame_samples - 1
        return self(ops.pad(audio, ((0, 0), (self.context, after))), training=training)

    def count_frames(self, lengths: Tensor) -> Tensor:
        """Returns the number of frames that cover a clip of each length, given in samples."""
        return (lengths + self.frame_samples - 1) // self.frame_samples

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], None, self.units

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "sample_rate": self.sample_rate,
            "units": self.units,
            "filters": self.filters,
            "spec_augment": keras.saving.serialize_keras_object(self.spec_augment),
        }

    @classmethod
    def from_config(cls, config: Config) -> "SpeechFrontEnd":
        spec_augment = keras.saving.deserialize_keras_object(config["spec_augment"])
        return cls(**{**config, "spec_augment": spec_augment})
