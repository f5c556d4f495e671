"""How long a run lasts."""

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
    """Ctrl-C stopped `fit` between two steps. The model has its best weights so far."""


class Budget(keras.callbacks.Callback):
    """Stops a run at a number of steps or of seconds, or at Ctrl-C; and all workers at one step.

    Attributes:
        steps, seconds: What the run had spent at the end of its last step.
    """

    def __init__(
        self, replicas: Replicas, steps_per_epoch: int, max_steps: float, max_seconds: float
    ) -> None:
        super().__init__()
        self.replicas = replicas
        self.steps_per_epoch = steps_per_epoch
        self.max_steps = max_steps
        self.max_seconds = max_seconds
        self._pressed = self._interrupted = self._cut_epoch = False
        self.resume(steps=0, seconds=0.0)

    def resume(self, steps: int, seconds: float) -> None:
        """Go on from what an earlier process spent."""
        self.steps, self.seconds = steps, seconds
        self._started: float | None = None

    @property
    def spent(self) -> float:
        """From 0 to 1, by the limit that is nearer."""
        return min(1.0, max(self.steps / self.max_steps, self.seconds / self.max_seconds))

    @contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Put off a first Ctrl-C, which in mid-step would leave the weights half changed."""

        def note(*_: Any) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._pressed = True
            with suppress(RuntimeError):  # The signal may have come in the middle of a print.
                print("\nStopping after this step. Ctrl-C again stops at once.", file=sys.stderr)

        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not is_default or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.replicas.highest(self._pressed)[0]:  # It came during the last step.
            raise Interrupted

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._stride = self.model.steps_per_execution  # On JAX, `self.model` is slow to ask for.

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self.steps = max(self.steps, epoch * self.steps_per_epoch)  # After a BackupAndRestore.
        self._resumed_inside = self._stride == 1 and self.steps % self.steps_per_epoch > 0

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self._interrupted or (self._pressed and self.replicas.workers == 1):
            raise Interrupted

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        self.steps += self._stride
        if self._started is None:  # The first step is mostly tracing, which teaches nothing.
            self._started = time.monotonic() - self.seconds
        self.seconds, pressed = self.replicas.highest(
            time.monotonic() - self._started, self._pressed
        )
        self._interrupted = bool(pressed)
        # Keras would give a resumed epoch all its steps, and so move every later validation.
        self._cut_epoch = self._resumed_inside and self.steps % self.steps_per_epoch == 0
        if self.spent == 1 or self._cut_epoch:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if self._cut_epoch:
            self.model.stop_training = self.spent == 1
