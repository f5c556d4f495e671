"""Bahdanau et al. (2017), "An Actor-Critic Algorithm for Sequence Prediction"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.objectives.sequence import Batch, SequenceObjective, outputs_of, picked
from kseq.search import Sampling

_SCALE = 0.1  # A new network's logits are about 1, and rewards differ by far less.
_SPREAD_PENALTY = 1.0  # Keeps the worth of a token that is never drawn near the average.


@keras.saving.register_keras_serializable("kseq")
class ActorCritic(SequenceObjective):
    """A critic that sees the reference says what each next token is worth; the model follows it.

    The critic learns from the rewards of the model's samples, shaped as each token's gain. Its
    targets are TD(lambda) returns, which are steady without the paper's delayed copies.

    Args:
        candidates: Draws the outputs.
        units: The width of the critic, a one-layer Transformer. It is saved with the model.
        critic_steps: For so many steps, only the critic learns from rewards.
        trace_decay: The lambda: 0 trusts the critic's next value, and 1 only real rewards.

    >>> ActorCritic(critic_steps=1000).units
    64
    """

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Sampling | None = None,
        units: int = 64,
        critic_steps: int = 100,
        trace_decay: float = 0.8,
        likelihood_weight: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if not 0 <= trace_decay <= 1:
            raise ValueError(f"trace_decay must be 0 to 1, not {trace_decay}.")
        self.candidates = candidates or Sampling(top_k=10)
        self.units, self.critic_steps, self.trace_decay = units, critic_steps, trace_decay
        self.outputs_per_pair = 4 * outputs_of(self.candidates, 1, (Sampling,))

    def attach(self, model: keras.Model) -> None:
        super().attach(model)
        if hasattr(self, "critic"):
            return
        shape, size = (None, None, self.units), model.decoder.vocabulary_size
        self.reader = TransformerEncoder(self.units, 1, dropout=0.0, dtype=model.dtype_policy)
        self.reader.build(shape)
        # One more output than there are tokens: the worth of the prefix itself.
        self.critic = TransformerDecoder(
            size + 1, self.units, 1, dropout=0.0, dtype=model.dtype_policy
        )
        self.critic.build(shape[:2], shape)

    def worths(self, batch: Batch, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The reward to come, `(rows, time)`, and what each next token adds, up to a constant."""
        reference = ops.repeat(batch.gold[:, 0], outputs.shape[1], axis=0)
        mask = ops.not_equal(reference, batch.ids.pad)
        memory = self.reader(self.critic.embedding(reference), mask=mask)
        both = _SCALE * self.critic(batch.given(outputs), memory, memory_mask=mask)
        return both[..., -1], both[..., :-1]

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        outputs, _ = batch.write(self.candidates, self.random)
        tokens = ops.reshape(outputs, (-1, ops.shape(outputs)[2]))
        real, policy = batch.real(tokens), ops.softmax(batch.logits(outputs))
        values, advantages = self.worths(batch, outputs)
        average = ops.sum(ops.stop_gradient(policy) * advantages, axis=2)
        taken = values + picked(advantages, tokens) - average

        returns = self.returns(self._gains(batch, outputs), ops.stop_gradient(values) * real)
        spread = ops.mean(ops.square(advantages), axis=2)
        critic = ops.square(taken - returns) + _SPREAD_PENALTY * spread
        actor = -ops.sum(policy * ops.stop_gradient(advantages), axis=2)
        losses = critic + ops.cast(self.steps >= self.critic_steps, "float32") * actor
        by_pair = ops.reshape(ops.sum(losses * real, axis=1), (-1, outputs.shape[1]))
        return batch.mean(ops.mean(by_pair, axis=1))

    def _gains(self, batch: Batch, outputs: Tensor) -> Tensor:
        """What each token adds to the reward of the prefix before it, `(rows, time)`."""
        rows, _, time = ops.shape(outputs)
        within = ops.arange(time) <= ops.arange(time)[:, None]
        prefixes = ops.where(within, outputs[:, :, None], batch.ids.pad)
        rewards = batch.rewards(self.reward, ops.reshape(prefixes, (rows, -1, time)))
        rewards = ops.reshape(rewards, (-1, time))
        return rewards - ops.pad(rewards, ((0, 0), (1, 0)))[:, :-1]

    def returns(self, gains: Tensor, values: Tensor) -> Tensor:
        """TD(lambda) targets. Both arguments are `(rows, time)`, and zero past the end."""
        surprises = gains + ops.pad(values, ((0, 0), (0, 1)))[:, 1:] - values
        places = ops.arange(ops.shape(gains)[1])
        ahead = ops.cast(places[:, None] - places, "float32")
        decays = ops.where(ahead >= 0, ops.power(self.trace_decay, ops.relu(ahead)), 0)
        return values + ops.matmul(surprises, decays)

    def settings(self) -> Config:
        names = ("candidates", "units", "critic_steps", "trace_decay")
        return {name: getattr(self, name) for name in names}
