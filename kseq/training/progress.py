"""The display of a run on standard error: a line per epoch and, on a terminal, a progress bar."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import rich.console
import rich.progress

from kseq.training.budget import Budget


@contextmanager
def progress_callbacks(budget: Budget, enabled: bool) -> Iterator[list[keras.callbacks.Callback]]:
    """Returns a context that gives the callbacks that display a run, or none unless `enabled`.

    The terminal is restored however the run ends.
    """
    if not enabled:
        yield []
        return
    progress = _Progress(budget)
    with progress.bar:
        yield [progress]


class _Progress(keras.callbacks.Callback):
    """A callback whose progress bar covers the whole budget. Keras's own covers one epoch."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self.console = rich.console.Console(stderr=True, soft_wrap=True, highlight=False)
        self.bar = rich.progress.Progress(
            console=self.console, transient=True, disable=not self.console.is_terminal
        )
        self.task = self.bar.add_task("tracing", total=1)
        self.next_line_time = 0.0

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        if self.budget.steps:
            self.console.print(f"Resuming at step {self.budget.steps}.")

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        text = f"step {self.budget.steps}  loss {float((logs or {})['loss']):.3f}"
        self.bar.update(self.task, completed=self.budget.spent, description=text)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if self.budget.seconds < self.next_line_time and not self.model.stop_training:
            return  # The epochs of a small data set would flood the screen.
        self.next_line_time = self.budget.seconds + 2
        elapsed = datetime.timedelta(seconds=round(self.budget.seconds))
        values = "  ".join(f"{name} {_format_value(value)}" for name, value in (logs or {}).items())
        line = f"epoch {epoch + 1}  step {self.budget.steps}  {elapsed}  {values}"
        self.console.print(line, markup=False)


def _format_value(value: Any) -> str:
    """Formats a logged value. A metric such as `F1Score` has one number for each class."""
    return " ".join(f"{number:.4f}" for number in np.ravel(value))
