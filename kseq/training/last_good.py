"""Survive a loss that turns NaN."""

import math
from typing import Any

import keras
import numpy as np

from kseq.training.budget import Budget
from kseq.training.state import finite_state, run_variables

# What a copy costs, by a rule and not by the clock, so that all workers copy at the same steps.
_SECONDS_A_VARIABLE, _SECONDS_A_NUMBER = 3e-5, 2e-9
_FREE_SECONDS, _MOST_TIME_SHARE = 0.2, 0.02  # Copies may take the first, plus this of the run.


class DivergedError(FloatingPointError):
    """The loss stopped being finite. The model has its last good weights, or its best."""


class LastGood(keras.callbacks.Callback):
    """Keeps a recent `state` from which a step had a finite loss, and stops at one that has not."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self.state: list[np.ndarray] | None = None
        self._on_trial: list[np.ndarray] | None = None

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        sizes = [math.prod(variable.shape) for variable in run_variables(self.model)]
        cost = _SECONDS_A_VARIABLE * len(sizes) + _SECONDS_A_NUMBER * sum(sizes)
        self._interval = cost / _MOST_TIME_SHARE
        self._due = self.budget.seconds - _FREE_SECONDS / _MOST_TIME_SHARE

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if self.budget.seconds >= self._due:
            self._on_trial = finite_state(self.model)
            self._due += self._interval

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if logs and not math.isfinite(logs["loss"]):
            self._stop(f"The loss became {float(logs['loss'])}")
        self.state, self._on_trial = self._on_trial or self.state, None

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self.state and finite_state(self.model) is None:  # No later loss would show it.
            self._stop("The weights stopped being finite")

    def _stop(self, cause: str) -> None:
        cause += f" at step {self.budget.steps}."
        if self.state is None:
            raise FloatingPointError(f"{cause} No step was good: check the data and the weights.")
        raise DivergedError(
            f"{cause} The last good weights are kept. Go on at a lower learning rate."
        )
