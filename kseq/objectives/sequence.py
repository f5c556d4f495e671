"""What the objectives that judge whole outputs share."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Config, Tensor
from kseq.metrics.rewards import Reward, reward_function
from kseq.objectives.base import Objective, token_mean
from kseq.objectives.host import on_host
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.search import Beam, Greedy, Sampling, Scorer, Search
from kseq.search.base import is_possible
from kseq.search.wrapping import ending_by


class Batch:
    """A batch of pairs, with ways to write other outputs for it and to score them.

    Outputs are padded ids `(batch, outputs, time)`, each with its end token. They are written
    and scored with no dropout, so that the gradient is of the model that wrote them.

    Attributes:
        gold: The right outputs, `(batch, 1, time)`.
        lengths: Theirs, `(batch,)`.
        limits: The place at which an output's end token is forced, `(batch,)`.
        weights: Of each token, `(batch, time)`.
    """

    def __init__(self, model: Any, source: Tensor, targets: Tensor, weights: Tensor) -> None:
        self.model, self.ids, self.weights = model, model.codec.special_ids, weights
        self.gold = ops.cast(targets, "int32")[:, None]
        self.lengths = ops.sum(ops.cast(self.real(self.gold)[:, 0], "int32"), axis=1)
        # A runaway output would cost more than all the others, and teach no more than its start.
        self.limits = ops.minimum(_roomy(self.lengths), model.max_target_length)
        self._memory = model.encode(source)

    def real(self, outputs: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(outputs, self.ids.pad), "float32")

    def mean(self, values: Tensor) -> Tensor:
        """Of a value for each pair, without the rows that only fill the batch."""
        return token_mean(values, self.weights[:, 0])

    def scorer(self) -> Scorer:
        scorer: Scorer = self.model.network_scorer(*map(ops.stop_gradient, self._memory))
        return scorer

    def write(
        self, search: Search, seed: Any = None, scorer: Scorer | None = None
    ) -> tuple[Tensor, Tensor]:
        """What `search` finds, and which of the outputs exist, `(batch, outputs)`."""
        scorer = replace(ending_by(scorer or self.scorer(), self.limits), attends=False)
        if isinstance(search, Sampling):
            shape = (ops.shape(self.gold)[0] * search.num_results, search.most_steps(scorer))
            found = search.draw(scorer, keras.random.uniform(shape, dtype="float32", seed=seed))
        else:
            found = search(scorer)
        time = self.gold.shape[2]
        longest = ops.max(found.length) if time is None else _roomy(time)
        return found.tokens[:, :, : longest + 1], is_possible(ops.stop_gradient(found.score))

    def with_gold(self, outputs: Tensor, exist: Tensor) -> tuple[Tensor, Tensor]:
        """The right output, then the others."""
        time = ops.shape(outputs)[2]
        if self.gold.shape[2] is None or time < self.gold.shape[2]:
            time = self.gold.shape[2] or ops.maximum(time, ops.shape(self.gold)[2])

        def padded(ids: Tensor) -> Tensor:
            filler = ops.full((*ops.shape(ids)[:2], time), self.ids.pad, "int32")
            return ops.concatenate([ids, filler], axis=2)[:, :, :time]

        exist = ops.concatenate([ops.ones_like(exist[:, :1]), exist], axis=1)
        return ops.concatenate([padded(self.gold), padded(outputs)], axis=1), exist

    def given(self, outputs: Tensor) -> Tensor:
        """What the decoder reads before each token, `(batch * outputs, time)`."""
        flat = ops.reshape(outputs, (-1, ops.shape(outputs)[2]))
        return ops.concatenate([ops.full_like(flat[:, :1], self.ids.start), flat], axis=1)[:, :-1]

    def logits(self, outputs: Tensor) -> Tensor:
        """`(batch * outputs, time, vocabulary)`."""
        memory, mask = (ops.repeat(one, outputs.shape[1], axis=0) for one in self._memory)
        return self.model.decoder(self.given(outputs), memory, memory_mask=mask)

    def token_scores(self, outputs: Tensor) -> Tensor:
        """The model's score of each token, and zero on padding."""
        logits = self.logits(outputs)
        flat = ops.reshape(outputs, ops.shape(logits)[:2])
        scores = -smoothed_cross_entropy(logits, flat, 0.0)
        if self.model.global_scores is not None:
            scores = self.model.global_scores.of(picked(logits, flat), scores)
        return ops.reshape(scores, ops.shape(outputs)) * self.real(outputs)

    def rewards(self, reward: Reward, outputs: Tensor, references: Tensor | None = None) -> Tensor:
        """`(batch, outputs)`, against the right outputs or against one of `references` each."""
        function, ids, codec = reward_function(reward), self.ids, self.model.codec

        def text(row: np.ndarray) -> str:
            return str(codec.as_text(row[(row != ids.pad) & (row != ids.end)].tolist()))

        def judge(outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
            texts = [[list(map(text, rows)) for rows in side] for side in (outputs, references)]
            judged = np.frompyfunc(function, 2, 1)(*(np.array(side, object) for side in texts))
            return np.asarray(judged)

        references = self.gold if references is None else references
        return on_host(judge, outputs[:, :, 0], outputs, references)


def _roomy(length: Tensor) -> Tensor:
    return length * 3 // 2 + 2


def picked(values: Tensor, tokens: Tensor) -> Tensor:
    """Of `(..., vocabulary)`, the value of each of `tokens` `(...)`."""
    return ops.take_along_axis(values, tokens[..., None], axis=-1)[..., 0]


def firsts(outputs: Tensor, exist: Tensor) -> Tensor:
    """Which outputs exist, and equal no earlier one."""
    same = ops.all(ops.equal(outputs[:, :, None], outputs[:, None]), axis=3) & exist[:, None]
    earlier = np.tri(outputs.shape[1], k=-1, dtype=bool)
    return exist & ~ops.any(ops.logical_and(same, earlier), axis=2)


class SequenceObjective(Objective):
    """For a `Seq2Seq` that likelihood has trained. A subclass writes `sequence_loss`.

    The validation loss is one less the mean reward of the model's best output, as these losses
    themselves say little of a model's worth.

    Args:
        reward: "bleu", "chrf", "edit", or a function of an output and its reference, both text,
            for which higher is better. Ids come as numbers with spaces between.
        likelihood_weight: The weight of the usual token loss, which keeps the model fluent.
        label_smoothing: Of that loss.
        seed: For the samples.
    """

    rate_share = 0.1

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
        self.seed, self.random = seed, keras.random.SeedGenerator(seed)
        self.steps = self.add_weight(
            name="steps", shape=(), initializer="zeros", trainable=False, autocast=False
        )

    def attach(self, model: keras.Model) -> None:
        if not hasattr(model, "network_scorer"):
            raise ValueError(f"{type(self).__name__} is for a Seq2Seq, not {type(model).__name__}.")

    def sequence_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        """A scalar. `logits` are the model's for the right outputs, with dropout."""
        raise NotImplementedError(f"{type(self).__name__} must define sequence_loss.")

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        loss = self.sequence_loss(Batch(model, inputs[0], targets, weights), logits)
        self.steps.assign_add(1.0)
        if self.likelihood_weight:
            losses = smoothed_cross_entropy(logits, targets, self.label_smoothing)
            loss += self.likelihood_weight * token_mean(losses, weights)
        return loss

    def validate(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        batch = Batch(model, inputs[0], targets, weights)
        outputs, _ = batch.write(Beam(4, 0.0) if self.is_global else Greedy())
        return 1 - batch.mean(batch.rewards(self.reward, outputs)[:, 0])

    def settings(self) -> Config:
        """The subclass's own arguments."""
        return {}

    def get_config(self) -> Config:
        names = ("reward", "likelihood_weight", "label_smoothing", "seed")
        own = {name: getattr(self, name) for name in names} | self.settings()
        return {**super().get_config(), "own": keras.saving.serialize_keras_object(own)}

    @classmethod
    def from_config(cls, config: Config) -> "SequenceObjective":
        arguments = dict(config)
        return cls(**keras.saving.deserialize_keras_object(arguments.pop("own")), **arguments)


def outputs_of(search: Any, fewest: int, kinds: tuple[type, ...] = (Beam, Sampling)) -> int:
    """How many outputs `search` finds for a source, if it suits an objective."""
    if not isinstance(search, kinds) or (count := vars(search)["num_results"]) < fewest:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"Expected {names} with num_results of at least {fewest}, not {search}.")
    return int(count)
