"""Vinyals et al. (2016), "Order Matters: Sequence to Sequence for Sets"."""

from typing import Any

import keras
from keras import ops

from kseq.data.tokenizers.tokenizer import NUM_RESERVED_IDS
from kseq.layers.types import Config, Tensor
from kseq.objectives.base import Inputs, Objective, token_mean
from kseq.objectives.likelihood import smoothed_cross_entropy
from kseq.objectives.sequence import PairBatch, Seq2SeqModel
from kseq.search import Greedy, Sampling, Scorer
from kseq.search.base import IMPOSSIBLE
from kseq.search.wrapping import wrapped


@keras.saving.register_keras_serializable("kseq")
class AnyOrder(Objective):
    """The likelihood of targets that are sets of words or ids, in an order that the model picks.

    In training, the model samples the order from left to right, among the items that remain. In
    validation it takes its likeliest item at each step. So the loss does not depend on the order in
    which the items are given. Only items that the vocabulary lacks keep that order: they come last,
    spelt in bytes.

    Args:
        uniform_steps: The number of first training steps in which all orders are equally likely.
            Without them, a model keeps whichever order it happens to start with.
        seed: The random seed for sampling.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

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

    def attach(self, model: Seq2SeqModel) -> None:
        """Raises `ValueError` unless `model` is a `Seq2Seq` with targets of whole words or ids."""
        if not hasattr(model, "network_scorer"):
            raise ValueError(f"AnyOrder is for a Seq2Seq, not {type(model).__name__}.")
        if (tokenizer := model.codec.target_tokenizer) and tokenizer.kind != "word":
            raise ValueError(
                'AnyOrder would shuffle the pieces of a word. Give for_data tokenizer="word", '
                'or ("subword", "word") for the targets alone.'
            )

    def compute(
        self, model: Seq2SeqModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Returns the cross-entropy of the targets in a sampled order, and counts one step."""
        batch = PairBatch(model, inputs[0], targets, weights)
        scorer = _unused_items_scorer(batch, ops.cast(self.steps >= self.uniform_steps, "float32"))
        self.steps.assign_add(1.0)
        order, _ = batch.generate(Sampling(), self.random, scorer)
        return _order_loss(batch, inputs[0], order, training=True)

    def validate(
        self, model: Seq2SeqModel, inputs: Inputs, targets: Tensor, logits: Tensor, weights: Tensor
    ) -> Tensor:
        """Returns the cross-entropy of the targets in the order that greedy search picks."""
        batch = PairBatch(model, inputs[0], targets, weights)
        order, _ = batch.generate(Greedy(), scorer=_unused_items_scorer(batch, 1.0))
        return _order_loss(batch, inputs[0], order, training=False)

    def get_config(self) -> Config:
        return {**super().get_config(), "uniform_steps": self.uniform_steps, "seed": self.seed}


def _unused_items_scorer(batch: PairBatch, score_scale: Tensor) -> Scorer:
    """Returns a scorer that allows only the target's unused items, and then its bytes and its end.

    It supports one hypothesis per source. The model's scores are multiplied by `score_scale`, so at
    0 all the remaining items are equally likely.
    """
    size, ids, gold = batch.model.decoder.vocabulary_size, batch.ids, batch.gold[:, 0]
    gold = ops.where(ops.equal(gold, ids.pad), ids.end, gold)
    is_text = batch.model.codec.target_tokenizer is not None
    is_item = gold >= NUM_RESERVED_IDS if is_text else ops.not_equal(gold, ids.end)
    item_mask = ops.cast(is_item, "float32")[..., None]
    items = ops.sum(ops.one_hot(gold, size, dtype="float32") * item_mask, axis=1)
    # With the items sorted to the front, each later position holds its own byte or the end token.
    time = ops.shape(gold)[1]
    order = ops.argsort(ops.arange(time) - time * ops.cast(is_item, "int32"), axis=1)
    fixed_tokens = ops.take_along_axis(gold, order, axis=1)

    def change(
        tokens: Tensor, position: Tensor, scores: Tensor, _: Tensor, remaining: Tensor
    ) -> tuple[Tensor, Tensor]:
        remaining -= ops.one_hot(tokens, size, dtype="float32") * ops.cast(position > 0, "float32")
        forced = ops.take(fixed_tokens, ops.minimum(position, time - 1), axis=1)
        forced = ops.one_hot(forced, size, dtype="float32")
        allowed = ops.where(ops.any(remaining > 0, axis=1, keepdims=True), remaining, forced)
        return ops.where(allowed > 0, scores * score_scale, IMPOSSIBLE), remaining

    return wrapped(batch.scorer(), change, lambda rows, length: items)


def _order_loss(batch: PairBatch, source: Tensor, order: Tensor, training: bool) -> Tensor:
    """Returns the mean cross-entropy of the reordered targets `order`, shape `(batch, 1, time)`."""
    order = order[:, :, : ops.shape(batch.gold)[2]]
    logits = batch.model((source, batch.decoder_inputs(order)), training=training)
    return token_mean(smoothed_cross_entropy(logits, order[:, 0], 0.0), batch.weights)
