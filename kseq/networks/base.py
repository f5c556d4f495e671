"""What every encoder and every decoder provides."""

from typing import Any, NamedTuple

import keras

from kseq.layers import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor


class Encoder(keras.layers.Layer):
    """Turns vectors `(batch, time, features)` into a memory `(batch, source, units)`.

    It takes vectors and not ids, so that one encoder serves text, sound and numbers. A
    subclass writes `call`, and `build` for its weights. If it changes the number of steps,
    it also writes `compute_mask`. Padding is on the right.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define call(inputs, mask).")


class Step(NamedTuple):
    """What a decoder knows after one more token. `rows` is `batch * beams`."""

    logits: Tensor  # (rows, vocabulary_size)
    state: Any  # Nested tensors, each (rows, ...)
    attention: Tensor | None = None  # (rows, source)
    features: Tensor | None = None  # (rows, units), which `output_weights` turn into the logits


class Decoder(keras.layers.Layer):
    """Scores the next token, given the tokens so far and an encoder's memory.

    Training uses `call`, on whole targets. Search uses `initial_state` and `step`, which must
    give the same logits one token at a time. A subclass writes these three, and a `build`
    that first calls this class's.

    Attributes:
        embedding: Gives the tokens' vectors and, through `embedding.logits`, their scores.
        attends: Whether `step` returns attention.
    """

    attends = True

    def __init__(self, vocabulary_size: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.units = units
        self.embedding = TokenEmbedding(vocabulary_size, units, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, tokens_shape: Shape, memory_shape: Shape) -> None:
        self.embedding.build(tokens_shape)

    def call(
        self,
        tokens: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Logits `(batch, time, vocabulary_size)` for what follows each of `tokens`."""
        raise NotImplementedError(f"{type(self).__name__} must define call(tokens, memory, ...).")

    def initial_state(
        self, memory: Tensor, memory_mask: Tensor, beams: int, length: int
    ) -> tuple[Any, Any]:
        """Return `(shared, state)` for `beams` hypotheses and at most `length` steps.

        `shared` is what a source's hypotheses have in common, such as the memory. Search
        never copies or reorders it. `state` is nested tensors with one row a hypothesis,
        `(batch * beams, ...)`, whose shapes only `grow` changes. A source's rows are neighbours.
        """
        raise NotImplementedError(f"{type(self).__name__} must define initial_state(...).")

    def grow(self, state: Any, position: Tensor, count: int) -> Any:
        """`state` with room for `count` steps from `position`. Search calls it before those.

        A step's time follows the size of the state. So a decoder that keeps something for each
        step should start with no room, and lengthen its buffers here.
        """
        return state

    def reorder(self, state: Any, rows: Tensor) -> Any:
        """The state of the hypotheses that go on from `rows`, which may repeat."""
        return keras.tree.map_structure(lambda part: keras.ops.take(part, rows, axis=0), state)

    def step(self, tokens: Tensor, position: Tensor, shared: Any, state: Any) -> Step:
        """Read `tokens` `(batch * beams,)`, which stand at the scalar `position`."""
        raise NotImplementedError(f"{type(self).__name__} must define step(...).")

    def output_weights(self) -> tuple[Tensor, Tensor | None]:
        """The output layer's table `(vocabulary_size, units)` and bias, for a shortlist."""
        return self.embedding.embeddings, None

    def compute_output_spec(
        self, tokens: keras.KerasTensor, *args: Any, **kwargs: Any
    ) -> keras.KerasTensor:
        return keras.KerasTensor((*tokens.shape, self.vocabulary_size), "float32")

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "vocabulary_size": self.vocabulary_size,
            "units": self.units,
        }
