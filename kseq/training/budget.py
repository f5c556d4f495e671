"""How long a run lasts."""

import math
import time
from typing import Any

import keras


class Budget(keras.callbacks.Callback):
    """Stops a run at a number of steps or of seconds, and knows how much of it has passed."""

    def __init__(self, max_steps: float = math.inf, max_seconds: float = math.inf) -> None:
        super().__init__()
        self.max_steps = max_steps
        self.max_seconds = max_seconds
        self.resume(steps=0, seconds=0.0)

    def resume(self, steps: int, seconds: float) -> None:
        """Go on from what an earlier process spent."""
        self.steps = steps
        self._started = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def spent(self) -> float:
        """From 0 to 1, by the limit that is nearer."""
        return min(1.0, max(self.steps / self.max_steps, self.seconds / self.max_seconds))

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        self.steps += self.model.steps_per_execution
        if logs and not math.isfinite(logs["loss"]):
            raise FloatingPointError(
                f"The loss became {float(logs['loss'])} at step {self.steps}. "
                "Train again with a lower learning rate."
            )
        if self.spent == 1:
            self.model.stop_training = True
