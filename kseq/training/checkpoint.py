"""Resume a run that was killed."""

import json
import time
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from kseq.data.files import PathLike, remove_scratch, replacing
from kseq.training.adapter import accumulation_steps
from kseq.training.best import Snapshot
from kseq.training.state import finite_state, run_variables, set_state

if TYPE_CHECKING:
    from kseq.training.run import Run

INTERVAL_SECONDS = 20.0
_MOST_TIME_SHARE = 0.02  # A large model is saved less often, to keep saving within this.


class Checkpoint(keras.callbacks.Callback):
    """Keeps all that a run is in one file: its variables, its place, and its best weights.

    Every worker reads the file, and only the chief writes it.

    Args:
        batches: Identifies them. A file is refused if its run had other batches, another
            objective or optimizer, or other weights to start from.
    """

    def __init__(self, path: PathLike, batches: str, run: "Run") -> None:
        super().__init__()
        self.path, self.run = Path(path), run
        self.set_model(run.model)
        shapes = [list(variable.shape) for variable in run_variables(run.model)]
        self._identity = [batches, accumulation_steps(run.model), shapes, _method(run.model)]
        self._starting_point = run.model.starting_point()
        self._compiled_rate = float(keras.ops.convert_to_numpy(run.model.optimizer.learning_rate))
        self._due = time.monotonic() + INTERVAL_SECONDS

    def restore(self) -> None:
        """Go on from the file, if there is one."""
        if self.run.replicas.is_chief:
            remove_scratch(self.path)
        state, arrays = self._read() if self.path.exists() else (None, {})
        if not self.run.replicas.agree(state):
            raise ValueError(f"The workers differ in {self.path}. All need the same checkpoint.")
        if state is None:
            return
        if state["run"] != self._identity:
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other data, batches, shapes, "
                "objective or validation. Repeat its settings to resume it, or delete the file to "
                "start anew."
            )
        model, best = self.model, self.run.best
        values = [arrays[f"variable/{n}"] for n in range(len(run_variables(model)))]
        best.snapshots = [
            Snapshot(loss, [arrays[f"best/{rank}/{index}"] for index in range(len(model.weights))])
            for rank, loss in enumerate(state["losses"])
        ]
        if state["starting_point"] != self._starting_point and not self._is_left_by_run(values):
            raise ValueError(
                f"{self.path} is the checkpoint of a run that started from other weights, and "
                "would replace this model's. Name another checkpoint, or delete the file."
            )
        self._starting_point = state["starting_point"]
        set_state(model, values)
        is_settable = isinstance(model.optimizer.learning_rate, keras.Variable)
        if is_settable and state["compiled_rate"] != self._compiled_rate:  # The user changed it.
            model.optimizer.learning_rate = self._compiled_rate
        self.run.first_batch = state["first_batch"]
        self.run.budget.resume(state["steps"], state["seconds"])
        best.best_loss, best.best_step, best.misses = state["best"]

    def _is_left_by_run(self, values: list[np.ndarray]) -> bool:
        """Whether the model has weights that the run may have stopped with: its last, or best."""
        model = self.model
        stored = dict(zip(map(id, run_variables(model)), values, strict=True))
        present = model.get_weights()
        trained = [place for place, weight in enumerate(model.weights) if weight.trainable]
        return any(
            all(np.array_equal(weights[place], present[place]) for place in trained)
            for weights in [[stored[id(one)] for one in model.weights], *self.run.best.candidates()]
        )

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        try:
            with np.load(self.path) as file:
                arrays = dict(file)
            return json.loads(arrays["state"].item()), arrays
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is not a checkpoint. Move it, to start anew.") from error

    def save(self) -> None:
        started, budget, best = time.monotonic(), self.run.budget, self.run.best
        if not self.run.replicas.is_chief or (values := finite_state(self.model)) is None:
            return
        state = {
            "run": self._identity,
            "starting_point": self._starting_point,
            "compiled_rate": self._compiled_rate,
            "first_batch": self.run.first_batch,
            "steps": budget.steps,
            "seconds": budget.seconds,
            "best": [best.best_loss, best.best_step, best.misses],
            "losses": [snapshot.loss for snapshot in best.snapshots],
        }
        arrays: dict[str, Any] = {"state": json.dumps(state)}
        arrays |= {f"variable/{index}": value for index, value in enumerate(values)}
        for rank, snapshot in enumerate(best.snapshots):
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


def _method(model: keras.Model) -> list[Any]:
    """The optimizer's kind, and the objective with those settings that are plain numbers."""
    config = model.objective.get_config()
    settings = {**config, **config.get("own", {})}
    numbers = {name: value for name, value in settings.items() if isinstance(value, int | float)}
    return [type(model.optimizer).__name__, type(model.objective).__name__, numbers]
