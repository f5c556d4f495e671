"""The limits on a run's steps and time, and the handling of Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras

from kseq.training.replicas import Replicas


class Interrupted(KeyboardInterrupt):
    """Raised when Ctrl-C stops `fit` between two steps. The model has its best weights so far."""


class Budget(keras.callbacks.Callback):
    """A callback that stops a run after a number of steps or seconds, or at Ctrl-C.

    All workers stop at the same step.

    Attributes:
        steps: The number of steps that the run has taken.
        seconds: The run's training time at the end of its last step.
    """

    def __init__(
        self, replicas: Replicas, steps_per_epoch: int, max_steps: float, max_seconds: float
    ) -> None:
        super().__init__()
        self.replicas = replicas
        self.steps_per_epoch = steps_per_epoch
        self.max_steps = max_steps
        self.max_seconds = max_seconds
        self._got_ctrl_c = self._interrupted = self._ends_epoch = False
        self.resume(steps=0, seconds=0.0)

    def resume(self, steps: int, seconds: float) -> None:
        """Continues counting from the steps and seconds that an earlier run has used."""
        self.steps, self.seconds = steps, seconds
        self._start_time: float | None = None

    @property
    def spent(self) -> float:
        """The fraction of the budget that is used, from 0 to 1, by whichever limit is nearer."""
        by_steps = self.steps / self.max_steps if self.max_steps else 1.0
        return min(1.0, max(by_steps, self.seconds / self.max_seconds))

    @contextmanager
    def deferring_ctrl_c(self) -> Iterator[None]:
        """Returns a context in which the first Ctrl-C raises `Interrupted` only after the step.

        In the middle of a step, it would leave the weights half updated.
        """

        def on_sigint(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._got_ctrl_c = True
            with suppress(RuntimeError):  # The signal may have come in the middle of a print.
                print("\nStopping after this step. Ctrl-C again stops at once.", file=sys.stderr)

        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not is_default or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, on_sigint)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.replicas.max_over_workers(self._got_ctrl_c)[0]:  # Pressed during the last step.
            raise Interrupted

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._stride = self.model.steps_per_execution  # Reading `self.model` is slow on JAX.

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self.steps = max(self.steps, epoch * self.steps_per_epoch)  # After a BackupAndRestore.
        self._resumed_mid_epoch = self._stride == 1 and self.steps % self.steps_per_epoch > 0

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self._interrupted or (self._got_ctrl_c and self.replicas.workers == 1):
            raise Interrupted

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        """Counts the step, agrees on the time with the other workers, and stops at a limit."""
        self.steps += self._stride
        if self._start_time is None:  # The first step is mostly tracing, so it is not timed.
            self._start_time = time.monotonic() - self.seconds
        self.seconds, pressed = self.replicas.max_over_workers(
            time.monotonic() - self._start_time, self._got_ctrl_c
        )
        self._interrupted = bool(pressed)
        # Keras would give a resumed epoch all its steps, and so move every later validation.
        self._ends_epoch = self._resumed_mid_epoch and self.steps % self.steps_per_epoch == 0
        if self.spent == 1 or self._ends_epoch:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        """Lets the run continue if `stop_training` was set only to end a resumed epoch on time."""
        if self._ends_epoch:
            self.model.stop_training = self.spent == 1
