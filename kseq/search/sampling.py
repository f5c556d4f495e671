"""Random sampling of outputs, with temperature, top-k and top-p."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import keras
import numpy as np
from keras import ops

from kseq.search.base import Found, Scorer, Search, Tensor, take_rows
from kseq.search.beam import MAX_WIDTH
from kseq.search.greedy import Choose, decode_stepwise
from kseq.search.history import build_found
from kseq.search.top_k import top_k_flat

_NUM_SHIFTS = 65_521  # A prime, so that the sources' keys spread over all the shifts.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Sampling(Search):
    """A search that draws each token at random, according to its probability.

    The samples are returned best first, including duplicates. They depend only on their source and
    on `seed`. Their scores are the model's own, whatever the settings.

    Args:
        temperature: The scores are divided by it, so values below 1 favour the likelier tokens.
        top_k: If given, only this many of the likeliest tokens can be drawn.
        top_p: After `top_k`, only the fewest tokens that hold this share of the probability can be
            drawn (Holtzman et al. 2020).
        num_results: The number of samples for each source.
        seed: The random seed.
        min_length: The fewest tokens in an output, not counting the end token.
        max_length: The most tokens in an output. By default it is the model's limit.

    >>> Sampling(temperature=0.7, top_p=0.9, seed=1).num_results
    1
    """

    exports: ClassVar[bool] = False

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    num_results: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.001 <= self.temperature <= 1000:
            raise ValueError(f"temperature must be 0.001 to 1000, not {self.temperature}.")
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {self.top_k}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0, to 1, not {self.top_p}.")
        if not 1 <= self.num_results <= MAX_WIDTH:
            raise ValueError(f"num_results must be 1 to {MAX_WIDTH}, not {self.num_results}.")
        if self.seed < 0:
            raise ValueError(f"seed cannot be negative, but is {self.seed}.")

    @property
    def width(self) -> int:
        """The number of hypotheses for each source, like the width of a beam."""
        return self.num_results

    def __call__(self, scorer: Scorer) -> Found:
        return self.draw(scorer, self._uniform(scorer))

    def chooser(self, scorer: Scorer) -> Choose:
        """Returns the function that makes one step's draw."""
        return partial(self._choose, self._uniform(scorer))

    def _uniform(self, scorer: Scorer) -> Tensor:
        # The numbers come from fixed tables. A generator's would depend on the rest of the batch.
        random, steps = np.random.default_rng(self.seed), self.max_steps(scorer)
        shifts = random.random(_NUM_SHIFTS, "float32")
        table = random.random((self.num_results, steps), "float32")
        keys = ops.zeros(ops.shape(scorer.source_mask)[:1], "int32") + scorer.source_keys
        indices = (keys[:, None] % _NUM_SHIFTS + ops.arange(steps)) % _NUM_SHIFTS
        uniform = (ops.take(shifts, indices)[:, None] + table) % 1
        return ops.reshape(uniform, (-1, steps))

    def draw(self, scorer: Scorer, uniform: Tensor) -> Found:
        """Samples outputs, using the random numbers `uniform` in [0, 1), shape `(rows, steps)`."""
        history = decode_stepwise(self, scorer, self.num_results, partial(self._choose, uniform))
        totals = ops.reshape(ops.sum(history["token_scores"], axis=1), (-1, self.num_results))
        totals, order = top_k_flat(totals, self.num_results)
        return build_found(take_rows(history, order), totals, self.max_steps(scorer), scorer)

    def _choose(self, uniform: Tensor, scores: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self._sample_tokens(scores, ops.take(uniform, position, axis=1))
        return tokens, ops.take_along_axis(scores, tokens[:, None], axis=1)[:, 0]

    def _sample_tokens(self, scores: Tensor, uniform: Tensor) -> Tensor:
        """Returns a token for each row, by looking up `uniform` in the cumulative distribution."""
        size, top_ids = scores.shape[1], None
        if self.top_k or self.top_p < 1:
            scores, top_ids = ops.top_k(scores, min(self.top_k or size, size))
        weights = ops.exp((scores - ops.max(scores, axis=1, keepdims=True)) / self.temperature)
        if self.top_p < 1:
            before = (ops.cumsum(weights, axis=1) - weights) / ops.sum(weights, axis=1)[:, None]
            weights = ops.where(before < self.top_p, weights, 0)
        cumulative = ops.cumsum(weights, axis=1)
        passed = ops.cast(cumulative < (1 - uniform[:, None]) * cumulative[:, -1:], "int32")
        columns = ops.sum(passed, axis=1, keepdims=True)
        return (columns if top_ids is None else ops.take_along_axis(top_ids, columns, axis=1))[:, 0]
