"""Shazeer et al. (2017), "The Sparsely-Gated Mixture-of-Experts Layer"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.feed_forward import FeedForward
from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class MixtureOfExperts(keras.layers.Layer):
    """Several `FeedForward` networks, of which a learnt gate picks a few for each vector.

    Every expert is computed, and the gate zeroes the others, as a file's shapes cannot follow
    the gate. So time grows with `experts`.

    Args:
        chosen: The experts that a vector gets.
        balance_weight: Of a loss in training that keeps all experts in use: the squared
            coefficient of variation of their total gates.
        hidden_units, activation, gated, use_bias: Of each expert.

    >>> MixtureOfExperts(experts=4, hidden_units=16)(ops.ones((2, 5, 8))).shape[-1]
    8
    """

    def __init__(
        self,
        experts: int,
        hidden_units: int,
        activation: str = "relu",
        gated: bool = False,
        use_bias: bool = True,
        chosen: int = 2,
        balance_weight: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 2 <= chosen <= experts:  # The gate of a lone expert is always 1, and cannot learn.
            raise ValueError(f"Expected 2 <= chosen <= experts; got {chosen} and {experts}.")
        self.chosen, self.balance_weight = chosen, balance_weight
        self.experts = [
            FeedForward(hidden_units, activation, gated, use_bias, dtype=self.dtype_policy)
            for _ in range(experts)
        ]
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        shape = (input_shape[-1], len(self.experts))
        self.gate = self.add_weight(shape, "glorot_uniform", name="gate", autocast=False)
        for expert in self.experts:
            expert.build(input_shape)

    def gates(self, inputs: Tensor) -> Tensor:
        """Each expert's share of each vector, `(..., experts)`."""
        scores = ops.matmul(ops.cast(inputs, "float32"), self.gate)  # Half precision would tie.
        lowest = ops.stop_gradient(ops.top_k(scores, self.chosen)[0][..., -1:])
        return ops.softmax(scores - 1e9 * ops.cast(scores < lowest, "float32"))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        gates = self.gates(inputs)
        if training:
            real = gates if mask is None else gates * ops.cast(mask[..., None], "float32")
            totals = ops.sum(ops.reshape(real, (-1, len(self.experts))), axis=0)
            spread = ops.divide_no_nan(ops.var(totals), ops.square(ops.mean(totals)))
            self.add_loss(self.balance_weight * spread)
        shares = ops.split(ops.cast(gates, inputs.dtype), len(self.experts), axis=-1)
        return sum(share * one(inputs) for share, one in zip(shares, self.experts, strict=True))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        own = {"chosen": self.chosen, "balance_weight": self.balance_weight}
        first = self.experts[0].get_config()
        return {**first, **super().get_config(), "experts": len(self.experts), **own}
