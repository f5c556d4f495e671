"""One call of `fit`, as callbacks and a range of epochs for Keras's loop."""

import math

import keras

from kseq.data.files import PathLike
from kseq.training.best import KeepBest
from kseq.training.budget import Budget
from kseq.training.checkpoint import Checkpoint
from kseq.training.schedule import FollowSchedule, Schedule

DEFAULT_EPOCHS = 40
DEFAULT_STEPS = 1500
_NO_END = 10**9  # Epochs, for a run that only its time ends.


class Run:
    """The arguments are those of `TaskModel.fit`."""

    def __init__(
        self,
        *,
        steps_per_epoch: int,
        epochs: int | None,
        steps: int | None,
        minutes: float | None,
        patience: int | None,
        average_best: int,
        schedule: Schedule | None,
    ) -> None:
        if epochs is None and steps is None and minutes is None:
            steps = max(DEFAULT_STEPS, DEFAULT_EPOCHS * steps_per_epoch)
        max_steps = min(steps or math.inf, (epochs or math.inf) * steps_per_epoch)
        self.steps_per_epoch = steps_per_epoch
        self.budget = Budget(max_steps, 60 * (minutes or math.inf))
        self.best = KeepBest(average_best, patience, self.budget)
        self.callbacks: list[keras.callbacks.Callback] = [self.budget, self.best]
        if schedule:
            self.callbacks.append(FollowSchedule(schedule, self.budget))

    def keep_in(self, path: PathLike, model: keras.Model, identity: str) -> None:
        """Go on from the checkpoint at `path`, if there is one, and keep it up to date."""
        checkpoint = Checkpoint(path, identity, self.budget, self.best)
        checkpoint.restore(model)
        self.callbacks.append(checkpoint)

    def epochs_left(self) -> range:
        first = self.budget.steps // self.steps_per_epoch
        if self.budget.steps and (self.budget.spent == 1 or self.best.out_of_patience):
            return range(first, first)
        return range(first, math.ceil(min(self.budget.max_steps / self.steps_per_epoch, _NO_END)))
