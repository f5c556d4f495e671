"""A detector of speech, with the weights of Silero VAD."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from safetensors.numpy import load_file

from kseq.layers.types import Config, Shape, Tensor

RATES = (8_000, 16_000, 32_000)  # LiteRT's FFT needs a window whose length is a power of two.
_WEIGHTS = Path(__file__).with_name("silero") / "silero_vad_16k.safetensors"
_BINS, _UNITS = 129, 128
_SPEECH, _PAUSE = 0.5, 0.3  # Speech has been heard above one probability, and ends below the other.
_MIN_AGE = 32
_CONVOLUTIONS = ((128, 1), (64, 2), (64, 2), (_UNITS, 1))  # The filters and the stride of each.


@keras.saving.register_keras_serializable("kseq")
class VoiceDetector(keras.layers.Layer):
    """Gives the probability that someone speaks, for each 32 ms of a stream of sound.

    The design and the weights are those of Silero VAD 6.3, by the Silero Team, under the MIT
    licence. Four convolutions read a frame's spectrogram, and an LSTM runs over the frames. The
    weights are frozen.

    Left to run, the LSTM comes to take a long series of single words for noise. So its state is
    cleared after speech, at most once a second. Cleared during music, it would hear
    speech in that for a moment.

    A call takes `frames` of shape `(time, frame_samples)`, the number of them that are real, and
    a flat `state`, which is zeros at first. It returns the probabilities, shape `(time,)`, and the
    state after the real frames.

    Args:
        sample_rate: 8000, 16000 or 32000 Hz. Only what lies below 8 kHz is heard.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Attributes:
        frame_samples: The number of samples in a frame.
        state_size: The number of floats in the state.

    >>> detector = VoiceDetector(16000)
    >>> voice, state = detector(ops.zeros((3, 512)), ops.array(3), ops.zeros(detector.state_size))
    >>> float(ops.max(voice)) < 0.05
    True
    """

    def __init__(self, sample_rate: int = 16_000, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32", "trainable": False})
        if sample_rate not in RATES:
            raise ValueError(f"A voice detector's sample_rate is in {RATES}, not {sample_rate}.")
        self.sample_rate, self.frame_samples = sample_rate, sample_rate * 32 // 1000
        self._context = self.frame_samples // 8
        self.state_size = 2 * _UNITS + 2 + self._context
        settings = {"dtype": "float32", "trainable": False}
        self.convolutions = [
            keras.layers.Conv1D(filters, 3, stride, activation="relu", **settings)
            for filters, stride in _CONVOLUTIONS
        ]
        self.input_gates = keras.layers.Dense(4 * _UNITS, **settings)
        self.recurrent_gates = keras.layers.Dense(4 * _UNITS, **settings)
        self.output_layer = keras.layers.Dense(1, "sigmoid", **settings)
        self.build()

    def build(self, frames_shape: Shape | None = None) -> None:
        if self.built:
            return
        weights = load_file(_WEIGHTS)
        pairs = [(f"conv{number}.weight", f"conv{number}.bias") for number in range(1, 5)]
        pairs += [(f"lstm_cell.weight_{side}", f"lstm_cell.bias_{side}") for side in ("ih", "hh")]
        pairs += [("final_conv.weight", "final_conv.bias")]
        layers = [*self.convolutions, self.input_gates, self.recurrent_gates, self.output_layer]
        for layer, (kernel, bias) in zip(layers, pairs, strict=True):
            layer.build((None, None, weights[kernel].shape[1]))
            layer.set_weights([weights[kernel].T.reshape(layer.kernel.shape), weights[bias]])

    def call(self, frames: Tensor, count: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        bounds = np.cumsum([_UNITS, _UNITS, 1, 1]).tolist()
        *memory, context = ops.split(state[None], bounds, axis=1)
        contexts = ops.concatenate([context, frames[:, -self._context :]])
        features = self._spectrograms(ops.concatenate([contexts[:-1], frames], axis=1))
        for convolution in self.convolutions:
            features = convolution(ops.pad(features, ((0, 0), (1, 1), (0, 0))))
        inputs = self.input_gates(features[:, 0])

        def advance(time: Tensor, voice: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
            probability, *rest = self._step(ops.take(inputs, time[None], axis=0), *memory)
            return time + 1, ops.slice_update(voice, time[None], probability[0]), *rest

        start = ops.array(0, "int32"), ops.zeros_like(frames[:, 0]), *memory
        _, voice, *memory = ops.while_loop(lambda time, *_: time < count, advance, start)
        return voice, ops.concatenate([*memory, ops.take(contexts, count[None], axis=0)], axis=1)[0]

    def _step(
        self, inputs: Tensor, hidden: Tensor, cell: Tensor, age: Tensor, has_heard: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns one frame's probability, and then the next value of each part of the state."""
        write, forget, candidate, read = ops.split(inputs + self.recurrent_gates(hidden), 4, axis=1)
        cell = ops.sigmoid(forget) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        hidden = ops.sigmoid(read) * ops.tanh(cell)
        probability, age = self.output_layer(ops.relu(hidden)), ops.minimum(age + 1, _MIN_AGE)
        has_heard = ops.maximum(has_heard, ops.cast(probability > _SPEECH, "float32"))
        stays = 1 - has_heard * ops.cast((probability < _PAUSE) & (age >= _MIN_AGE), "float32")
        return probability, *(stays * part for part in (hidden, cell, age, has_heard))

    def _spectrograms(self, frames: Tensor) -> Tensor:
        """Returns the magnitudes of four overlapping windows in each frame, `(time, 4, bins)`."""
        hop = self.frame_samples // 4
        mirrored = ops.pad(frames, ((0, 0), (0, self._context)), "reflect")
        hops = ops.reshape(mirrored, (-1, 5, hop))
        # A bin is 62.5 Hz at any rate, and its magnitude is scaled to that at 16 kHz.
        window = np.hanning(2 * hop + 1)[:-1].astype("float32") * (16_000 / self.sample_rate)
        real, imaginary = ops.rfft(ops.concatenate([hops[:, :-1], hops[:, 1:]], axis=2) * window)
        magnitudes = ops.sqrt(ops.square(real) + ops.square(imaginary))
        return ops.pad(magnitudes, ((0, 0), (0, 0), (0, max(0, _BINS - hop - 1))))[:, :, :_BINS]

    def get_config(self) -> Config:
        return {"name": self.name, "sample_rate": self.sample_rate}
