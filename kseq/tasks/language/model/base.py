"""What the recurrent language model and the Transformer share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from keras import ops

from kseq.data.batching.feeds import Arrays
from kseq.data.inputs import Item, as_items, normalize_spaces
from kseq.layers.types import Tensor
from kseq.metrics.text import TextScores
from kseq.models.base import TaskModel
from kseq.objectives import Likelihood, Objective
from kseq.search.constraints import banned_texts
from kseq.tasks.language.data.lines import as_stream
from kseq.tasks.language.data.predictor import LanguagePredictor
from kseq.tasks.seq2seq.model.text_generator import TextGenerator


class Continuer(TextGenerator, LanguagePredictor):
    """The base class of models whose source is a prompt, and whose output continues it."""

    task = "lm"
    reads_prompts = True
    has_targets = False

    @property
    def banned(self) -> Sequence[str]:
        """The phrases of the model's `Ban`s."""
        return banned_texts(self.constraints)

    def prompt_lengths(self, source: Tensor) -> Tensor:
        """Returns the tokens in each padded prompt, less the end token that the codec appends."""
        ids, places = self.special_ids, ops.arange(1, ops.shape(source)[1] + 1)
        lengths = ops.sum(ops.cast(ops.not_equal(source, ids.pad), "int32"), axis=1)
        is_closed = ops.any(ops.equal(source, ids.end) & ops.equal(places, lengths[:, None]), 1)
        return lengths - ops.cast(is_closed, "int32")

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        start, kind = [self.codec.special_ids.end], self.tokenizer.kind  # It starts a line.
        items = as_items(sources, "prompts")
        prompts = [
            normalize_spaces(x, kind).strip() or start if isinstance(x, str) else x for x in items
        ]
        return super().token_scores(prompts, targets)

    def preprocess(self, lines: Iterable[str]) -> Arrays:  # type: ignore[override]
        """Encodes lines as a batch of one row, for a call or for `train_on_batch`.

        Args:
            lines: The lines, in their order.

        Returns:
            `(ids, next ids)`, each of shape `(1, time)`.
        """
        stream = as_stream(self.tokenizer, lines)
        return np.roll(stream, 1)[None], stream[None]

    def make_output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        return TaskModel.make_output_scorer(self, x, y)

    def default_objective(self, loss: Any) -> Objective:
        is_plain = loss is None and not self.is_global
        return Likelihood(0.0) if is_plain else super().default_objective(loss)
