"""The shared parts of sequence-level objectives, which score whole outputs."""

from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops
from keras.random import SeedGenerator

from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.layers import GlobalScores
from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward, reward_function
from kseq.networks import Decoder
from kseq.objectives.base import Inputs, Objective, token_mean
from kseq.objectives.host import call_on_host
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.search import Beam, Greedy, Sampling, Scorer, Search
from kseq.search.base import is_possible
from kseq.search.wrapping import with_length_limits

_MIN_DEVIATION = 1e-4  # Keeps rounding errors among equal rewards from becoming a gradient.


class TargetCodec(Protocol):
    """The parts of a `Seq2Seq`'s codec that an objective needs to read its outputs."""

    special_ids: SpecialIds
    target_tokenizer: Tokenizer | None

    def as_text(self, tokens: list[int]) -> str: ...


class Seq2SeqModel(Protocol):
    """The parts of a `kseq.Seq2Seq` that an objective needs to generate and score outputs."""

    codec: TargetCodec
    decoder: Decoder
    global_scores: GlobalScores | None
    max_target_length: int
    search: Search
    dtype_policy: keras.DTypePolicy

    def __call__(self, inputs: Inputs, training: bool = False) -> Tensor: ...
    def encode(self, source: Tensor) -> tuple[Tensor, Tensor]: ...
    def network_scorer(self, memory: Tensor, memory_mask: Tensor) -> Scorer: ...


