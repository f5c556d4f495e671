"""Maximum-likelihood fitting of a calibrator to held-out tokens."""

from collections.abc import Iterable
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.calibration.calibrators import AttentionSummary, Calibrator
from kseq.layers.types import Tensor

_GROUPS, _STEPS, _BATCH = 48, 800, 1024
_FLOOR = 1e-30  # It replaces a probability of zero, so that the logarithm is finite.


class TeacherForcedPair(NamedTuple):
    """A model's outputs for one pair under teacher forcing, where it reads the target's tokens."""

    tokens: np.ndarray  # (time,) The target, with its end token.
    scores: np.ndarray  # (time, vocabulary)
    attention: np.ndarray | None  # (time, source)
    focus: AttentionSummary | None  # Each (time, 1)


def fit_calibrator(
    kind: type[Calibrator], pairs: Iterable[TeacherForcedPair], end_id: int
) -> Calibrator:
    """Returns the calibrator of class `kind` under which the targets of `pairs` are likeliest."""
    rows = []
    for pair in pairs:
        rows.append(_summarise(pair, end_id))
        size = pair.scores.shape[1]
    table = np.random.default_rng(0).permutation(np.concatenate(rows)).astype("float32")
    model = _CalibratorModel(kind, np.log(np.diff(_group_edges(size))).astype("float32"))
    rate = keras.optimizers.schedules.CosineDecay(0.05, _STEPS)
    model.compile(keras.optimizers.Adam(rate), loss=lambda _, losses: losses)
    starts = range(0, _STEPS * _BATCH, _BATCH)
    batches = (table.take(range(start, start + _BATCH), axis=0, mode="wrap") for start in starts)
    with_targets = ((batch, batch[:, 0]) for batch in batches)  # The loss ignores the targets.
    model.fit(with_targets, steps_per_epoch=_STEPS, shuffle=False, verbose=0)
    fields = vars(kind.from_parameters(model.parameters.value))
    return kind(**keras.tree.map_structure(lambda value: round(float(value), 5), fields))


def _group_edges(size: int) -> np.ndarray:
    """Returns the boundaries of the groups into which the ranked tokens are pooled.

    `size` is the vocabulary's. The end token is in no group, and the groups grow geometrically.
    """
    return np.unique(np.geomspace(1, size, _GROUPS).round().astype(int) - 1)


def _summarise(pair: TeacherForcedPair, end_id: int) -> np.ndarray:
    """Returns a compact row for each target token, with all that the fit needs of its step.

    The columns are the attention's coverage and entropy, whether the target is the end token, and
    then the logarithms of these probabilities: the target's, the end token's, and the mean of each
    group of the tokens other than the end. The likeliest tokens are each a group of their own, and
    the groups grow with the rank, so that memory does not grow with the vocabulary.

    Targets with a probability of zero are left out.
    """
    probabilities, edges = np.exp(pair.scores), _group_edges(pair.scores.shape[1])
    ranked = np.sort(np.delete(probabilities, end_id, axis=1))[:, ::-1]
    means = np.add.reduceat(ranked, edges[:-1], axis=1) / np.diff(edges)
    target = np.take_along_axis(probabilities, pair.tokens[:, None], axis=1)
    logs = np.log(np.maximum(np.hstack([target, probabilities[:, [end_id]], means]), _FLOOR))
    focus = pair.focus or np.zeros((2, len(target), 1))
    return np.hstack([*focus, pair.tokens[:, None] == end_id, logs])[target[:, 0] > 0]


class _CalibratorModel(keras.Model):
    """A Keras model whose only weights are a calibrator's unconstrained parameters."""

    def __init__(self, kind: type[Calibrator], log_counts: np.ndarray) -> None:
        super().__init__(name="fit", dtype="float32")
        self.kind, self.log_counts = kind, np.append(np.float32(0), log_counts)
        start = keras.initializers.Constant(list(kind.initial_parameters))
        self.parameters = self.add_weight(shape=(len(kind.initial_parameters),), initializer=start)

    def call(self, rows: Tensor) -> Tensor:
        """Returns the negative log-likelihood of the target in each row from `_summarise`."""
        calibrator = self.kind.from_parameters(self.parameters)
        focus = AttentionSummary(rows[:, :1], rows[:, 1:2])
        target = calibrator.logits(rows[:, 3:4], rows[:, 2:3], focus)
        is_end = np.eye(len(self.log_counts), dtype="float32")[0]
        groups = calibrator.logits(rows[:, 4:], is_end, focus)
        return ops.logsumexp(groups + self.log_counts, axis=1) - target[:, 0]
