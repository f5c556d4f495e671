"""The base class of encoders that read token ids, and the adapter for KerasHub's backbones."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Shape, Tensor

_POOLINGS = ("mean", "cls", "max")


class TokenEncoder(keras.layers.Layer):
    """The base class of pretrained text encoders, which read ids and have their own embedding.

    A call takes a text's tokens and its end id, shape `(batch, time)`, padded on the right. It puts
    the start token before them, so the memory has shape `(batch, time + 1, units)`. A subclass
    defines `encode`.

    Args:
        units: The width of the memory.
        max_length: The most ids in an input.
        start_id: The id of the start token, such as `[CLS]`.
        end_id: The id that ends each text, such as `[SEP]`.
        pooling: What `pool` takes of a memory: "mean", "max", or "cls" for its first step.
        pair_separators: The number of end ids between the two texts of a pair.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.
    """

    def __init__(
        self,
        units: int,
        max_length: int,
        start_id: int,
        end_id: int,
        pooling: str = "mean",
        pair_separators: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if pooling not in _POOLINGS:
            raise ValueError(f"pooling is one of {', '.join(_POOLINGS)}; got {pooling!r}.")
        self.units, self.max_length, self.pooling = units, max_length, pooling
        self.start_id, self.end_id, self.pair_separators = start_id, end_id, pair_separators

    def encode(self, ids: Tensor, segments: Tensor, mask: Tensor, training: bool) -> Tensor:
        """Returns the memory of `ids`, which open with the start token.

        `segments` is 1 in the second text of a pair, and otherwise 0.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encode.")

    def call(self, ids: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Returns the memory for `ids`. `mask`, shape `(batch, time)`, is false at padding."""
        mask = self.compute_mask(ids, mask)
        ids = _after(self.start_id, ops.cast(ids, "int32"))
        is_end = ops.cast(ops.equal(ids, self.end_id), "int32")
        segments = ops.minimum(ops.cumsum(is_end, axis=1) - is_end, 1)
        return self.encode(ids, segments, mask, training)

    def compute_mask(self, ids: Tensor, previous_mask: Tensor | None = None) -> Tensor:
        real = ops.ones_like(ids) if previous_mask is None else previous_mask
        return _after(1, ops.cast(real, "int32")) > 0

    def pool(self, memory: Tensor, mask: Tensor) -> Tensor:
        """Makes one vector of each text's memory.

        Args:
            memory: The result of a call.
            mask: The result of `compute_mask`.

        Returns:
            The float32 vectors, shape `(batch, units)`.
        """
        memory, real = ops.cast(memory, "float32"), ops.cast(mask, "float32")[..., None]
        if self.pooling == "cls":
            return memory[:, 0]
        if self.pooling == "max":
            return ops.max(memory + (real - 1) * 1e4, axis=1)
        return ops.sum(memory * real, axis=1) / ops.sum(real, axis=1)

    def encode_and_pool(self, ids: Tensor, mask: Tensor, training: bool) -> Tensor:
        """Returns the pooled vector of each padded text, shape `(batch, units)`."""
        # A batch may be padded beyond the last position.
        ids, mask = ids[:, : self.max_length], mask[:, : self.max_length]
        return self.pool(self(ids, mask=mask, training=training), self.compute_mask(ids, mask))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, time = input_shape
        return batch, time and time + 1, self.units

    def get_config(self) -> Config:
        names = ("start_id", "end_id", "pooling", "pair_separators")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable("kseq")
class BackboneEncoder(TokenEncoder):
    """A `TokenEncoder` around a text backbone of KerasHub, such as `BertBackbone`.

    Args:
        backbone: A model with the inputs `token_ids`, `padding_mask` and perhaps `segment_ids`.
        start_id: The id of the start token.
        end_id: The id that ends each text.
        **kwargs: `pooling` and `pair_separators`, as in `TokenEncoder`, and the arguments of
            `keras.layers.Layer`.
    """

    def __init__(self, backbone: keras.Model, start_id: int, end_id: int, **kwargs: Any) -> None:
        names = set(backbone.input) if isinstance(getattr(backbone, "input", None), dict) else set()
        if names - {"segment_ids"} != {"token_ids", "padding_mask"}:
            raise TypeError(
                "Expected a text backbone of KerasHub, which takes token_ids and padding_mask; "
                f"got {backbone!r:.60}."
            )
        units, positions = _sequence(backbone.output).shape[-1], 512
        positions = getattr(backbone, "max_sequence_length", positions)
        super().__init__(units, positions - 1, start_id, end_id, **kwargs)
        self.backbone = backbone
        self.built = True

    def encode(self, ids: Tensor, segments: Tensor, mask: Tensor, training: bool) -> Tensor:
        inputs = {"token_ids": ids, "segment_ids": segments, "padding_mask": mask}
        inputs = {name: ops.cast(inputs[name], "int32") for name in self.backbone.input}
        return _sequence(self.backbone(inputs, training=training))

    def get_config(self) -> Config:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return {**super().get_config(), "backbone": backbone}

    @classmethod
    def from_config(cls, config: Config) -> "BackboneEncoder":
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**{**config, "backbone": backbone})


def _sequence(outputs: Any) -> Tensor:
    """Returns the vector of each step, from a backbone's outputs."""
    return outputs["sequence_output"] if isinstance(outputs, dict) else outputs


def _after(value: int, rows: Tensor) -> Tensor:
    """Returns the integer `rows` with `value` before each."""
    return ops.pad(rows - value, ((0, 0), (1, 0))) + value
