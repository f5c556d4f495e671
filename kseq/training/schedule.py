"""The default optimizer, and the schedule of its learning rate."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import keras

from kseq._keras_internals import set_jax_optimizer_value


def default_optimizer() -> keras.optimizers.Optimizer:
    """Returns Muon (Jordan et al. 2024) for matrices and Adam for the rest, with clipping."""
    return keras.optimizers.Muon(
        weight_decay=0.1, adam_weight_decay=0.01, adam_beta_2=0.98, global_clipnorm=1.0
    )


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Schedule:
    """A learning rate that warms up, holds, and then falls linearly to zero as the budget ends.

    Keras's schedules know only the step, so they cannot end well with a budget in minutes.

    Args:
        peak: The highest learning rate.
        warmup_steps: The number of optimizer steps over which the rate rises to `peak`.
        decay: The fraction of the budget over which the rate falls. With 0 the rate depends on the
            step alone, so two runs in a row equal one run of their joint length.

    >>> schedule = Schedule(peak=1.0, warmup_steps=10, decay=0.5)
    >>> [schedule.rate(step, spent=step / 100) for step in (0, 30, 75)]
    [0.1, 1.0, 0.5]
    """

    peak: float
    warmup_steps: int = 100
    decay: float = 0.7

    def __post_init__(self) -> None:
        if not (self.peak > 0 and self.warmup_steps >= 0 and 0 <= self.decay <= 1):
            raise ValueError(f"Expected peak > 0, warmup_steps >= 0, 0 <= decay <= 1; got {self}.")

    def rate(self, step: int, spent: float) -> float:
        """Returns the learning rate at a point of a run.

        Args:
            step: The number of updates that the optimizer has made.
            spent: The fraction of the run's budget that is used, from 0 to 1.
        """
        if step < self.warmup_steps:
            return self.peak * (step + 1) / self.warmup_steps
        return self.peak * (min(1.0, (1 - spent) / self.decay) if self.decay else 1.0)

    def scaled(self, share: float) -> "Schedule":
        """Returns a copy with `peak` and `warmup_steps` multiplied by `share`."""
        return replace(self, peak=self.peak * share, warmup_steps=round(self.warmup_steps * share))

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schedule":
        return cls(**config)


class FollowSchedule(keras.callbacks.Callback):
    """A callback that sets the optimizer's learning rate before each step.

    Args:
        schedule: The schedule to follow.
        position: A function that returns the arguments of `Schedule.rate` for the next step.
    """

    def __init__(self, schedule: Schedule, position: Callable[[], tuple[int, float]]) -> None:
        super().__init__()
        self.schedule = schedule
        self.position = position

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        optimizer = self.model.optimizer
        optimizer.learning_rate = self.schedule.rate(*self.position())  # Raises if not settable.
        self._rate = optimizer.learning_rate
        self._rate_index = list(map(id, optimizer.variables)).index(id(self._rate))

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        self._rate.assign(self.schedule.rate(*self.position()))
        set_jax_optimizer_value(self, self._rate_index, self._rate.value)
