"""The Transformer of language models, which reads a prompt and its continuation as one text."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kseq.layers import LearnedPositions, TransformerStyle
from kseq.layers.cache import Cache, KeysAndValues, Pages
from kseq.layers.masking import MASKED
from kseq.layers.positions import Rotation
from kseq.layers.style import deserialize_style
from kseq.layers.types import Config, Shape, Tensor
from kseq.networks.base import Step
from kseq.networks.transformer_stack import StackDecoder

LLAMA_STYLE = TransformerStyle(
    normalization="rms", activation="silu", gated=True, use_bias=False, positions="rotary"
)
"""The style of Touvron et al. (2023), "LLaMA: Open and Efficient Foundation Language Models"."""

_UNUSED_LOGIT = -1e4  # Below any other, yet too small to matter to label smoothing.
_Prompt = tuple[Tensor, Tensor]  # The vector of each prompt's last token, and its position.


@keras.saving.register_keras_serializable("kseq")
class DecoderOnlyTransformer(StackDecoder):
    """A Transformer with causal self-attention alone, as GPT-2 and Llama are.

    As a `Decoder`, its memory is the prompt's vectors from `embed`. The prompt's last token takes
    the place of the start token. A call with no memory scores the token after each of `tokens`.

    Args:
        vocabulary_size: The number of token ids.
        units: The width of the model.
        num_layers: The number of Transformer blocks.
        num_heads: The number of attention heads.
        hidden_units: The width of the feed-forward networks. By default it is `4 * units`.
        dropout: The dropout rate on the inputs and on each residual branch.
        style: Normalisation, positions and other options; by default Llama's. The positions are
            "rotary", "learned" or "none".
        tie_output: Whether the embedding also scores the tokens. If false, a second table does.
        scale_embedding: Whether input vectors are multiplied by the square root of `units`.
        unused_id: An id that never gets any probability, such as one that was added for padding.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    >>> decoder = DecoderOnlyTransformer(vocabulary_size=50, units=16, num_layers=2)
    >>> tuple(decoder(ops.array([[1, 7, 9]])).shape)
    (1, 3, 50)
    """

    attends = False

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        num_layers: int,
        num_heads: int = 4,
        hidden_units: int | None = None,
        dropout: float = 0.1,
        style: TransformerStyle | None = None,
        tie_output: bool = True,
        scale_embedding: bool = True,
        unused_id: int | None = None,
        **kwargs: Any,
    ) -> None:
        style = style or LLAMA_STYLE
        if style.positions not in ("rotary", "learned", "none"):
            raise ValueError(f"positions is rotary, learned or none here; got {style.positions!r}.")
        sizes = vocabulary_size, units, num_layers, num_heads, hidden_units
        super().__init__(*sizes, dropout, style, tie_output, **kwargs)
        self.scale_embedding, self.unused_id = scale_embedding, unused_id

    @property
    def entry_shape(self) -> tuple[int, int, int]:
        """What is kept of a token: the keys and values of all layers, their heads, their units."""
        heads = self.stack.style.key_value_heads or self.stack.blocks[0].num_heads
        return 2 * len(self.stack.blocks), heads, self.stack.head_units

    def build(self, tokens_shape: Shape, memory_shape: Shape | None = None) -> None:
        self.embedding.build(tokens_shape)
        self.stack.build((None, None, self.units))
        if not self.tie_output:
            self.output_embedding.build(tokens_shape)

    def embed(self, tokens: Tensor) -> Tensor:
        """Returns the input vector of each token, shape `(..., units)`."""
        vectors = self.embedding(tokens)
        return vectors if self.scale_embedding else vectors * self.units**-0.5

    def call(
        self,
        tokens: Tensor,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Returns the next-token logits for whole sequences. See `Decoder.call`."""
        vectors, mask = self.embed(tokens), None
        positions = ops.arange(ops.shape(tokens)[1])[None]
        if memory is not None:
            memory_mask = (
                ops.ones_like(memory[:, :, 0], "bool") if memory_mask is None else memory_mask
            )
            is_earlier, (last, _) = _split_last(memory, memory_mask)
            vectors = ops.concatenate([memory, last[:, None], vectors[:, 1:]], axis=1)
            mask = ops.concatenate([is_earlier, ops.ones_like(tokens, "bool")], axis=1)
            positions = _positions(mask)
        hidden, rotation = self._placed(vectors, positions)
        hidden = self.stack.input_dropout(hidden, training=training)
        for block in self.stack.blocks:
            hidden = block(hidden, inputs_mask=mask, rotation=rotation, training=training)
        hidden = hidden if memory is None else hidden[:, ops.shape(memory)[1] :]
        return self.logits(self.stack.norm(hidden))

    def extend(
        self,
        vectors: Tensor,
        positions: Tensor,
        visible: Tensor,
        past: Sequence[Pages] | None = None,
    ) -> tuple[Tensor, list[KeysAndValues]]:
        """Reads several tokens in one pass.

        Args:
            vectors: The tokens' vectors from `embed`, shape `(batch, time, units)`.
            positions: Their positions in the text, shape `(batch, time)`.
            visible: Whether each token may attend to each entry, shape `(batch, time, entries)`.
            past: Each layer's entries. Without it, the entries are those of the tokens alone.

        Returns:
            The vectors that `logits` takes, and each layer's last page, or new entries.
        """
        hidden, rotation = self._placed(vectors, positions)
        bias, entries = (ops.cast(visible, "float32")[:, None] - 1) * -MASKED, []
        for depth, block in enumerate(self.stack.blocks):
            hidden, new = block.extend(hidden, past[depth] if past else None, bias, rotation)
            entries.append(new)
        return self.stack.norm(hidden), entries

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[_Prompt, Cache]:
        """Reads the prompts in one pass, all but their last tokens, and returns their cache."""
        is_earlier, last = _split_last(memory, memory_mask)
        places = ops.arange(ops.shape(memory)[1])
        visible = ops.logical_and(places <= places[:, None], memory_mask[:, None])
        _, entries = self.extend(memory, _positions(memory_mask), visible)
        return last, Cache.after(entries, is_earlier, beams)

    def step(self, tokens: Tensor, position: Tensor, shared: _Prompt, state: Cache) -> Step:
        """Decodes one token for each hypothesis. See `Decoder.step`."""
        last, first_position = shared
        vectors = ops.reshape(self.embed(tokens), (ops.shape(last)[0], -1, self.units))
        vectors = ops.where(position > 0, vectors, last[:, None])
        positions = ops.zeros_like(vectors[:, :, 0], "int32") + first_position[:, None] + position
        width = state.mask.shape[1]
        hidden, rotation = self._placed(
            ops.reshape(vectors, (-1, width, self.units)), ops.reshape(positions, (-1, width))
        )
        mask, layers = state.next_mask(), []
        for block, past in zip(self.stack.blocks, state.layers, strict=True):
            hidden, past, _ = block.step(hidden, past, mask[:, None], rotation=rotation)
            layers.append(past)
        features = self._step_features(hidden)
        state = state._replace(layers=tuple(layers), mask=mask)
        return Step(self.logits(features), state, None, features)

    def output_weights(self) -> tuple[Tensor, Tensor | None]:
        """Returns the tied or separate output table, and the bias that rules out `unused_id`."""
        table = self._output_table()
        if self.unused_id is None:
            return table.embeddings, None
        return table.embeddings, ops.one_hot(self.unused_id, self.vocabulary_size) * _UNUSED_LOGIT

    def logits(self, features: Tensor) -> Tensor:
        """Applies the output layer to the last normalisation's vectors. The result is float32."""
        logits = self._output_table().logits(features)
        return logits if self.unused_id is None else logits + self.output_weights()[1]

    def _placed(self, vectors: Tensor, positions: Tensor) -> tuple[Tensor, Rotation | None]:
        """Returns the vectors with any learnt positions added, and any rotation."""
        if isinstance(self.stack.positions, LearnedPositions):
            vectors = vectors + self.stack.positions.look_up(positions)
        return vectors, self.stack.rotation(positions)

    def get_config(self) -> Config:
        own = {"scale_embedding": self.scale_embedding, "unused_id": self.unused_id}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: Config) -> "DecoderOnlyTransformer":
        return cls(**deserialize_style(config))


def _positions(mask: Tensor) -> Tensor:
    """Returns each token's position, which does not count the padding before it."""
    return ops.maximum(ops.cumsum(ops.cast(mask, "int32"), axis=1) - 1, 0)


def _split_last(vectors: Tensor, mask: Tensor) -> tuple[Tensor, _Prompt]:
    """Returns `mask` without each prompt's last token, and that token's vector and position."""
    positions = _positions(mask)
    is_last = ops.logical_and(mask, ops.equal(positions, positions[:, -1:]))
    last = ops.sum(vectors * ops.cast(is_last, vectors.dtype)[:, :, None], axis=1)
    return ops.logical_and(mask, ~is_last), (last, positions[:, -1])
