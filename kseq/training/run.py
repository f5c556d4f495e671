"""One call of `fit`, as callbacks and a range of epochs for Keras's loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import keras

from kseq.data.files import PathLike
from kseq.training.adapter import accumulation_steps
from kseq.training.best import KeepBest
from kseq.training.budget import Budget, Interrupted
from kseq.training.checkpoint import Checkpoint
from kseq.training.last_good import DivergedError, LastGood
from kseq.training.replicas import replicas_of
from kseq.training.schedule import FollowSchedule
from kseq.training.state import set_state

DEFAULT_EPOCHS = 40
DEFAULT_STEPS = 1500
_NO_END = 10**9  # Epochs, for a run that only its time ends.
_WRITERS = (
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.TensorBoard,
    keras.callbacks.CSVLogger,
    keras.callbacks.ProgbarLogger,
    keras.callbacks.RemoteMonitor,
)
_RATE_SETTERS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class Run:
    """The arguments are those of `TaskModel.fit`.

    Attributes:
        first_batch: The place in the data of the run's step 0.
        initial_steps: Those of the epochs before `initial_epoch`, which count as taken.
    """

    def __init__(
        self,
        model: keras.Model,
        callbacks: Sequence[keras.callbacks.Callback],
        *,
        steps_per_pass: int,
        steps_per_epoch: int | None,
        epochs: int | None,
        initial_epoch: int,
        steps: int | None,
        minutes: float | None,
        patience: int | None,
        average_best: int,
        monitor: str,
    ) -> None:
        if epochs is None and steps is None and minutes is None:
            steps = max(DEFAULT_STEPS, DEFAULT_EPOCHS * steps_per_pass)
        steps_per_epoch = steps_per_epoch or steps_per_pass
        self.initial_steps = initial_epoch * steps_per_epoch
        last_step = self.initial_steps + (steps or math.inf)
        max_steps = min(last_step, (epochs or math.inf) * steps_per_epoch)
        self.model, self.replicas = model, replicas_of(model)
        self.budget = Budget(self.replicas, steps_per_epoch, max_steps, 60 * (minutes or math.inf))
        self.budget.resume(self.initial_steps, 0.0)
        self.best = KeepBest(average_best, patience, self.budget, monitor)
        self._last_good = LastGood(self.budget)
        self._checkpoint: Checkpoint | None = None
        self._users = self._checked(callbacks)
        self._group = accumulation_steps(model)
        # A second `fit` goes on in the data where the first ended.
        taken = int(keras.ops.convert_to_numpy(model.optimizer.iterations)) * self._group
        self.first_batch = taken - self.initial_steps

    def _checked(self, callbacks: Sequence[keras.callbacks.Callback]) -> list[object]:
        def has(*kinds: type) -> bool:
            return any(isinstance(one, kinds) for one in callbacks)

        if self.model.schedule and has(*_RATE_SETTERS):
            raise ValueError(
                "A callback sets the learning rate, and so does the model's schedule. "
                "First call compile(optimizer=...), which has no schedule."
            )
        if self.replicas.workers > 1 and has(keras.callbacks.BackupAndRestore):
            raise ValueError("Every worker would write the backup. Give fit a checkpoint instead.")
        return [one for one in callbacks if self.replicas.is_chief or not isinstance(one, _WRITERS)]

    @property
    def next_batch(self) -> int:
        return self.first_batch + self.budget.steps

    def begin(self, batches: Callable[[], str], checkpoint: PathLike | None) -> None:
        """Go on from the `checkpoint`, if there is one. `batches` identifies the run's data."""
        if self.replicas.workers > 1:
            plan = batches(), self._settings(), checkpoint is None
            if not self.replicas.agree(plan):
                raise ValueError("The workers differ in their data or settings. Give all the same.")
        if checkpoint is not None:
            self._checkpoint = Checkpoint(checkpoint, batches(), self)
            self._checkpoint.restore()

    def _settings(self) -> list[object]:
        budget, best, model = self.budget, self.best, self.model
        rate = model.schedule or float(keras.ops.convert_to_numpy(model.optimizer.learning_rate))
        length = [budget.steps_per_epoch, budget.max_steps, budget.max_seconds, best.patience]
        kinds = [type(one).__name__ for one in (model.optimizer, model.objective)]
        return [self.first_batch, self._group, best.count, rate, *length, *kinds]

    def callbacks(self, scoring: Sequence[object], showing: Sequence[object]) -> list[object]:
        """In the order in which each needs the work of those before it."""
        own = [self.budget, self._last_good, *scoring, self.best]
        if self.model.schedule:
            own.append(FollowSchedule(self.model.schedule, self._position))
        return [*own, *filter(None, [self._checkpoint]), *showing, *self._users]

    def _position(self) -> tuple[int, float]:
        return self.next_batch // self._group, self.budget.spent

    def epochs_left(self) -> range:
        budget = self.budget
        first = budget.steps // budget.steps_per_epoch
        if budget.steps and (budget.spent == 1 or self.best.out_of_patience):
            return range(first, first)
        return range(first, math.ceil(min(budget.max_steps / budget.steps_per_epoch, _NO_END)))

    @contextmanager
    def ending_with_the_best(self, validate: Callable[[], float]) -> Iterator[None]:
        """Around Keras's loop. `validate` gives the monitor's value for the present weights."""
        try:
            with self.budget.catching_ctrl_c():
                yield
        except Interrupted:
            if self._checkpoint:
                self._checkpoint.save()
            self.best.choose(self.model, validate)
            raise
        except DivergedError:
            set_state(self.model, self._last_good.state or ())
            self.best.choose(self.model, validate)
            raise
        except KeyboardInterrupt:  # At any moment, so the present weights may be half changed.
            if self.best.snapshots:
                self.model.set_weights(self.best.snapshots[0].weights)
            raise
        if not any(getattr(one, "restore_best_weights", False) for one in self._users):
            self.best.choose(self.model, validate)
