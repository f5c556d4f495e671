"""Resume a run that was killed."""

import json
import time
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kseq.data.files import PathLike, replacing
from kseq.training.best import KeepBest, Snapshot
from kseq.training.budget import Budget

INTERVAL_SECONDS = 20.0
_MOST_TIME_SHARE = 0.02  # A large model is saved less often, to keep saving within this.


class Checkpoint(keras.callbacks.Callback):
    """Keeps all that a run is in one file: weights, optimizer, random state, best weights.

    The place in the data needs no record, as it follows from the optimizer's step.

    Args:
        run: Identifies the batches. A file from other batches or other shapes is refused.
    """

    def __init__(self, path: PathLike, run: str, budget: Budget, best: KeepBest) -> None:
        super().__init__()
        self.path = Path(path)
        self.run = run
        self.budget = budget
        self.best = best
        self._due = time.monotonic() + INTERVAL_SECONDS

    def restore(self, model: keras.Model) -> None:
        """Go on from the file, if there is one."""
        if not self.path.exists():
            return
        try:
            with np.load(self.path) as file:
                arrays = dict(file)
            state = json.loads(arrays["state"].item())
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is not a checkpoint. Move it, to start anew.") from error
        if state["run"] != self._identity(model):
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other data, batches or shapes. "
                "Repeat that run's settings to resume it, or delete the file to start anew."
            )
        for index, variable in enumerate(_variables(model)):
            variable.assign(arrays[f"variable/{index}"])
        self.budget.resume(state["steps"], state["seconds"])
        self.best.best_loss, self.best.best_step, self.best.misses = state["best"]
        self.best.snapshots = [
            Snapshot(loss, [arrays[f"best/{rank}/{index}"] for index in range(len(model.weights))])
            for rank, loss in enumerate(state["losses"])
        ]

    def save(self) -> None:
        started = time.monotonic()
        state = {
            "run": self._identity(self.model),
            "steps": self.budget.steps,
            "seconds": self.budget.seconds,
            "best": [self.best.best_loss, self.best.best_step, self.best.misses],
            "losses": [snapshot.loss for snapshot in self.best.snapshots],
        }
        arrays: dict[str, Any] = {"state": json.dumps(state)}
        for index, variable in enumerate(_variables(self.model)):
            arrays[f"variable/{index}"] = keras.ops.convert_to_numpy(variable)
        for rank, snapshot in enumerate(self.best.snapshots):
            arrays |= {f"best/{rank}/{index}": one for index, one in enumerate(snapshot.weights)}
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
        now = time.monotonic()
        self._due = now + max(INTERVAL_SECONDS, (now - started) / _MOST_TIME_SHARE)

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # Before a step, the last one's validation, if it had one, is already on record.
        if time.monotonic() >= self._due:
            self.save()

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self.save()

    def _identity(self, model: keras.Model) -> list[Any]:
        return [self.run, [list(variable.shape) for variable in _variables(model)]]


def _variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]
