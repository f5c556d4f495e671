"""The validation data of a run, and the value by which it ranks weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras

from kseq.data.batching.datasets import is_dataset
from kseq.data.batching.feeds import Batching
from kseq.data.pairs.files import PairFiles
from kseq.training import adapter
from kseq.training.devices import replicas_of
from kseq.training.monitor import SCORES, ScoreOutputs, monitored_scores, resolve_monitor, set_modes


class Validation:
    """The validation of one call of `fit`.

    `data` and `steps` are `validation_data` and `validation_steps` of `TaskModel.fit`, and
    `monitor` and `callbacks` are its arguments of those names.

    Attributes:
        batches: The validation batches for Keras's loop, or None if there is no data.
        monitor: The name in the logs of the value that ranks weights.
        callbacks: The callbacks that add output scores, such as BLEU, to the logs.
    """

    def __init__(
        self,
        model: keras.Model,
        data: Any,
        batching: Batching,
        steps: int | None,
        monitor: str | None,
        callbacks: Sequence[keras.callbacks.Callback],
    ) -> None:
        self._model = model
        self.monitor = resolve_monitor(monitor, callbacks)
        self.batches: adapter.BatchAdapter | None = None
        self.callbacks: list[ScoreOutputs] = []
        if data is None:
            if self.monitor != "val_loss":
                raise ValueError(f"{self.monitor} needs validation data.")
            return
        x, y, weights = _unpack(data, model.has_targets)
        monitored = (self.monitor, *monitored_scores(callbacks))
        if names := [name for name in monitored if name in SCORES]:
            self.callbacks = [
                ScoreOutputs(names, model.make_output_scorer(x, y), replicas_of(model))
            ]
        set_modes(callbacks)
        batching = replace(batching, seed=None, purpose="validation")
        self._feed = model.feed(x, y, batching, steps, weights)
        self.batches = adapter.evaluation_batches(model, self._feed, steps)

    def fingerprint(self) -> str:
        """Returns a string that is equal for two validations whose results can be compared."""
        if self.batches is None:
            return ""
        return repr((self.monitor, self.batches.num_batches, self._feed.fingerprint()))

    def measure(self) -> float:
        """Returns the monitored value for the model's current weights."""
        if self.monitor in SCORES:
            return self.callbacks[0].measure()[self.monitor]
        return float(self._model.evaluate(self.batches, verbose=0, return_dict=True)["loss"])


def _unpack(data: Any, has_targets: bool) -> tuple[Any, ...]:
    """Returns `validation_data` as `(x, y, sample_weight)`."""
    is_tuple = isinstance(data, tuple | list) and len(data) in (2, 3)
    if is_tuple and (has_targets or data[1] is None):
        return (*data, None)[:3]
    if is_dataset(data) or isinstance(data, PairFiles) or not has_targets:
        return data, None, None
    raise ValueError("validation_data is (x, y), (x, y, sample_weight), PairFiles or a dataset.")
