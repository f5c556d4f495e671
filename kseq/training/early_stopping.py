"""Early stopping and checkpoint averaging."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from kseq.training.budget import Budget
from kseq.training.monitor import as_loss
from kseq.training.starting_point import StartingSettings

# An epoch of a small data set is a few noisy steps, too few to say that learning has ended.
_MIN_PATIENCE_STEPS = 200


class Snapshot(NamedTuple):
    """A copy of a model's weights, and their monitored value, for which lower is better."""

    loss: float
    weights: list[np.ndarray]


class KeepBest(keras.callbacks.Callback):
    """A callback that keeps the best weights, and stops the run when `monitor` no longer improves.

    Args:
        count: The number of snapshots to keep for averaging.
        patience: The number of validations without a new best after which the run stops, or None
            to never stop.
        budget: The run's budget, which counts the steps.
        monitor: The name in the logs of the value that ranks the weights.

    Attributes:
        start: The weights that the run has to beat, or None if it began with random ones.
        kept_start: Whether `restore_best` went back to those weights.
    """

    def __init__(
        self, count: int, patience: int | None, budget: Budget, monitor: str = "val_loss"
    ) -> None:
        super().__init__()
        self.count = count
        self.patience = patience
        self.budget = budget
        self.monitor = monitor
        self.snapshots: list[Snapshot] = []  # Best first.
        self.start: list[np.ndarray] | None = None
        self.kept_start = False
        self.best_loss = float("inf")
        self.best_step = 0
        self.bad_epochs = 0

    @property
    def out_of_patience(self) -> bool:
        """Whether `patience` validations, and enough steps, have passed without a new best."""
        waited = self.budget.steps - self.best_step >= _MIN_PATIENCE_STEPS
        return waited and self.patience is not None and self.bad_epochs >= max(1, self.patience)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Takes a snapshot after a finite validation, and stops the run if patience has run out."""
        if not logs or self.monitor not in logs or not math.isfinite(logs["val_loss"]):
            return
        loss = as_loss(self.monitor, logs[self.monitor])
        self.bad_epochs += 1
        if loss < self.best_loss:
            self.best_loss, self.best_step, self.bad_epochs = loss, self.budget.steps, 0
        self.snapshots.append(Snapshot(loss, self.model.get_weights()))
        self.snapshots = sorted(self.snapshots, key=lambda snapshot: snapshot.loss)[: self.count]
        if self.out_of_patience:
            self.model.stop_training = True

    def _mean_weights(self) -> list[np.ndarray]:
        """Returns the mean of each weight over the snapshots."""
        versions = zip(*(snapshot.weights for snapshot in self.snapshots), strict=True)
        return [np.mean(arrays, axis=0) for arrays in versions]

    def candidates(self) -> list[list[np.ndarray]]:
        """Returns the weights that `restore_best` may give a model in place of its last ones."""
        best = [self.snapshots[0].weights, self._mean_weights()] if self.snapshots else []
        return best if self.start is None else [*best, self.start]

    def restore_best(
        self, model: keras.Model, validate: Callable[[], float], settings: StartingSettings
    ) -> None:
        """Gives `model` the best of its last weights, the best snapshot and the snapshots' mean.

        If none of them beats `start`, it gets those weights back.

        Args:
            model: The model whose weights are replaced.
            validate: A function that returns the monitored value for the model's current weights.
            settings: The settings with which `start` is validated.
        """
        if not self.snapshots and self.start is None:
            return

        def current_snapshot() -> Snapshot:
            loss = as_loss(self.monitor, validate())
            return Snapshot(loss if math.isfinite(loss) else math.inf, model.get_weights())

        candidates = [current_snapshot(), *self.snapshots[:1]]
        if len(self.snapshots) > 1:
            model.set_weights(self._mean_weights())
            candidates.append(current_snapshot())
        best = min(candidates, key=lambda candidate: candidate.loss)
        if self.start is not None:
            model.set_weights(self.start)
            with settings.scoring():
                self.kept_start = current_snapshot().loss <= best.loss
        if not self.kept_start:
            model.set_weights(best.weights)
