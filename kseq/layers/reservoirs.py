"""Reservoir cells for `keras.layers.RNN`, whose random weights are never trained."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

_DENSITY, _MIN_CONNECTIONS = 0.1, 4
_DECAY, _BIAS_CURRENT, _REST_STEPS = math.exp(-1 / 20), 0.05, 2


class _Reservoir(keras.layers.Layer):
    """The base class of cells with fixed random input weights and sparse recurrent weights."""

    def __init__(self, units: int, input_scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.input_scale, self.output_size = units, input_scale, units

    def recurrent_weights(self, mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Returns random recurrent weights, from row to column, that are zero outside `mask`."""
        raise NotImplementedError

    def build(self, input_shape: Shape) -> None:
        random = np.random.default_rng(np.random.randint(2**31))  # Follows Keras's random seed.
        features, units = int(input_shape[-1] or 0), self.units
        kernel = random.uniform(-1, 1, (features, units)) * self.input_scale / features**0.5
        mask = random.random((units, units)) < max(_DENSITY, _MIN_CONNECTIONS / units)
        self.kernel = self._add_fixed_weight("kernel", kernel)
        recurrent_kernel = self.recurrent_weights(mask, random)
        self.recurrent_kernel = self._add_fixed_weight("recurrent_kernel", recurrent_kernel)

    def _add_fixed_weight(self, name: str, values: np.ndarray) -> keras.Variable:
        """Adds a weight that holds `values` and is not trained, and returns it."""

        def initializer(shape: Shape, dtype: str) -> Tensor:
            return ops.convert_to_tensor(values.astype("float32"), dtype)

        return self.add_weight(values.shape, initializer, trainable=False, name=name)

    def _total_input(self, inputs: Tensor, activity: Tensor) -> Tensor:
        """Returns each unit's total input, from `inputs` and from the reservoir's `activity`."""
        return ops.matmul(inputs, self.kernel) + ops.matmul(activity, self.recurrent_kernel)

    def get_config(self) -> Config:
        return {**super().get_config(), "units": self.units, "input_scale": self.input_scale}


@keras.saving.register_keras_serializable("kseq")
class EchoStateCell(_Reservoir):
    """The sparse, leaky reservoir of an echo state network (Jaeger 2001), which forgets slowly.

    Args:
        units: The number of units in the reservoir.
        radius: The spectral radius: the largest magnitude of the recurrent weights' eigenvalues.
        leak: The fraction of the state that a step replaces. With 1 it is a `SimpleRNNCell`.
        input_scale: The scale of the input weights, for inputs with a variance of 1.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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

    def recurrent_weights(self, mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Returns normally distributed weights, scaled to the spectral radius `radius`."""
        weights = mask * random.normal(size=mask.shape)
        return np.asarray(weights * self.radius / abs(np.linalg.eigvals(weights)).max())

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Runs one leaky tanh step, and returns the output and the new states."""
        old = states[0]
        hidden = (1 - self.leak) * old + self.leak * ops.tanh(self._total_input(inputs, old))
        return hidden, [hidden]

    def get_config(self) -> Config:
        return {**super().get_config(), "radius": self.radius, "leak": self.leak}


@keras.saving.register_keras_serializable("kseq")
class LiquidCell(_Reservoir):
    """The spiking reservoir of a liquid state machine (Maass et al. 2002).

    Each unit's voltage decays. When it reaches 1, the unit spikes and then rests for two steps. A
    fifth of the units are inhibitory. The output is a decaying count of each unit's spikes. No
    gradient passes through spikes.

    Args:
        units: The number of units in the reservoir.
        input_scale: The scale of the input weights, for inputs with a variance of 1.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> tuple(keras.layers.RNN(LiquidCell(8))(ops.ones((3, 5, 7))).shape)
    (3, 8)
    """

    def __init__(self, units: int, input_scale: float = 2.0, **kwargs: Any) -> None:
        super().__init__(units, input_scale, **kwargs)
        self.state_size = [units] * 4

    def recurrent_weights(self, mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Returns uniformly distributed weights, which are negative from inhibitory units."""
        signs = np.where(np.arange(self.units) < self.units // 5, -4, 1)[:, None]
        # At any size, a unit gets as much input variance as it would from 20 connections.
        strength = 0.1 * (20 / mask.sum(axis=0).mean()) ** 0.5
        return np.asarray(mask * signs * random.uniform(0, strength, mask.shape))

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Runs one step, and returns the spike trace and `[trace, voltage, spikes, rest]`."""
        trace, voltage, spikes, rest = states
        voltage = _DECAY * voltage + self._total_input(inputs, spikes) + _BIAS_CURRENT
        voltage = voltage * ops.cast(rest < 0.5, voltage.dtype)
        spikes = ops.cast(voltage >= 1, voltage.dtype)
        trace = _DECAY * trace + spikes
        rest = ops.relu(rest - 1) + _REST_STEPS * spikes
        return trace, [trace, voltage * (1 - spikes), spikes, rest]
