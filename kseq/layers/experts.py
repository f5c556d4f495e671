"""The layer of Shazeer et al. (2017), "The Sparsely-Gated Mixture-of-Experts Layer"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.feed_forward import FeedForward
from kseq.layers.types import Config, Shape, Tensor


@keras.saving.register_keras_serializable("kseq")
class MixtureOfExperts(keras.layers.Layer):
    """Several `FeedForward` networks, of which a learnt gate selects a few for each vector.

    Every expert is computed, and the gate zeroes those that it did not select, because the shapes
    in an exported file cannot depend on the gate. So the running time grows with `experts`.

    Args:
        experts: The number of experts.
        hidden_units: The hidden width of each expert.
        activation: The name of each expert's activation, as in `FeedForward`.
        gated: Whether each expert is a gated linear unit, as in `FeedForward`.
        use_bias: Whether the experts' projections have a bias.
        chosen: The number of experts that are selected for each vector, from 2 to `experts`.
        balance_weight: The weight of a training loss that keeps all experts in use. That loss is
            the squared coefficient of variation of the experts' summed gates.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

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
        """Returns each expert's weight for each vector, shape `(..., experts)`."""
        scores = ops.matmul(ops.cast(inputs, "float32"), self.gate)  # Half precision would tie.
        cutoff = ops.stop_gradient(ops.top_k(scores, self.chosen)[0][..., -1:])
        return ops.softmax(scores - 1e9 * ops.cast(scores < cutoff, "float32"))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Returns the gated sum of the experts' outputs. In training, adds the balancing loss."""
        gates = self.gates(inputs)
        if training:
            unmasked = gates if mask is None else gates * ops.cast(mask[..., None], "float32")
            totals = ops.sum(ops.reshape(unmasked, (-1, len(self.experts))), axis=0)
            imbalance = ops.divide_no_nan(ops.var(totals), ops.square(ops.mean(totals)))
            self.add_loss(self.balance_weight * imbalance)
        shares = ops.split(ops.cast(gates, inputs.dtype), len(self.experts), axis=-1)
        return sum(gate * expert(inputs) for gate, expert in zip(shares, self.experts, strict=True))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        gating = {"chosen": self.chosen, "balance_weight": self.balance_weight}
        expert_config = self.experts[0].get_config()
        return {**expert_config, **super().get_config(), "experts": len(self.experts), **gating}
