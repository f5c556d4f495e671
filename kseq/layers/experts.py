"""The layer of Shazeer et al. (2017), "The Sparsely-Gated Mixture-of-Experts Layer"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.dispatch import one_hot, run_in_blocks, run_in_groups, run_together
from kseq.layers.feed_forward import FeedForward
from kseq.layers.types import Config, Shape, Tensor

_FEW_VECTORS = 8  # Up to so many, as in a decoding step, are not worth sorting by expert.


@keras.saving.register_keras_serializable("kseq")
class MixtureOfExperts(keras.layers.Layer):
    """Several `FeedForward` networks, of which a learnt gate selects a few for each vector.

    Only the selected experts are computed. An expert takes any number of vectors, so none is
    dropped, and a vector's output does not depend on the others.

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
        # On TensorFlow, shapes follow the gate's choices, which XLA does not allow.
        self.supports_jit = keras.backend.backend() != "tensorflow"

    def build(self, input_shape: Shape) -> None:
        shape = (input_shape[-1], len(self.experts))
        self.gate = self.add_weight(shape, "glorot_uniform", name="gate", autocast=False)
        for expert in self.experts:
            expert.build(input_shape)

    def gates(self, inputs: Tensor) -> Tensor:
        """Returns each expert's weight for each vector, shape `(..., experts)`."""
        return self._spread(*self._choose(inputs))

    def call(self, inputs: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        """Returns the gated sum of the experts' outputs. In training, adds the balancing loss."""
        vectors = ops.reshape(inputs, (-1, inputs.shape[-1]))
        weights, choices = self._choose(vectors)
        if training:
            real = 1.0 if mask is None else ops.cast(ops.reshape(mask, (-1, 1)), "float32")
            totals = ops.sum(self._spread(weights * real, choices), axis=0)
            imbalance = ops.divide_no_nan(ops.var(totals), ops.square(ops.mean(totals)))
            self.add_loss(self.balance_weight * imbalance)
        weights = ops.cast(weights, vectors.dtype)
        if vectors.shape[0] is not None and vectors.shape[0] <= _FEW_VECTORS:
            outputs = run_together(self.experts, vectors, self._spread(weights, choices))
        else:
            run = run_in_blocks if self.supports_jit else run_in_groups
            outputs = run(self.experts, vectors, choices, training)
            outputs = ops.sum(outputs * ops.expand_dims(weights, -1), axis=1)
        return ops.reshape(outputs, ops.shape(inputs))

    def _choose(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the weights and the indices of each vector's experts, shape `(..., chosen)`."""
        scores = ops.matmul(ops.cast(inputs, "float32"), self.gate)  # Half precision would tie.
        best, choices = ops.top_k(scores, self.chosen)
        return ops.softmax(best), choices

    def _spread(self, weights: Tensor, choices: Tensor) -> Tensor:
        """Returns the weights of all experts, which are zero for those not among `choices`."""
        is_chosen = one_hot(choices, len(self.experts), weights.dtype)
        return ops.sum(ops.expand_dims(weights, -1) * is_chosen, axis=-2)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        gating = {"chosen": self.chosen, "balance_weight": self.balance_weight}
        expert_config = self.experts[0].get_config()
        return {**expert_config, **super().get_config(), "experts": len(self.experts), **gating}
