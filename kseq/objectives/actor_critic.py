"""Bahdanau et al. (2017), "An Actor-Critic Algorithm for Sequence Prediction"."""

from typing import Any

import keras
from keras import ops

from kseq.layers.types import Tensor
from kseq.metrics.rewards import Reward
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.objectives.sequence import (
    PairBatch,
    Seq2SeqModel,
    SequenceObjective,
    gather_tokens,
    num_outputs,
)
from kseq.search import Sampling

_CRITIC_SCALE = 0.1  # Logits are of the order of 1, and rewards differ by far less.
_TINY = 1e-20  # Keeps the logarithm of a padding token's probability finite.
_SPREAD_PENALTY = 1.0  # Keeps the advantage of a token that is never drawn near the average.


@keras.saving.register_keras_serializable("kseq")
class ActorCritic(SequenceObjective):
    """Actor-critic training, in which the model follows a critic's value for each next token.

    The critic sees the reference. It learns from the rewards of the model's samples, shaped as the
    gain of each token. Its targets are TD(lambda) returns, which are stable without the paper's
    delayed copies of the networks.

    A critic needs thousands of steps to learn, and a model that trusts it earlier follows noise. So
    the critic starts at zero, and REINFORCE supplies the part of each sample's reward that the
    critic missed (Gu et al. 2017, "Q-Prop").

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better.
        candidates: The search that samples the outputs. By default it is
            `Sampling(top_k=4, num_results=4)`.
        units: The width of the critic, a one-layer Transformer that is saved with the model.
        critic_steps: The number of first training steps in which only the critic learns from
            rewards.
        trace_decay: The lambda of TD(lambda). At 0 the targets trust the critic's next value, and
            at 1 they use only real rewards.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        **kwargs: `label_smoothing` for the cross-entropy, `seed` for sampling, and the arguments of
            `keras.layers.Layer`.

    >>> ActorCritic(critic_steps=1000).units
    64
    """

    config_names = ("candidates", "units", "critic_steps", "trace_decay")

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        candidates: Sampling | None = None,
        units: int = 64,
        critic_steps: int = 0,
        trace_decay: float = 0.8,
        likelihood_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(reward, likelihood_weight=likelihood_weight, **kwargs)
        if not 0 <= trace_decay <= 1:
            raise ValueError(f"trace_decay must be 0 to 1, not {trace_decay}.")
        self.candidates = candidates or Sampling(top_k=4, num_results=4)
        self.units, self.critic_steps, self.trace_decay = units, critic_steps, trace_decay
        self.outputs_per_pair = 2 * num_outputs(self.candidates, 1, (Sampling,))

    def attach(self, model: Seq2SeqModel) -> None:
        """Checks the model, and builds the critic for its vocabulary if there is none yet."""
        super().attach(model)
        if hasattr(self, "critic"):
            return
        shape, size = (None, None, self.units), model.decoder.vocabulary_size
        options: dict[str, Any] = {"dropout": 0.0, "dtype": model.dtype_policy}
        self.reader = TransformerEncoder(self.units, 1, **options)
        self.reader.build(shape)
        # The critic has one more output than there are tokens: the value of the prefix itself.
        self.critic = TransformerDecoder(size + 1, self.units, 1, **options)
        self.critic.build(shape[:2], shape)
        self.critic.stack.norm.gamma.assign(ops.zeros(self.units))

    def critic_estimates(self, batch: PairBatch, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the critic's value of each prefix, and its advantage for each next token.

        A value is the reward still to come, shape `(rows, time)`. An advantage is what a token adds
        to it, up to a constant, shape `(rows, time, vocabulary)`.
        """
        reference = ops.repeat(batch.gold[:, 0], outputs.shape[1], axis=0)
        mask = ops.not_equal(reference, batch.ids.pad)
        memory = self.reader(self.critic.embedding(reference), mask=mask)
        tokens = batch.decoder_inputs(outputs)
        estimates = _CRITIC_SCALE * self.critic(tokens, memory, memory_mask=mask)
        return estimates[..., -1], estimates[..., :-1]

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the critic's loss on sampled outputs, plus the actor's after `critic_steps`."""
        outputs, _ = batch.generate(self.candidates, self.random)
        tokens = ops.reshape(outputs, (-1, ops.shape(outputs)[2]))
        mask, policy = batch.token_mask(tokens), ops.softmax(batch.logits(outputs))
        values, advantages = self.critic_estimates(batch, outputs)
        baseline = ops.sum(ops.stop_gradient(policy) * advantages, axis=2)
        taken = gather_tokens(advantages, tokens) - baseline

        gains = self._reward_gains(batch, outputs)
        errors = values + taken - self.td_returns(gains, ops.stop_gradient(values) * mask)
        critic = ops.square(errors) + _SPREAD_PENALTY * ops.mean(ops.square(advantages), axis=2)

        rewards = ops.reshape(ops.sum(gains, axis=1), (-1, outputs.shape[1]))
        leads = _leads(rewards, ops.stop_gradient(values[:, 0]))
        missed = ops.reshape(leads, (-1, 1)) - ops.stop_gradient(taken)
        correction = missed * ops.log(gather_tokens(policy, tokens) + _TINY)
        expected = ops.sum(policy * ops.stop_gradient(advantages), axis=2)
        limits = ops.repeat(batch.limits, outputs.shape[1])[:, None]
        is_free = ops.arange(ops.shape(tokens)[1]) < limits  # A forced end token was no choice.
        # In the rewards' own unit, the cross-entropy would drown the actor's gradient.
        actor = ops.where(is_free, -(expected + correction) / batch.deviation(leads), 0)

        losses = critic + ops.cast(self.steps >= self.critic_steps, "float32") * actor
        by_pair = ops.reshape(ops.sum(losses * mask, axis=1), (-1, outputs.shape[1]))
        return batch.mean(ops.mean(by_pair, axis=1))

    def _reward_gains(self, batch: PairBatch, outputs: Tensor) -> Tensor:
        """Returns what each token adds to the reward of the prefix before it, `(rows, time)`."""
        rows, _, time = ops.shape(outputs)
        in_prefix = ops.arange(time) <= ops.arange(time)[:, None]
        prefixes = ops.where(in_prefix, outputs[:, :, None], batch.ids.pad)
        rewards = batch.rewards(self.reward, ops.reshape(prefixes, (rows, -1, time)))
        rewards = ops.reshape(rewards, (-1, time))
        return rewards - ops.pad(rewards, ((0, 0), (1, 0)))[:, :-1]

    def td_returns(self, gains: Tensor, values: Tensor) -> Tensor:
        """Returns the TD(lambda) targets. Both arguments are `(rows, time)`, zero after the end."""
        td_errors = gains + ops.pad(values, ((0, 0), (0, 1)))[:, 1:] - values
        steps = ops.arange(ops.shape(gains)[1])
        distance = ops.cast(steps[:, None] - steps, "float32")
        decays = ops.where(distance >= 0, ops.power(self.trace_decay, ops.relu(distance)), 0)
        return values + ops.matmul(td_errors, decays)


def _leads(rewards: Tensor, predicted: Tensor) -> Tensor:
    """Returns how far each of `rewards` `(batch, outputs)` is above the mean of its pair's others.

    A pair's only sample is compared with the reward that the critic `predicted`.
    """
    others = rewards.shape[1] - 1
    if not others:
        return rewards - predicted[:, None]
    return rewards - (ops.sum(rewards, axis=1, keepdims=True) - rewards) / others
