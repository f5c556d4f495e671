"""The checkpoint file from which a killed run resumes."""

import json
import time
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kseq.data.files import PathLike, atomic_write, remove_scratch
from kseq.training.adapter import accumulation_steps
from kseq.training.budget import Budget
from kseq.training.devices import replicas_of
from kseq.training.early_stopping import KeepBest, Snapshot
from kseq.training.state import finite_state, run_variables, set_state

INTERVAL_SECONDS = 20.0
_MAX_TIME_SHARE = 0.02  # Saving takes at most this share, so a large model is saved less often.


class Checkpoint(keras.callbacks.Callback):
    """A callback that saves a run's variables, progress and best weights to one file.

    Every worker reads the file, and only the chief writes it. A file is refused if its run had
    other batches, another objective or optimizer, or other initial weights.

    Args:
        path: The checkpoint file.
        data_fingerprint: A string that identifies the run's batches.
        budget, best: The run's progress and its best weights, which are saved and restored.
        first_batch: The place in the data at which the run began. `restore` updates it.
    """

    def __init__(
        self,
        path: PathLike,
        data_fingerprint: str,
        model: keras.Model,
        budget: Budget,
        best: KeepBest,
        first_batch: int,
    ) -> None:
        super().__init__()
        self.path, self.budget, self.best = Path(path), budget, best
        self.replicas, self.first_batch = replicas_of(model), first_batch
        self.set_model(model)
        shapes = [list(variable.shape) for variable in run_variables(model)]
        method = _training_method(model)
        self._identity = [data_fingerprint, accumulation_steps(model), shapes, method]
        self._starting_point = model.changed_weights_checksum()
        self._compiled_rate = float(keras.ops.convert_to_numpy(model.optimizer.learning_rate))
        self._next_save_time = time.monotonic() + INTERVAL_SECONDS

    def restore(self) -> None:
        """Restores the run from the file, if the file exists.

        Raises:
            ValueError: If the file is no checkpoint, belongs to another run, or is not the same
                for all workers.
        """
        if self.replicas.is_chief:
            remove_scratch(self.path)
        state, arrays = self._read() if self.path.exists() else (None, {})
        if not self.replicas.all_equal(state):
            raise ValueError(f"The workers differ in {self.path}. All need the same checkpoint.")
        if state is None:
            return
        if state["run"] != self._identity:
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other data, batches, shapes, "
                "objective or validation. Repeat its settings to resume it, or delete the file to "
                "start anew."
            )
        model, best = self.model, self.best
        values = [arrays[f"variable/{n}"] for n in range(len(run_variables(model)))]
        best.snapshots = [
            Snapshot(loss, [arrays[f"best/{rank}/{index}"] for index in range(len(model.weights))])
            for rank, loss in enumerate(state["losses"])
        ]
        if "start/0" in arrays:
            best.start = [arrays[f"start/{index}"] for index in range(len(model.weights))]
        if state["starting_point"] != self._starting_point and not self._has_saved_weights(values):
            raise ValueError(
                f"{self.path} is the checkpoint of a run that started from other weights, and "
                "would replace this model's. Name another checkpoint, or delete the file."
            )
        self._starting_point = state["starting_point"]
        set_state(model, values)
        is_settable = isinstance(model.optimizer.learning_rate, keras.Variable)
        if is_settable and state["compiled_rate"] != self._compiled_rate:  # The user changed it.
            model.optimizer.learning_rate = self._compiled_rate
        self.first_batch = state["first_batch"]
        self.budget.resume(state["steps"], state["seconds"])
        best.best_loss, best.best_step, best.bad_epochs = state["best"]

    def _has_saved_weights(self, values: list[np.ndarray]) -> bool:
        """Returns whether the model's weights are the saved run's first, last or best ones."""
        model = self.model
        stored = dict(zip(map(id, run_variables(model)), values, strict=True))
        current = model.get_weights()
        trainable = [i for i, weight in enumerate(model.weights) if weight.trainable]
        last = [stored[id(weight)] for weight in model.weights]
        candidates = [last, *self.best.candidates()]
        return any(all(np.array_equal(c[i], current[i]) for i in trainable) for c in candidates)

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns the file's JSON state, and all its arrays by name."""
        try:
            with np.load(self.path) as file:
                arrays = dict(file)
            return json.loads(arrays["state"].item()), arrays
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is not a checkpoint. Move it, to start anew.") from error

    def save(self) -> None:
        """Writes the file, unless this worker is not the chief or a variable is not finite."""
        started, budget, best = time.monotonic(), self.budget, self.best
        if not self.replicas.is_chief or (values := finite_state(self.model)) is None:
            return
        state = {
            "run": self._identity,
            "starting_point": self._starting_point,
            "compiled_rate": self._compiled_rate,
            "first_batch": self.first_batch,
            "steps": budget.steps,
            "seconds": budget.seconds,
            "best": [best.best_loss, best.best_step, best.bad_epochs],
            "losses": [snapshot.loss for snapshot in best.snapshots],
        }
        arrays: dict[str, Any] = {"state": json.dumps(state)}
        arrays |= {f"variable/{index}": value for index, value in enumerate(values)}
        for rank, snapshot in enumerate(best.snapshots):
            arrays |= {f"best/{rank}/{i}": array for i, array in enumerate(snapshot.weights)}
        arrays |= {f"start/{index}": array for index, array in enumerate(best.start or ())}
        with atomic_write(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
        now = time.monotonic()
        self._next_save_time = now + max(INTERVAL_SECONDS, (now - started) / _MAX_TIME_SHARE)

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # Saving before a step, not after it, includes any validation that followed the last step.
        if time.monotonic() >= self._next_save_time:
            self.save()

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self.save()


def _training_method(model: keras.Model) -> list[Any]:
    """Returns the class names of optimizer and objective, and the objective's numeric settings."""
    config = model.objective.get_config()
    settings = {**config, **config.get("own", {})}
    numbers = {name: value for name, value in settings.items() if isinstance(value, int | float)}
    return [type(model.optimizer).__name__, type(model.objective).__name__, numbers]
