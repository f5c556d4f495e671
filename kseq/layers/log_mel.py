"""A log-mel spectrogram layer, so that a model and its exported file take raw waveforms."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class LogMel(keras.layers.Layer):
    """Computes the `log10` of the power of waveforms in mel bands.

    A call takes shape `(batch, samples)`, and returns shape `(batch, time, mels)`. Frames are 25 ms
    long and 10 ms apart, under a periodic Hann window. Nothing is padded, so a frame depends only
    on its own samples. The bands are Slaney's (1998), as in librosa and Whisper. The layer computes
    in float32 under any dtype policy.

    Args:
        sample_rate: The sample rate in Hz. It is a multiple of 200, and at least 1000.
        mels: The number of bands, which span 0 Hz to half the sample rate.
        fft_length: The FFT's length. By default it is the smallest power of two that holds a frame.
        floor: The minimum power. Lower values are raised to it before the logarithm.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(LogMel(16000, mels=40)(ops.zeros((2, 16000))).shape)
    (2, 98, 40)
    """

    def __init__(
        self,
        sample_rate: int = 16000,
        mels: int = 80,
        fft_length: int | None = None,
        floor: float = 1e-10,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if sample_rate < 1000 or sample_rate % 200:
            raise ValueError(f"sample_rate is a multiple of 200 from 1000 up, not {sample_rate}.")
        self.sample_rate, self.mels, self.floor = sample_rate, mels, floor
        self.window_length, self.hop_length = sample_rate // 40, sample_rate // 100
        self.fft_length = fft_length or 1 << (self.window_length - 1).bit_length()
        if self.fft_length < self.window_length:
            raise ValueError(f"fft_length must hold a frame of {self.window_length} samples.")
        self._window = np.hanning(self.window_length + 1)[:-1].astype("float32")
        self.filters = mel_filters(sample_rate, self.fft_length, mels)
        # LiteRT has an FFT only for powers of two. Other lengths use a matrix product.
        self.basis = None if self.fft_length.bit_count() == 1 else self._fourier_basis()
        self.built = True

    def _fourier_basis(self) -> np.ndarray:
        """Returns the windowed DFT matrix: the cosine columns, then the sine columns."""
        cycles = np.outer(range(self.window_length), np.fft.rfftfreq(self.fft_length))
        waves = np.concatenate([np.cos(2 * np.pi * cycles), np.sin(2 * np.pi * cycles)], axis=1)
        return np.asarray(self._window[:, None] * waves, "float32")

    def call(self, waveforms: Tensor) -> Tensor:
        frames = self._split_frames(ops.cast(waveforms, "float32"))
        if self.basis is None:
            padding = ((0, 0), (0, 0), (0, self.fft_length - self.window_length))
            real, imaginary = ops.rfft(ops.pad(frames * self._window, padding))
        else:
            real, imaginary = ops.split(ops.matmul(frames, self.basis), 2, axis=-1)
        power = ops.matmul(ops.square(real) + ops.square(imaginary), self.filters)
        return ops.log(ops.maximum(power, self.floor)) / math.log(10)

    def _split_frames(self, waveforms: Tensor) -> Tensor:
        """Splits waveforms into overlapping frames, shape `(batch, time, window_length)`.

        A frame is two and a half hops long, so three shifted slices of the hops give all frames.
        """
        (batch, samples), hop = ops.shape(waveforms), self.hop_length
        count = (samples - self.window_length) // hop + 1
        padded = ops.pad(waveforms, ((0, 0), (0, hop)))[:, : (count + 2) * hop]
        hops = ops.reshape(padded, (batch, -1, hop))
        half_hops = hops[:, 2:, : self.window_length - 2 * hop]
        return ops.concatenate([hops[:, :-2], hops[:, 1:-1], half_hops], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, samples = input_shape
        return batch, samples and (samples - self.window_length) // self.hop_length + 1, self.mels

    def get_config(self) -> Config:
        names = ("sample_rate", "mels", "fft_length", "floor")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def mel_filters(sample_rate: int, fft_length: int, mels: int) -> np.ndarray:
    """Returns triangular mel filters of equal area, shape `(fft_length // 2 + 1, mels)`."""
    # The scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
    step, nyquist = math.log(6.4) / 27, sample_rate / 2
    top = 15 + math.log(nyquist / 1000) / step if nyquist > 1000 else nyquist * 3 / 200
    points = np.linspace(0, top, mels + 2)
    edges = np.where(points < 15, points * 200 / 3, 1000 * np.exp(step * (points - 15)))
    lower, peak, upper = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(fft_length, 1 / sample_rate)[:, None]
    triangles = np.minimum((hertz - lower) / (peak - lower), (upper - hertz) / (upper - peak))
    return np.asarray(np.maximum(triangles, 0) * 2 / (upper - lower), "float32")
