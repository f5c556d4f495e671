"""From a waveform to the vectors that Whisper's encoder reads."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers import LearnedPositions, LogMel
from kseq.layers.types import Config, Shape, Tensor

FRAMES, FRAME_SAMPLES = 1500, 320
# Of the silent frames, so many are kept after the clip and at the window's end, and so many
# stand for those between.
_MARGIN, _TAIL, _SAMPLED = 75, 24, 32
_DECADES = 8  # The range of the spectrogram.


@keras.saving.register_keras_serializable("kseq")
class WhisperFrontEnd(keras.layers.Layer):
    """A log-mel spectrogram, two convolutions and positions (Radford et al. 2022, section 2.2).

    A call takes 16 kHz waveforms that are padded with zeros, and their lengths. It returns a
    vector for every 20 ms, and how many frames each vector stands for, as a mask for attention.

    Whisper was trained on clips padded to 30 seconds, and goes astray without that silence. But
    silent frames differ only in position. So a few of them, each counted as many, stand for
    the rest, and time follows the clip. The window's last frames are all kept, as attention rests
    on them when it has nothing to look at. `full_window=True` keeps every frame.

    Attributes:
        encoded_silence: The encoder's output for a whole window with a moment of sound. Without
            their neighbours the few silent frames are encoded badly, and the decoder then repeats
            itself. They hardly depend on the clip, so it reads them from here.
    """

    def __init__(self, units: int, mels: int = 80, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units, self.mels = units, mels
        dtype = self.dtype_policy
        self.log_mel = LogMel(16000, mels, fft_length=400, dtype=dtype)
        # Convolutions of width 3, as products, for which LiteRT has int8 kernels.
        self.convolutions = [keras.layers.Dense(units, "gelu", dtype=dtype) for _ in range(2)]
        self.positions = LearnedPositions(FRAMES, units, trainable=False, dtype=dtype)
        self.encoded_silence = LearnedPositions(FRAMES, units, trainable=False, dtype=dtype)

    def build(self, audio_shape: Shape | None = None) -> None:
        for convolution, width in zip(self.convolutions, (self.mels, self.units), strict=True):
            convolution.build((None, None, 3 * width))

    def features(self, audio: Tensor, silence: int = FRAMES) -> Tensor:
        """The spectrogram `(batch, time, mels)`, with so many frames of silence, up to 30 s."""
        filler = silence * FRAME_SAMPLES + -ops.shape(audio)[1] % FRAME_SAMPLES
        audio = ops.pad(audio, ((0, 0), (0, filler)))[:, : FRAMES * FRAME_SAMPLES]
        levels = self.log_mel(ops.pad(audio, ((0, 0), (200, 200)), "reflect"))[:, :-1]
        levels = ops.maximum(levels, ops.max(levels, axis=(1, 2), keepdims=True) - _DECADES)
        return (levels + 4) / 4

    def call(
        self, audio: Tensor, lengths: Tensor, full_window: bool = False
    ) -> tuple[Tensor, Tensor]:
        hidden = self.features(audio, FRAMES if full_window else _MARGIN + 2)
        for stride, convolution in enumerate(self.convolutions, 1):
            padded = ops.pad(hidden, ((0, 0), (1, 1), (0, 0)))
            taps = [padded[:, :-2:stride], padded[:, 1:-1:stride], padded[:, 2::stride]]
            hidden = convolution(ops.concatenate(taps, axis=-1))
        if full_window:
            return self.positions(hidden), ops.ones(ops.shape(hidden)[:2], "float32")

        read, sampled, counts = _silent_frames(lengths)
        places = ops.arange(ops.shape(hidden)[1])
        is_last = ops.cast(ops.equal(places, read - 1), hidden.dtype)
        vectors = [
            self.positions(hidden),
            ops.matmul(is_last[:, None], hidden) + self.positions.at(sampled[:, :-_TAIL]),
            self.positions(hidden[:, -_TAIL:], start=FRAMES - _TAIL),
        ]
        counts = [ops.cast(places < read, "float32"), counts]
        return ops.concatenate(vectors, axis=1), ops.concatenate(counts, axis=1)

    def with_stored_silence(self, memory: Tensor, lengths: Tensor) -> Tensor:
        """The encoder's output for a call's vectors, with the sampled frames' from the table."""
        read, sampled, _ = _silent_frames(lengths)
        own, fresh = memory[:, : -_SAMPLED - _TAIL], memory[:, -_SAMPLED - _TAIL :]
        is_silent = ops.cast(read < FRAMES - _TAIL, memory.dtype)[:, :, None]
        stored = self.encoded_silence.at(sampled)
        return ops.concatenate([own, is_silent * stored + (1 - is_silent) * fresh], axis=1)

    def compute_output_spec(self, audio: keras.KerasTensor, *args: Any, **kwargs: Any) -> Any:
        shape = (audio.shape[0], None)
        return keras.KerasTensor((*shape, self.units), self.compute_dtype), keras.KerasTensor(shape)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "mels": self.mels}


def _silent_frames(lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """How many frames are read in full, the places of the others, and what each stands for."""
    read = ops.minimum(lengths[:, None] // FRAME_SAMPLES + _MARGIN, FRAMES - _TAIL)
    between = ops.cast(FRAMES - _TAIL - read, "float32")
    edges = np.linspace(0, 1, _SAMPLED + 1, dtype="float32") ** 2  # Near ones matter most.
    sampled = read + ops.cast(between * (edges[:-1] + edges[1:]) / 2, "int32")
    tail = 0 * read + np.arange(FRAMES - _TAIL, FRAMES, dtype="int32")
    counts = [between * np.diff(edges), ops.ones_like(tail, "float32")]
    return read, ops.concatenate([sampled, tail], axis=1), ops.concatenate(counts, axis=1)
