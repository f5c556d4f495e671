"""Recurrent cells with random weights that are never trained. Each fits `keras.layers.RNN`."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

_DENSITY, _FEWEST_LINKS = 0.1, 4
_DECAY, _BACKGROUND, _REST_STEPS = math.exp(-1 / 20), 0.05, 2


class _Reservoir(keras.layers.Layer):
    def __init__(self, units: int, input_scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.input_scale, self.output_size = units, input_scale, units

    def links(self, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The recurrent weights, from row to column. They are zero where not `present`."""
        raise NotImplementedError

    def build(self, input_shape: Shape) -> None:
        random = np.random.default_rng(np.random.randint(2**31))  # Keras's seed fixes that.
        features, units = int(input_shape[-1] or 0), self.units
        kernel = random.uniform(-1, 1, (features, units)) * self.input_scale / features**0.5
        present = random.random((units, units)) < max(_DENSITY, _FEWEST_LINKS / units)
        self.kernel = self._fixed("kernel", kernel)
        self.recurrent_kernel = self._fixed("recurrent_kernel", self.links(present, random))

    def _fixed(self, name: str, values: np.ndarray) -> keras.Variable:
        def initializer(shape: Shape, dtype: str) -> Tensor:
            return ops.convert_to_tensor(values.astype("float32"), dtype)

        return self.add_weight(values.shape, initializer, trainable=False, name=name)

    def _drive(self, inputs: Tensor, activity: Tensor) -> Tensor:
        return ops.matmul(inputs, self.kernel) + ops.matmul(activity, self.recurrent_kernel)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "input_scale": self.input_scale}


@keras.saving.register_keras_serializable("kseq")
class EchoStateCell(_Reservoir):
    """The reservoir of an echo state network (Jaeger 2001): sparse, leaky, and forgetting slowly.

    Args:
        radius: The largest magnitude of the recurrent weights' eigenvalues.
        leak: The share of the state that a step replaces. With 1 it is a `SimpleRNNCell`.
        input_scale: How hard inputs of unit variance drive it.

    >>> tuple(keras.layers.RNN(EchoStateCell(8))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(
        self,
        units: int,
        radius: float = 0.9,
        leak: float = 0.3,
        input_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, input_scale, **kwargs)
        if not 0 < leak <= 1:
            raise ValueError(f"leak must be above 0 and at most 1, not {leak}.")
        self.radius, self.leak, self.state_size = radius, leak, units

    def links(self, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
        weights = present * random.normal(size=present.shape)
        return np.asarray(weights * self.radius / abs(np.linalg.eigvals(weights)).max())

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden = (1 - self.leak) * states[0] + self.leak * ops.tanh(self._drive(inputs, states[0]))
        return hidden, [hidden]

    def get_config(self) -> Config:
        return {**super().get_config(), "radius": self.radius, "leak": self.leak}


@keras.saving.register_keras_serializable("kseq")
class LiquidCell(_Reservoir):
    """The spiking reservoir of a liquid state machine (Maass et al. 2002).

    A unit's voltage leaks, and at 1 it spikes and rests for two steps. A fifth of the units
    inhibit. The output is each unit's fading count of its spikes. Spikes pass no gradient.

    >>> tuple(keras.layers.RNN(LiquidCell(8))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, input_scale: float = 2.0, **kwargs: Any) -> None:
        super().__init__(units, input_scale, **kwargs)
        self.state_size = [units] * 4

    def links(self, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
        signs = np.where(np.arange(self.units) < self.units // 5, -4, 1)[:, None]
        # As for 20 links to a unit, whatever the size.
        strength = 0.1 * (20 / present.sum(axis=0).mean()) ** 0.5
        return np.asarray(present * signs * random.uniform(0, strength, present.shape))

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        trace, voltage, spikes, rest = states
        voltage = _DECAY * voltage + self._drive(inputs, spikes) + _BACKGROUND
        voltage = voltage * ops.cast(rest < 0.5, voltage.dtype)
        spikes = ops.cast(voltage >= 1, voltage.dtype)
        trace = _DECAY * trace + spikes
        rest = ops.relu(rest - 1) + _REST_STEPS * spikes
        return trace, [trace, voltage * (1 - spikes), spikes, rest]
