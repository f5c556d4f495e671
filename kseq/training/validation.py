"""The held-out data of a run, and the figure by which it ranks weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras

from kseq.data.batching.datasets import is_dataset
from kseq.data.batching.feeds import Batching
from kseq.data.pairs.files import PairFiles
from kseq.training import adapter
from kseq.training.monitor import (
    SCORES,
    ScoreOutputs,
    awaited_scores,
    chosen_monitor,
    tell_directions,
)
from kseq.training.replicas import replicas_of


class Validation:
    """The arguments are those of `TaskModel.fit`.

    Attributes:
        batches: For Keras's loop, or None.
        monitor: The figure's name in the logs.
        callbacks: Those that put it there.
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
        self.monitor = chosen_monitor(monitor, callbacks)
        self.batches: adapter.Batches | None = None
        self.callbacks: list[ScoreOutputs] = []
        if data is None:
            if self.monitor != "val_loss":
                raise ValueError(f"{self.monitor} needs validation data.")
            return
        x, y, weights = _parts(data, model.has_targets)
        if names := [one for one in (self.monitor, *awaited_scores(callbacks)) if one in SCORES]:
            self.callbacks = [ScoreOutputs(names, model.output_scorer(x, y), replicas_of(model))]
        tell_directions(callbacks)
        batching = replace(batching, seed=None, purpose="validation")
        self._feed = model.feed(x, y, batching, steps, weights)
        self.batches = adapter.once(model, self._feed, steps)

    def fingerprint(self) -> str:
        """Differs if figures from before could not be compared with this one's."""
        if self.batches is None:
            return ""
        return repr((self.monitor, self.batches.num_batches, self._feed.fingerprint()))

    def measure(self) -> float:
        """The figure for the model's present weights."""
        if self.monitor in SCORES:
            return self.callbacks[0].measure()[self.monitor]
        return float(self._model.evaluate(self.batches, verbose=0, return_dict=True)["loss"])


def _parts(data: Any, has_targets: bool) -> tuple[Any, ...]:
    """Returns `(x, y, sample_weight)`."""
    is_parts = isinstance(data, tuple | list) and len(data) in (2, 3)
    if is_parts and (has_targets or data[1] is None):
        return (*data, None)[:3]
    if is_dataset(data) or isinstance(data, PairFiles) or not has_targets:
        return data, None, None
    raise ValueError("validation_data is (x, y), (x, y, sample_weight), PairFiles or a dataset.")
