"""The biases that decide for how long the units of an LSTM or a GRU keep their state.

A unit whose gate has the bias `log(t - 1)` keeps `1 - 1/t` of its state at each step, and so
remembers for about `t` steps. Keras starts every unit at 2 steps in a GRU, and at 4 in an LSTM.
"""

import keras
import numpy as np

from kseq._keras_internals import all_layers

GRU_BIASES = r"gru_cell[^/]*/bias$"
"""A pattern for the paths of the biases of GRUs, which Keras stores as matrices."""

_SLOW_BIAS = 3.0  # From here on, bfloat16's rounding can change a gate's time scale by 4%.


def gated_cells(network: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Returns the LSTM and GRU cells in a built `network` whose gates are biased sigmoids."""
    return [
        layer
        for layer in all_layers(network)
        # A subclass may give its weights another meaning.
        if type(layer) in (keras.layers.LSTMCell, keras.layers.GRUCell)
        and layer.use_bias
        and layer.recurrent_activation is keras.activations.sigmoid
    ]


def is_new(cell: keras.layers.Layer) -> bool:
    """Returns whether `cell` is to be trained, and still has Keras's default biases."""
    default = np.zeros(cell.bias.shape)
    if isinstance(cell, keras.layers.LSTMCell):
        default[cell.units : 2 * cell.units] = 1
    return bool(cell.bias.trainable) and np.array_equal(cell.bias.numpy(), default)


def spread_time_scales(cell: keras.layers.Layer, span: float) -> None:
    """Gives the units of a new `cell` time scales from 2 to `span` steps.

    This is the chrono initialisation of Tallec and Ollivier (2018). The scales are evenly spaced
    rather than drawn, so that all workers agree on them.
    """
    slow = np.log(np.linspace(span - 1, 1, cell.units))
    bias = cell.bias.numpy().copy()
    gates = bias.reshape(-1, cell.units)
    if isinstance(cell, keras.layers.LSTMCell):
        gates[0], gates[1] = -slow, slow  # The input gate and the forget gate.
    else:
        gates[0] = slow  # The update gate does the work of both.
    cell.bias.assign(bias)


def has_slow_gates(cell: keras.layers.Layer) -> bool:
    """Returns whether `cell` has gates that are too near 1 for bfloat16.

    That type has no number between 0.996 and 1, and a gate of exactly 1 gets no gradient.
    """
    gates = cell.bias.numpy().reshape(-1, cell.units)
    keeping = gates[1] if isinstance(cell, keras.layers.LSTMCell) else gates[0]
    return bool(keeping.max() > _SLOW_BIAS)
