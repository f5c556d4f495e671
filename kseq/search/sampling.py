"""Draw outputs at random."""

from dataclasses import dataclass
from typing import ClassVar

import keras
import numpy as np
from keras import ops

from kseq.search.base import Found, Scorer, Search, Tensor, take_rows
from kseq.search.beam import MAX_WIDTH
from kseq.search.best import best
from kseq.search.greedy import walk
from kseq.search.history import results

_SHIFTS = 65_521  # A prime, so that sources' keys spread over all of them.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Sampling(Search):
    """Draws each token by its probability. The draws are returned best first, doubles included.

    A source's draws depend on it and on `seed` alone. Their scores are the model's own, whatever
    the settings.

    Attributes:
        temperature: Below 1 it favours the likelier tokens.
        top_k: If given, draw among so many of the likeliest.
        top_p: Then, among the fewest that hold this share (Holtzman et al. 2020).
        num_results: The draws for each source.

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
        return self.num_results

    def __call__(self, scorer: Scorer) -> Found:
        # Fixed tables, not a generator, whose numbers would depend on the rest of the batch.
        random, steps = np.random.default_rng(self.seed), self.most_steps(scorer)
        shifts = random.random(_SHIFTS, "float32")
        table = random.random((self.num_results, steps), "float32")
        keys = ops.zeros(ops.shape(scorer.source_mask)[:1], "int32") + scorer.source_keys
        places = (keys[:, None] % _SHIFTS + ops.arange(steps)) % _SHIFTS
        uniform = (ops.take(shifts, places)[:, None] + table) % 1
        return self.draw(scorer, ops.reshape(uniform, (-1, steps)))

    def draw(self, scorer: Scorer, uniform: Tensor) -> Found:
        """The outputs that the numbers `uniform` `(rows, most_steps)` in [0, 1) stand for."""

        def choose(scores: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
            tokens = self._tokens(scores, ops.take(uniform, position, axis=1))
            return tokens, ops.take_along_axis(scores, tokens[:, None], axis=1)[:, 0]

        history = walk(self, scorer, self.num_results, choose)
        totals = ops.reshape(ops.sum(history["token_scores"], axis=1), (-1, self.num_results))
        totals, order = best(totals, self.num_results)
        return results(take_rows(history, order), totals, self.most_steps(scorer), scorer)

    def _tokens(self, scores: Tensor, uniform: Tensor) -> Tensor:
        size, ranked = scores.shape[1], None
        if self.top_k or self.top_p < 1:
            scores, ranked = ops.top_k(scores, min(self.top_k or size, size))
        weights = ops.exp((scores - ops.max(scores, axis=1, keepdims=True)) / self.temperature)
        if self.top_p < 1:
            above = (ops.cumsum(weights, axis=1) - weights) / ops.sum(weights, axis=1)[:, None]
            weights = ops.where(above < self.top_p, weights, 0)
        edges = ops.cumsum(weights, axis=1)
        passed = ops.cast(edges < (1 - uniform[:, None]) * edges[:, -1:], "int32")
        places = ops.sum(passed, axis=1, keepdims=True)
        return (places if ranked is None else ops.take_along_axis(ranked, places, axis=1))[:, 0]
