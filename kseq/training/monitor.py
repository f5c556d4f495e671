"""Validate by what a model writes, and not only by its loss."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import keras

from kseq.metrics.text import TextScores
from kseq.training.replicas import Replicas

_GAINS = ("val_bleu", "val_chrf")
SCORES = (*_GAINS, "val_word_error_rate", "val_character_error_rate", "val_sequence_error_rate")


def chosen_monitor(monitor: str | None, callbacks: Sequence[keras.callbacks.Callback]) -> str:
    """The name in the logs of `monitor` or, for None, of a score that a callback waits for."""
    if monitor is None:
        return next(iter(awaited_scores(callbacks)), "val_loss")
    name = f"val_{str(monitor).removeprefix('val_')}"
    if name not in ("val_loss", *SCORES):
        raise ValueError(f"monitor is one of val_loss, {', '.join(SCORES)}; got {monitor!r}.")
    return name


def awaited_scores(callbacks: Sequence[keras.callbacks.Callback]) -> list[str]:
    return [one.monitor for one in callbacks if getattr(one, "monitor", None) in SCORES]


def tell_directions(callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Keras cannot tell from a score's name which way is better, and says so after an epoch."""
    for one in callbacks:
        if getattr(one, "monitor", None) in SCORES and getattr(one, "mode", None) == "auto":
            one.mode = "max" if one.monitor in _GAINS else "min"


def as_loss(name: str, value: float) -> float:
    """Lower is better."""
    return -float(value) if name in _GAINS else float(value)


class ScoreOutputs(keras.callbacks.Callback):
    """Adds the scores of these `names` to each validation's logs, for the callbacks after it."""

    def __init__(
        self, names: Sequence[str], score: Callable[[], TextScores], replicas: Replicas
    ) -> None:
        super().__init__()
        self.names, self.score, self.replicas = list(dict.fromkeys(names)), score, replicas

    def measure(self) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore"):  # Early outputs run to the length limit.
            scores = self.score()
        values = (getattr(scores, name.removeprefix("val_")) for name in self.names)
        # Two GPUs may break a tie differently, but their workers must stop together.
        return dict(zip(self.names, self.replicas.highest(*values), strict=True))

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs and "val_loss" in logs:
            logs.update(self.measure())
