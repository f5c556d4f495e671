"""Early stopping and checkpoint averaging."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from kseq.training.budget import Budget
from kseq.training.monitor import as_loss

# An epoch of a small data set is a few noisy steps, too few to say that learning has ended.
_LEAST_PATIENCE_STEPS = 200


class Snapshot(NamedTuple):
    loss: float
    weights: list[np.ndarray]


class KeepBest(keras.callbacks.Callback):
    """Keeps the `count` weights that validate best, and stops when `monitor` no longer improves."""

    def __init__(
        self, count: int, patience: int | None, budget: Budget, monitor: str = "val_loss"
    ) -> None:
        super().__init__()
        self.count = count
        self.patience = patience
        self.budget = budget
        self.monitor = monitor
        self.snapshots: list[Snapshot] = []  # Best first.
        self.best_loss = float("inf")
        self.best_step = 0
        self.misses = 0

    @property
    def out_of_patience(self) -> bool:
        waited = self.budget.steps - self.best_step >= _LEAST_PATIENCE_STEPS
        return self.patience is not None and self.misses >= max(1, self.patience) and waited

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if not logs or self.monitor not in logs or not math.isfinite(logs["val_loss"]):
            return
        loss = as_loss(self.monitor, logs[self.monitor])
        self.misses += 1
        if loss < self.best_loss:
            self.best_loss, self.best_step, self.misses = loss, self.budget.steps, 0
        self.snapshots.append(Snapshot(loss, self.model.get_weights()))
        self.snapshots = sorted(self.snapshots, key=lambda snapshot: snapshot.loss)[: self.count]
        if self.out_of_patience:
            self.model.stop_training = True

    def _mean(self) -> list[np.ndarray]:
        versions = zip(*(snapshot.weights for snapshot in self.snapshots), strict=True)
        return [np.mean(arrays, axis=0) for arrays in versions]

    def candidates(self) -> list[list[np.ndarray]]:
        """Returns the weights, besides its last, that `choose` may give a model."""
        return [self.snapshots[0].weights, self._mean()] if self.snapshots else []

    def choose(self, model: keras.Model, validate: Callable[[], float]) -> None:
        """Give `model` the best of: its last weights, the best snapshot, the snapshots' mean."""
        if not self.snapshots:
            return

        def present() -> Snapshot:
            loss = as_loss(self.monitor, validate())
            return Snapshot(loss if math.isfinite(loss) else math.inf, model.get_weights())

        candidates = [present(), self.snapshots[0]]
        if len(self.snapshots) > 1:
            model.set_weights(self._mean())
            candidates.append(present())
        model.set_weights(min(candidates, key=lambda candidate: candidate.loss).weights)
