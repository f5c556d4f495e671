"""A recurrent network that hands its state from one chunk to the next."""

from typing import Any

import keras

from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.recurrent import recurrent_layer
from kseq.networks.streaming import StreamingEncoder


@keras.saving.register_keras_serializable("kseq")
class StreamingRecurrentEncoder(StreamingEncoder):
    """A `RecurrentEncoder` of one direction, with the same arguments, that can stream.

    >>> StreamingRecurrentEncoder(units=8, num_layers=2, cell="gru").state_shapes()
    [(8,), (8,)]
    """

    def __init__(
        self,
        units: int,
        num_layers: int = 1,
        cell: str = "lstm",
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kind, dtype = recurrent_layer(cell, num_layers), self.dtype_policy
        self.units, self.num_layers, self.cell, self.dropout = units, num_layers, cell, dropout
        self.input_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.stack = [
            kind(units, return_sequences=True, return_state=True, dtype=dtype)
            for _ in range(num_layers)
        ]

    def build(self, input_shape: Shape) -> None:
        for layer in self.stack:
            layer.build(input_shape)
            input_shape = self.compute_output_shape(input_shape)

    def state_shapes(self) -> list[tuple[int, ...]]:
        return [(size,) for layer in self.stack for size in layer.state_size]

    def stream(
        self, inputs: Tensor, state: list[Tensor], training: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        new_state: list[Tensor] = []
        hidden, count = inputs, len(state) // self.num_layers
        for depth, layer in enumerate(self.stack):
            own = list(state[depth * count : (depth + 1) * count])
            dropped = self.input_dropout(hidden, training=training)
            if inputs.shape[1] == 1:  # A loop of one step would take longer than the step.
                outputs, own = layer.cell(dropped[:, 0], own)
                outputs = outputs[:, None]
            else:
                outputs, *own = layer(dropped, initial_state=own)
            hidden, new_state = hidden + outputs if depth else outputs, [*new_state, *own]
        return hidden, new_state

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> Config:
        names = ("units", "num_layers", "cell", "dropout")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
