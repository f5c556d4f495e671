"""Support for the recurrent networks' `cell` argument: a name, or a Keras RNN cell to copy."""

from collections.abc import Sequence
from typing import Any

import keras

from kseq.layers.types import Config, Tensor

_CELLS_AND_LAYERS = {
    "lstm": (keras.layers.LSTMCell, keras.layers.LSTM),
    "gru": (keras.layers.GRUCell, keras.layers.GRU),
    "rnn": (keras.layers.SimpleRNNCell, keras.layers.SimpleRNN),
}


class CellFactory:
    """Makes a new cell, with weights of its own, for each layer and direction of a network.

    Args:
        cell: "lstm", "gru", "rnn", or a cell that `keras.layers.RNN` takes.
        units: The network's width. A cell object must have an output of this width.
        dtype: The network's dtype policy.

    Attributes:
        name: The cell's name, or None if a cell was given.
        config: The value that a network's `get_config` stores as `cell`.
    """

    def __init__(
        self, cell: str | keras.layers.Layer, units: int, dtype: keras.DTypePolicy
    ) -> None:
        self.units, self.dtype = units, dtype
        self.name = cell if isinstance(cell, str) else None
        self.config: str | Config
        if isinstance(cell, str) and cell in _CELLS_AND_LAYERS:
            self.config = cell
        elif _is_cell(cell):
            _check_template(cell, units)
            self.config = _without_shared_ids(keras.saving.serialize_keras_object(cell))
            self._template: keras.layers.Layer = cell
        else:
            raise ValueError(
                "cell must be 'lstm', 'gru', 'rnn' or a Keras RNN cell, such as "
                f"keras.layers.GRUCell({units}), not {cell!r}."
            )

    def new_cell(self) -> keras.layers.Layer:
        """Returns a new cell."""
        if self.name:
            return _CELLS_AND_LAYERS[self.name][0](self.units, dtype=self.dtype)
        arguments = _without_shared_ids(self._template.get_config())
        arguments.pop("name", None)
        if "dtype" in arguments:
            arguments["dtype"] = self.dtype.name
        return type(self._template).from_config(arguments)

    def new_layer(self, **options: Any) -> keras.layers.RNN:
        """Returns a new layer that runs a cell over a sequence, and returns every step."""
        options |= {"return_sequences": True, "dtype": self.dtype}
        if self.name:
            return _CELLS_AND_LAYERS[self.name][1](self.units, **options)
        return keras.layers.RNN(self.new_cell(), **options)

    def bidirectional_layer(self) -> keras.layers.Bidirectional:
        """Returns a new bidirectional layer whose output is `units` wide."""
        if self.name:
            half = CellFactory(self.name, self.units // 2, self.dtype)
            return keras.layers.Bidirectional(half.new_layer(), dtype=self.dtype)
        # Bidirectional copies its layer by name, and the cell's class may not be registered.
        cell_class = type(self._template)
        with keras.saving.custom_object_scope({cell_class.__name__: cell_class}):
            return keras.layers.Bidirectional(self.new_layer(), "sum", dtype=self.dtype)

    def build(self, network: keras.layers.Layer, input_units: int) -> None:
        """Creates all weights of the cells in `network`, which is a cell or an RNN layer.

        `cell.build` would not be enough, as a cell may leave its inner layers to their first call.
        """
        if isinstance(network, keras.layers.Bidirectional):
            self.build(network.forward_layer, input_units)
            self.build(network.backward_layer, input_units)
        elif isinstance(network, keras.layers.RNN):
            self.build(network.cell, input_units)
        elif self.name:
            network.build((None, input_units))
        else:
            dtype = network.compute_dtype
            states = [keras.KerasTensor((None, size), dtype) for size in state_sizes(network)]
            network(keras.KerasTensor((None, input_units), dtype), nested_states(network, states))


def state_sizes(cell: keras.layers.Layer) -> list[int]:
    """Returns the width of each of the cell's states."""
    return list(keras.tree.flatten(cell.state_size))


def nested_states(cell: keras.layers.Layer, states: Sequence[Tensor]) -> Any:
    """Returns a flat sequence of states in the structure that the cell's `call` takes."""
    if keras.tree.is_nested(cell.state_size):
        return keras.tree.pack_sequence_as(list(cell.state_size), list(states))
    return list(states)


def deserialize_cell(config: Config) -> Config:
    """Returns a network's configuration with its `cell` deserialised."""
    cell = config["cell"]
    if isinstance(cell, str):
        return config
    return {**config, "cell": keras.saving.deserialize_keras_object(cell)}


def _is_cell(cell: object) -> bool:
    """Returns whether `cell` is an RNN cell: a layer with a `state_size` that is not an RNN."""
    is_layer = isinstance(cell, keras.layers.Layer) and not isinstance(cell, keras.layers.RNN)
    return is_layer and hasattr(cell, "state_size")


def _without_shared_ids(config: Any) -> Any:
    """Returns a copy of `config` without the ids by which Keras would reuse its inner layers."""
    if isinstance(config, dict):
        return {k: _without_shared_ids(v) for k, v in config.items() if k != "shared_object_id"}
    return list(map(_without_shared_ids, config)) if isinstance(config, list) else config


def _check_template(cell: keras.layers.Layer, units: int) -> None:
    """Raises `ValueError` if `cell` is not `units` wide, or if it already has weights."""
    width = getattr(cell, "output_size", None) or state_sizes(cell)[0]
    if width != units:
        raise ValueError(
            f"The cell's output is {width} wide, but units is {units}. Make them equal."
        )
    if cell.built and cell.weights:
        raise ValueError(
            "The cell already has weights, but each layer gets a copy with new ones. Give a new "
            "cell, and set the weights of the network after it is built."
        )
