"""The spectrogram, as a layer, so that a model and its file take the waveform itself."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class LogMel(keras.layers.Layer):
    """Waveforms `(batch, samples)` to `log10` of their power in mel bands, `(batch, time, mels)`.

    Frames are 25 ms long and 10 ms apart, under a periodic Hann window. Nothing is padded: a
    frame depends on its own samples alone. The bands are Slaney's (1998), as in librosa and
    Whisper. It computes in float32 under any policy.

    Args:
        sample_rate: In Hz, a multiple of 200.
        mels: Bands, from 0 Hz to half the rate.
        fft_length: By default the power of two that holds a frame.
        floor: The least power.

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
        # LiteRT has an FFT for powers of two alone. Any other length is a matrix product.
        self.basis = None if self.fft_length.bit_count() == 1 else self._fourier_basis()
        self.built = True

    def _fourier_basis(self) -> np.ndarray:
        turns = np.outer(range(self.window_length), np.fft.rfftfreq(self.fft_length))
        waves = np.concatenate([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=1)
        return np.asarray(self._window[:, None] * waves, "float32")

    def call(self, waveforms: Tensor) -> Tensor:
        frames = self._frames(ops.cast(waveforms, "float32"))
        if self.basis is None:
            filler = ((0, 0), (0, 0), (0, self.fft_length - self.window_length))
            real, imaginary = ops.rfft(ops.pad(frames * self._window, filler))
        else:
            real, imaginary = ops.split(ops.matmul(frames, self.basis), 2, axis=-1)
        power = ops.matmul(ops.square(real) + ops.square(imaginary), self.filters)
        return ops.log(ops.maximum(power, self.floor)) / math.log(10)

    def _frames(self, waveforms: Tensor) -> Tensor:
        """A frame is two and a half hops, so three shifted views hold all of them."""
        (batch, samples), hop = ops.shape(waveforms), self.hop_length
        count = (samples - self.window_length) // hop + 1
        whole = ops.pad(waveforms, ((0, 0), (0, hop)))[:, : (count + 2) * hop]
        hops = ops.reshape(whole, (batch, -1, hop))
        last = hops[:, 2:, : self.window_length - 2 * hop]
        return ops.concatenate([hops[:, :-2], hops[:, 1:-1], last], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, samples = input_shape
        return batch, samples and (samples - self.window_length) // self.hop_length + 1, self.mels

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "sample_rate": self.sample_rate,
            "mels": self.mels,
            "fft_length": self.fft_length,
            "floor": self.floor,
        }


def mel_filters(sample_rate: int, fft_length: int, mels: int) -> np.ndarray:
    """Triangles of equal area, `(fft_length // 2 + 1, mels)`."""
    # The scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
    step, highest = math.log(6.4) / 27, sample_rate / 2
    top = 15 + math.log(highest / 1000) / step if highest > 1000 else highest * 3 / 200
    marks = np.linspace(0, top, mels + 2)
    edges = np.where(marks < 15, marks * 200 / 3, 1000 * np.exp(step * (marks - 15)))
    lower, peak, upper = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(fft_length, 1 / sample_rate)[:, None]
    triangles = np.minimum((hertz - lower) / (peak - lower), (upper - hertz) / (upper - peak))
    return np.asarray(np.maximum(triangles, 0) * 2 / (upper - lower), "float32")