class PairBatch:
    """A batch of training pairs, with methods to generate other outputs for it and to score them.

    Outputs are padded ids of shape `(batch, outputs, time)`, each with its end token. They are
    generated and scored without dropout, so that the gradient belongs to the model that generated
    them.

    Attributes:
        model: The model that is being trained.
        ids: The model's pad, start and end ids.
        gold: The target outputs, shape `(batch, 1, time)`.
        lengths: The targets' lengths, including the end token, shape `(batch,)`.
        limits: The position at which a generated output's end token is forced, shape `(batch,)`.
        weights: The weight of each target token, shape `(batch, time)`.
    """

    def __init__(self, model: Seq2SeqModel, source: Tensor, gold: Tensor, weights: Tensor) -> None:
        self.model, self.ids, self.weights = model, model.codec.special_ids, weights
        self.gold = ops.cast(gold, "int32")[:, None]
        self.lengths = ops.sum(ops.cast(self.token_mask(self.gold)[:, 0], "int32"), axis=1)
        # A runaway output would cost more than all the others, and teach no more than its start.
        self.limits = ops.minimum(_with_headroom(self.lengths), model.max_target_length)
        self._memory = model.encode(source)

    def token_mask(self, outputs: Tensor) -> Tensor:
        """Returns 1.0 for each token of `outputs`, and 0.0 for padding."""
        return ops.cast(ops.not_equal(outputs, self.ids.pad), "float32")

    def mean(self, values: Tensor) -> Tensor:
        """Returns the weighted mean of one value per pair, ignoring rows that fill the batch."""
        return token_mean(values, self.weights[:, 0])

    def scorer(self) -> Scorer:
        """Returns the model's scorer for these sources. No gradient flows to the encoder."""
        return self.model.network_scorer(*map(ops.stop_gradient, self._memory))

    def generate(
        self, search: Search, seed: SeedGenerator | None = None, scorer: Scorer | None = None
    ) -> tuple[Tensor, Tensor]:
        """Returns the outputs of `search`, and a mask `(batch, outputs)` of those that exist.

        `seed` is used if the search samples. `scorer` replaces the model's own.
        """
        scorer = replace(with_length_limits(scorer or self.scorer(), self.limits), attends=False)
        if isinstance(search, Sampling):
            shape = (ops.shape(self.gold)[0] * search.num_results, search.max_steps(scorer))
            found = search.draw(scorer, keras.random.uniform(shape, dtype="float32", seed=seed))
        else:
            found = search(scorer)
        time = self.gold.shape[2]
        longest = ops.max(found.length) if time is None else _with_headroom(time)
        return found.tokens[:, :, : longest + 1], is_possible(ops.stop_gradient(found.score))

    def with_gold(self, outputs: Tensor, exists: Tensor) -> tuple[Tensor, Tensor]:
        """Returns `outputs` and their mask `exists`, with the gold output put first in each."""
        time = ops.shape(outputs)[2]
        if self.gold.shape[2] is None or time < self.gold.shape[2]:
            time = self.gold.shape[2] or ops.maximum(time, ops.shape(self.gold)[2])

        def padded(ids: Tensor) -> Tensor:
            filler = ops.full((*ops.shape(ids)[:2], time), self.ids.pad, "int32")
            return ops.concatenate([ids, filler], axis=2)[:, :, :time]

        exists = ops.concatenate([ops.ones_like(exists[:, :1]), exists], axis=1)
        return ops.concatenate([padded(self.gold), padded(outputs)], axis=1), exists

    def decoder_inputs(self, outputs: Tensor) -> Tensor:
        """Returns `outputs` shifted right after the start token, `(batch * outputs, time)`."""
        flat = ops.reshape(outputs, (-1, ops.shape(outputs)[2]))
        return ops.concatenate([ops.full_like(flat[:, :1], self.ids.start), flat], axis=1)[:, :-1]

    def logits(self, outputs: Tensor) -> Tensor:
        """Returns the teacher-forced logits of `outputs`, `(batch * outputs, time, vocabulary)`."""
        memory, mask = (ops.repeat(part, outputs.shape[1], axis=0) for part in self._memory)
        return self.model.decoder(self.decoder_inputs(outputs), memory, memory_mask=mask)

    def token_scores(self, outputs: Tensor) -> Tensor:
        """Returns the model's score for each token of `outputs`, and zero on padding."""
        logits = self.logits(outputs)
        flat = ops.reshape(outputs, ops.shape(logits)[:2])
        scores = -smoothed_cross_entropy(logits, flat, 0.0)
        if self.model.global_scores is not None:
            scores = self.model.global_scores.score_tokens(gather_tokens(logits, flat), scores)
        return ops.reshape(scores, ops.shape(outputs)) * self.token_mask(outputs)

    def rewards(self, reward: Reward, outputs: Tensor, references: Tensor | None = None) -> Tensor:
        """Returns the reward of each output, shape `(batch, outputs)`.

        Each is compared with the gold output, or with its own one of `references` if they are
        given.
        """
        function, ids, codec = reward_function(reward), self.ids, self.model.codec

        def to_text(row: tuple[int, ...]) -> str:
            return codec.as_text([token for token in row if token not in (ids.pad, ids.end)])

        def score_pairs(*sides: np.ndarray) -> np.ndarray:
            read, score = cache(to_text), cache(function)  # Samples and prefixes often repeat.
            texts = [[[read(tuple(row)) for row in rows] for rows in s.tolist()] for s in sides]
            return np.asarray(np.frompyfunc(score, 2, 1)(*(np.array(s, object) for s in texts)))

        references = self.gold if references is None else references
        return call_on_host(score_pairs, outputs[:, :, 0], outputs, references)

    def deviation(self, advantages: Tensor) -> Tensor:
        """Returns the root mean square of `advantages` `(batch, outputs)`, which is never zero.

        In this unit, a loss does not depend on the reward's scale.
        """
        return ops.sqrt(self.mean(ops.mean(ops.square(advantages), axis=1))) + _MIN_DEVIATION


def _with_headroom(length: Tensor) -> Tensor:
    """Returns the length allowed for a generated output whose target has `length` tokens."""
    return length * 3 // 2 + 2


def gather_tokens(values: Tensor, tokens: Tensor) -> Tensor:
    """Returns the entry of `values` `(..., vocabulary)` for each of `tokens` `(...)`."""
    return ops.take_along_axis(values, tokens[..., None], axis=-1)[..., 0]


def distinct_mask(outputs: Tensor, exists: Tensor) -> Tensor:
    """Returns a mask `(batch, outputs)` of the outputs that exist and repeat no earlier one."""
    same = ops.all(ops.equal(outputs[:, :, None], outputs[:, None]), axis=3) & exists[:, None]
    earlier = np.tri(outputs.shape[1], k=-1, dtype=bool)
    return exists & ~ops.any(ops.logical_and(same, earlier), axis=2)


