"""The state of one call of `fit`, and the callbacks and epochs that it gives Keras's loop."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import keras

from kseq.data.files import PathLike
from kseq.training.adapter import accumulation_steps
from kseq.training.budget import Budget, Interrupted
from kseq.training.checkpoint import Checkpoint
from kseq.training.devices import replicas_of
from kseq.training.divergence import DivergedError, DivergenceGuard
from kseq.training.early_stopping import KeepBest
from kseq.training.memory import TrimHeap
from kseq.training.schedule import FollowSchedule
from kseq.training.starting_point import StartingSettings
from kseq.training.state import set_state
from kseq.training.validation import Validation

_MAX_EPOCHS = 10**9  # For a run whose only limit is its time.
_CHIEF_ONLY_CALLBACKS = (
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.TensorBoard,
    keras.callbacks.CSVLogger,
    keras.callbacks.ProgbarLogger,
    keras.callbacks.RemoteMonitor,
)
_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class Run:
    """One call of `fit`: its budget, best weights, checkpoint and callbacks.

    `steps_per_pass` is the number of batches in the data. `start` has the model's settings before
    the run, or is None if the run need not improve it. The other arguments are those of
    `TaskModel.fit`.

    Attributes:
        first_batch: The index in the data of the batch for the run's step 0.
        initial_steps: The steps of the epochs before `initial_epoch`, which count as taken.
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
        validation: Validation,
        start: StartingSettings | None,
    ) -> None:
        if epochs is None and steps is None and minutes is None:
            steps = model.default_steps(steps_per_pass)
        steps_per_epoch = steps_per_epoch or steps_per_pass
        self.initial_steps = initial_epoch * steps_per_epoch
        last_step = self.initial_steps + (math.inf if steps is None else steps)
        max_steps = min(last_step, (epochs or math.inf) * steps_per_epoch)
        self.model, self.replicas = model, replicas_of(model)
        self.budget = Budget(self.replicas, steps_per_epoch, max_steps, 60 * (minutes or math.inf))
        self.budget.resume(self.initial_steps, 0.0)
        self.best = KeepBest(average_best, patience, self.budget, validation.monitor)
        self._validate, self._starting_settings = validation.measure, start or StartingSettings()
        self._must_beat_start = bool(start and average_best and validation.batches is not None)
        if self._must_beat_start:  # Random weights are not worth going back to.
            is_trained = bool(model.changed_weights_checksum())
            self._must_beat_start = bool(self.replicas.max_over_workers(is_trained)[0])
        self._guard = DivergenceGuard(self.budget)
        self._checkpoint: Checkpoint | None = None
        self._user_callbacks = self._check_callbacks(callbacks)
        self._group_size = accumulation_steps(model)
        # A second `fit` continues in the data where the first ended.
        updates = int(keras.ops.convert_to_numpy(model.optimizer.iterations))
        self.first_batch = updates * self._group_size - self.initial_steps

    def _check_callbacks(self, callbacks: Sequence[keras.callbacks.Callback]) -> list[object]:
        """Returns the user's callbacks that this worker runs, and raises for any that conflict."""

        def has(*kinds: type) -> bool:
            return any(isinstance(callback, kinds) for callback in callbacks)

        if self.model.schedule and has(*_RATE_CALLBACKS):
            raise ValueError(
                "A callback sets the learning rate, and so does the model's schedule. "
                "First call compile(optimizer=...), which has no schedule."
            )
        if self.replicas.workers > 1 and has(keras.callbacks.BackupAndRestore):
            raise ValueError("Every worker would write the backup. Give fit a checkpoint instead.")
        skipped = () if self.replicas.is_chief else _CHIEF_ONLY_CALLBACKS
        return [callback for callback in callbacks if not isinstance(callback, skipped)]

    @property
    def next_batch(self) -> int:
        """The index in the data of the batch for the next step."""
        return self.first_batch + self.budget.steps

    def begin(self, data_fingerprint: Callable[[], str], checkpoint: PathLike | None) -> None:
        """Checks that all workers have the same data and settings, and restores any `checkpoint`.

        `data_fingerprint` returns a string that identifies the run's batches.
        """
        if self.replicas.workers > 1:
            plan = data_fingerprint(), self._settings(), checkpoint is None
            if not self.replicas.all_equal(plan):
                raise ValueError("The workers differ in their data or settings. Give all the same.")
        if checkpoint is not None:
            self._checkpoint = Checkpoint(
                checkpoint, data_fingerprint(), self.model, self.budget, self.best, self.first_batch
            )
            self._checkpoint.restore()
            self.first_batch = self._checkpoint.first_batch

    def _settings(self) -> list[object]:
        """Returns the settings that must be the same on all workers."""
        budget, best, model = self.budget, self.best, self.model
        rate = model.schedule or float(keras.ops.convert_to_numpy(model.optimizer.learning_rate))
        limits = [budget.steps_per_epoch, budget.max_steps, budget.max_seconds, best.patience]
        class_names = [type(part).__name__ for part in (model.optimizer, model.objective)]
        return [self.first_batch, self._group_size, best.count, rate, *limits, *class_names]

    def callbacks(self, scoring: Sequence[object], progress: Sequence[object]) -> list[object]:
        """Returns all callbacks of the run, each after those that it depends on."""
        callbacks = [TrimHeap(), self.budget, self._guard, *scoring, self.best]
        if self.model.schedule:
            callbacks.append(FollowSchedule(self.model.schedule, self._schedule_position))
        return [*callbacks, *filter(None, [self._checkpoint]), *progress, *self._user_callbacks]

    def _schedule_position(self) -> tuple[int, float]:
        """Returns the arguments of `Schedule.rate`: the optimizer's step, and the budget used."""
        return self.next_batch // self._group_size, self.budget.spent

    def epochs_left(self) -> range:
        """Returns the range of epochs still to train. It is empty if a resumed run had ended."""
        budget = self.budget
        first = budget.steps // budget.steps_per_epoch
        if budget.steps and (budget.spent == 1 or self.best.out_of_patience):
            return range(first, first)
        return range(first, math.ceil(min(budget.max_steps / budget.steps_per_epoch, _MAX_EPOCHS)))

    @property
    def best_step(self) -> int:
        """The number of steps after which the run validated best."""
        return 0 if self.best.kept_start else max(0, self.best.best_step - self.initial_steps)

    @contextmanager
    def guarding_start(self) -> Iterator[None]:
        """Returns a context around all of the run, which notes the weights that it has to beat.

        If it does not, the model gets its earlier settings back too, with a warning.
        """
        is_first_step = self.budget.steps == self.initial_steps  # Else a checkpoint has the start.
        if self._must_beat_start and is_first_step and self.budget.spent < 1:
            self.best.start = self.model.get_weights()
        try:
            yield
        finally:
            if self.best.kept_start:
                self._starting_settings.restore()
                warnings.warn(
                    f"Training did not improve {self.best.monitor}, so the model keeps its earlier "
                    f"weights. {self._starting_settings.advice}",
                    stacklevel=4,
                )

    @contextmanager
    def restoring_best_weights(self) -> Iterator[None]:
        """Returns a context for Keras's loop that leaves the model with its best weights.

        That also holds after Ctrl-C or divergence.
        """
        restore_best = partial(
            self.best.restore_best, self.model, self._validate, self._starting_settings
        )
        try:
            with self.budget.deferring_ctrl_c():
                yield
        except Interrupted:
            if self._checkpoint:
                self._checkpoint.save()
            restore_best()
            raise
        except DivergedError:
            set_state(self.model, self._guard.state or ())
            restore_best()
            raise
        except KeyboardInterrupt:  # It may have come mid-step, with the weights half updated.
            if self.best.snapshots:
                self.model.set_weights(self.best.snapshots[0].weights)
            raise
        callbacks = self._user_callbacks
        if not any(getattr(callback, "restore_best_weights", False) for callback in callbacks):
            restore_best()
