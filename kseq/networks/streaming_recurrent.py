"""A recurrent encoder that passes its state from one chunk to the next."""

from typing import Any

import keras

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.cells import CellFactory, deserialize_cell, nested_states, state_sizes
from kseq.networks.recurrent import check_num_layers
from kseq.networks.streaming import StreamingEncoder


@keras.saving.register_keras_serializable("kseq")
class StreamingRecurrentEncoder(StreamingEncoder):
    """A unidirectional `RecurrentEncoder` that can read its input one chunk at a time.

    Args:
        units: The width of each layer's output.
        num_layers: The number of layers. All but the first are residual.
        cell: "lstm", "gru", "rnn", or any Keras RNN cell whose output is `units` wide. Each layer
            gets a new copy of that cell.
        dropout: The dropout rate on each layer's input.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> StreamingRecurrentEncoder(units=8, num_layers=2, cell="gru").state_shapes()
    [(8,), (8,)]
    """

    def __init__(
        self,
        units: int,
        num_layers: int = 1,
        cell: str | keras.layers.Layer = "lstm",
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_num_layers(num_layers)
        self.cell_factory = CellFactory(cell, units, self.dtype_policy)
        self.units, self.num_layers, self.dropout = units, num_layers, dropout
        self.input_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.stack = [self.cell_factory.new_layer(return_state=True) for _ in range(num_layers)]

    def build(self, input_shape: Shape) -> None:
        for layer in self.stack:
            self.cell_factory.build(layer, input_shape[-1])
            layer.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def state_shapes(self) -> list[tuple[int, ...]]:
        """Returns the shape of every state of every layer's cell, in one flat list."""
        return [(size,) for layer in self.stack for size in state_sizes(layer.cell)]

    def stream(
        self, inputs: Tensor, state: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Encodes the next chunk. See `StreamingEncoder.stream`."""
        new_state: list[Tensor] = []
        hidden, count = inputs, len(state) // self.num_layers
        for depth, layer in enumerate(self.stack):
            cell_states = nested_states(layer.cell, state[depth * count : (depth + 1) * count])
            dropped = self.input_dropout(hidden, training=training)
            if inputs.shape[1] == 1:  # A loop of one step would take longer than the step.
                outputs, cell_states = layer.cell(dropped[:, 0], cell_states)
                outputs = outputs[:, None]
            else:
                outputs, *cell_states = layer(dropped, initial_state=cell_states)
            hidden = hidden + outputs if depth else outputs
            new_state += keras.tree.flatten(cell_states)
        return hidden, new_state

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "units": self.units,
            "num_layers": self.num_layers,
            "cell": self.cell_factory.config,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: Config) -> "StreamingRecurrentEncoder":
        return cls(**deserialize_cell(config))