class SequenceObjective(Objective):
    """The base class of objectives that fine-tune a `Seq2Seq` on whole outputs.

    The model should first be trained by likelihood. A subclass implements `sequence_loss`.

    The validation loss is one minus the mean reward of the model's best output, because the
    training losses say little about a model's quality.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both as text,
            for which higher is better. Ids are passed as numbers separated by spaces.
        likelihood_weight: The weight of the token-level cross-entropy, which keeps the model
            fluent.
        label_smoothing: The label smoothing of that cross-entropy.
        seed: The random seed for sampling.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Attributes:
        config_names: The names of a subclass's own arguments, which `get_config` saves.
    """

    learning_rate_scale = 0.1
    config_names: tuple[str, ...] = ()

    def __init__(
        self,
        reward: Reward = "bleu",
        *,
        likelihood_weight: float,
        label_smoothing: float = 0.1,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_jit = keras.backend.backend() == "jax"  # TensorFlow's XLA calls no Python.
        reward_function(reward)
        if likelihood_weight < 0 or not 0 <= label_smoothing < 1:
            raise ValueError(
                "likelihood_weight cannot be negative, and label_smoothing is 0 to below 1."
            )
        self.reward = reward
        self.likelihood_weight, self.label_smoothing = likelihood_weight, label_smoothing
        self.seed, self.random = seed, SeedGenerator(seed)
        self.steps = self.add_weight((), "zeros", trainable=False, autocast=False, name="steps")

    def attach(self, model: Seq2SeqModel) -> None:
        """Raises `ValueError` unless `model` is a `Seq2Seq`."""
        if not hasattr(model, "network_scorer"):
            raise ValueError(f"{type(self).__name__} is for a Seq2Seq, not {type(model).__name__}.")

    def sequence_loss(self, batch: PairBatch, logits: Tensor) -> Tensor:
        """Returns the scalar loss. `logits` are the model's for the gold outputs, with dropout."""
        raise NotImplementedError(f"{type(self).__name__} must define sequence_loss.")

    def compute(
        self, model: Seq2SeqModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Returns `sequence_loss` plus the weighted cross-entropy, and counts one training step."""
        loss = self.sequence_loss(PairBatch(model, inputs[0], targets, weights), logits)
        self.steps.assign_add(1.0)
        if self.likelihood_weight:
            losses = smoothed_cross_entropy(logits, targets, self.label_smoothing)
            loss += self.likelihood_weight * token_mean(losses, weights)
        return loss

    def validate(
        self, model: Seq2SeqModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Returns one minus the mean reward of the model's best outputs."""
        batch = PairBatch(model, inputs[0], targets, weights)
        search: Search = Greedy()
        if isinstance(model.search, Beam):
            search = replace(model.search, coverage_penalty=0.0, min_length=0)
        outputs, _ = batch.generate(search)
        return 1 - batch.mean(batch.rewards(self.reward, outputs[:, :1])[:, 0])

    def get_config(self) -> Config:
        names = ("reward", "likelihood_weight", "label_smoothing", "seed", *self.config_names)
        own = {name: getattr(self, name) for name in names}
        return {**super().get_config(), "own": keras.saving.serialize_keras_object(own)}

    @classmethod
    def from_config(cls, config: Config) -> "SequenceObjective":
        arguments = dict(config)
        return cls(**keras.saving.deserialize_keras_object(arguments.pop("own")), **arguments)


def num_outputs(search: object, minimum: int, kinds: tuple[type, ...] = (Beam, Sampling)) -> int:
    """Returns the number of outputs that `search` finds for each source.

    Raises:
        ValueError: If `search` is not one of `kinds`, or finds fewer than `minimum` outputs.
    """
    if not isinstance(search, kinds) or (count := vars(search)["num_results"]) < minimum:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"Expected {names} with num_results of at least {minimum}, not {search}.")
    return int(count)
