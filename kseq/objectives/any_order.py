"""Vinyals et al. (2016), "Order Matters: Sequence to Sequence for Sets"."""

from typing import Any

import keras
from keras import ops

from kseq.data.tokenizers.tokenizer import RESERVED
from kseq.layers.types import Config, Tensor
from kseq.objectives.base import Objective, token_mean
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import Batch
from kseq.search import Greedy, Sampling, Scorer
from kseq.search.base import IMPOSSIBLE
from kseq.search.wrapping import wrapped


@keras.saving.register_keras_serializable("kseq")
class AnyOrder(Objective):
    """For targets that are sets of words or ids: the likelihood of an order that the model picks.

    The model draws the order, from left to right among the items that are left. Validation takes
    its likeliest item at each step. So no loss depends on the order in which items are given.
    Only the items that the vocabulary lacks keep that order: they come last, spelt in bytes.

    Args:
        uniform_steps: For so many first steps all orders are drawn alike. Without that, a model
            keeps whichever it happens to start with.
        seed: For the draws.

    >>> AnyOrder(uniform_steps=500).uniform_steps
    500
    """

    def __init__(self, uniform_steps: int = 200, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if uniform_steps < 0:
            raise ValueError(f"uniform_steps cannot be negative, but is {uniform_steps}.")
        self.uniform_steps, self.seed = uniform_steps, seed
        self.random = keras.random.SeedGenerator(seed)
        self.steps = self.add_weight((), "zeros", trainable=False, autocast=False, name="steps")

    def attach(self, model: keras.Model) -> None:
        if not hasattr(model, "network_scorer"):
            raise ValueError(f"AnyOrder is for a Seq2Seq, not {type(model).__name__}.")
        if (tokenizer := model.codec.target_tokenizer) and tokenizer.kind != "word":
            raise ValueError(
                'AnyOrder would shuffle the pieces of a word. Give for_data tokenizer="word", '
                'or ("subword", "word") for the targets alone.'
            )

    def compute(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        batch = Batch(model, inputs[0], targets, weights)
        scorer = _among_unused(batch, ops.cast(self.steps >= self.uniform_steps, "float32"))
        self.steps.assign_add(1.0)
        return _loss(batch, inputs[0], batch.write(Sampling(), self.random, scorer)[0], True)

    def validate(
        self, model: keras.Model, inputs: Any, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        batch = Batch(model, inputs[0], targets, weights)
        order, _ = batch.write(Greedy(), scorer=_among_unused(batch, 1.0))
        return _loss(batch, inputs[0], order, False)

    def get_config(self) -> Config:
        return {**super().get_config(), "uniform_steps": self.uniform_steps, "seed": self.seed}


def _among_unused(batch: Batch, trust: Tensor) -> Scorer:
    """For one hypothesis a source. The model's scores count `trust` times."""
    size, ids, gold = batch.model.decoder.vocabulary_size, batch.ids, batch.gold[:, 0]
    gold = ops.where(ops.equal(gold, ids.pad), ids.end, gold)
    is_text = batch.model.codec.target_tokenizer is not None
    is_item = gold >= RESERVED if is_text else ops.not_equal(gold, ids.end)
    counted = ops.cast(is_item, "float32")[..., None]
    items = ops.sum(ops.one_hot(gold, size, dtype="float32") * counted, axis=1)
    # With the items moved to the front, each later place has the byte or the end that is due there.
    time = ops.shape(gold)[1]
    places = ops.argsort(ops.arange(time) - time * ops.cast(is_item, "int32"), axis=1)
    due = ops.take_along_axis(gold, places, axis=1)

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Any, left: Tensor
    ) -> tuple[Tensor, Tensor]:
        left -= ops.one_hot(tokens, size, dtype="float32") * ops.cast(position > 0, "float32")
        forced = ops.take(due, ops.minimum(position, time - 1), axis=1)
        forced = ops.one_hot(forced, size, dtype="float32")
        allowed = ops.where(ops.any(left > 0, axis=1, keepdims=True), left, forced)
        return ops.where(allowed > 0, scores * trust, IMPOSSIBLE), left

    return wrapped(batch.scorer(), change, lambda rows, length: items)


def _loss(batch: Batch, source: Tensor, order: Tensor, training: bool) -> Tensor:
    order = order[:, :, : ops.shape(batch.gold)[2]]
    logits = batch.model((source, batch.given(order)), training=training)
    return token_mean(smoothed_cross_entropy(logits, order[:, 0], 0.0), batch.weights)
