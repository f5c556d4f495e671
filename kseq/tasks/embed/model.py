"""The `Embedder` model, which turns a text into a vector."""

from typing import Any, Self

import keras

from kseq.data.tokenizers.factory import tokenizer_from_config
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.base import TaskModel
from kseq.models.transfer import as_token_encoder


@keras.saving.register_keras_serializable("kseq")
class Embedder(TaskModel):
    """A pretrained text encoder with its tokenizer.

    Args:
        encoder: A `kseq.networks.TokenEncoder`, or a text backbone of KerasHub.
        tokenizer: The encoder's tokenizer, kseq's or KerasHub's.
        **kwargs: Arguments of `keras.Model`, such as `name`.
    """

    task = "embed"
    saved_parts = ("encoder",)

    def __init__(self, encoder: Any, tokenizer: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder, self.tokenizer = as_token_encoder(encoder, tokenizer)

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.encoder.built:
            self.encoder.build()

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        mask = keras.ops.not_equal(ids, self.tokenizer.special_ids.pad)
        memory = self.encoder(ids, mask=mask, training=training)
        return self.encoder.pool(memory, self.encoder.compute_mask(ids, mask))

    def get_config(self) -> Config:
        return {**super().get_config(), "tokenizer": self.tokenizer.get_config()}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        tokenizer = tokenizer_from_config(config["tokenizer"])
        return super().from_config({**config, "tokenizer": tokenizer})
