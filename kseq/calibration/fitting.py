"""Fit a calibrator to held-out tokens, by their likelihood."""

from collections.abc import Iterable
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.calibration.calibrators import Calibrator, Focus
from kseq.layers.types import Tensor

_GROUPS, _STEPS, _BATCH = 48, 800, 1024
_FLOOR = 1e-30  # In place of a probability of zero.


class Forced(NamedTuple):
    """A model's view of one pair, given each right token before it predicts the next."""

    tokens: np.ndarray  # (time,) The target, with its end token.
    scores: np.ndarray  # (time, vocabulary)
    attention: np.ndarray | None  # (time, source)
    focus: Focus | None  # Each (time, 1)


def fit_calibrator(kind: type[Calibrator], pairs: Iterable[Forced], end_id: int) -> Calibrator:
    """The calibrator of this `kind` under which the tokens of `pairs` are likeliest."""
    rows = []
    for pair in pairs:
        rows.append(_summary(pair, end_id))
        size = pair.scores.shape[1]
    table = np.random.default_rng(0).permutation(np.concatenate(rows)).astype("float32")
    fit = _Fit(kind, np.log(np.diff(_edges(size))).astype("float32"))
    rate = keras.optimizers.schedules.CosineDecay(0.05, _STEPS)
    fit.compile(keras.optimizers.Adam(rate), loss=lambda _, losses: losses)
    starts = range(0, _STEPS * _BATCH, _BATCH)
    batches = (table.take(range(at, at + _BATCH), axis=0, mode="wrap") for at in starts)
    fit.fit(((one, one[:, 0]) for one in batches), steps_per_epoch=_STEPS, shuffle=False, verbose=0)
    numbers = vars(kind.from_free(fit.free.value))
    return kind(**keras.tree.map_structure(lambda one: round(float(one), 5), numbers))


def _edges(size: int) -> np.ndarray:
    """Where the groups start and end, among the ranked tokens other than the end."""
    return np.unique(np.geomspace(1, size, _GROUPS).round().astype(int) - 1)


def _summary(pair: Forced, end_id: int) -> np.ndarray:
    """A row a token: its focus, whether it is the end, and some log-probabilities.

    They are its own, the end's, and the means of groups of the others. The likeliest stand alone,
    and the groups grow with the rank, so that memory does not follow the vocabulary.
    """
    probabilities, edges = np.exp(pair.scores), _edges(pair.scores.shape[1])
    ranked = np.sort(np.delete(probabilities, end_id, axis=1))[:, ::-1]
    means = np.add.reduceat(ranked, edges[:-1], axis=1) / np.diff(edges)
    right = np.take_along_axis(probabilities, pair.tokens[:, None], axis=1)
    logs = np.log(np.maximum(np.hstack([right, probabilities[:, [end_id]], means]), _FLOOR))
    focus = pair.focus or np.zeros((2, len(right), 1))
    return np.hstack([*focus, pair.tokens[:, None] == end_id, logs])[right[:, 0] > 0]


class _Fit(keras.Model):
    """Returns the negative log-likelihood of each row of `_summary`."""

    def __init__(self, kind: type[Calibrator], log_counts: np.ndarray) -> None:
        super().__init__(name="fit", dtype="float32")
        self.kind, self.log_counts = kind, np.append(np.float32(0), log_counts)
        start = keras.initializers.Constant(list(kind.start))
        self.free = self.add_weight(shape=(len(kind.start),), initializer=start)

    def call(self, rows: Tensor) -> Tensor:
        calibrator, focus = self.kind.from_free(self.free), Focus(rows[:, :1], rows[:, 1:2])
        right = calibrator.logits(rows[:, 3:4], rows[:, 2:3], focus)
        is_end = np.eye(len(self.log_counts), dtype="float32")[0]
        groups = calibrator.logits(rows[:, 4:], is_end, focus)
        return ops.logsumexp(groups + self.log_counts, axis=1) - right[:, 0]
