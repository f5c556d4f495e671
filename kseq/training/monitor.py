"""Validation by scores of a model's generated outputs, such as BLEU, in addition to its loss."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import keras

from kseq.metrics.text import TextScores
from kseq.training.replicas import Replicas

_HIGHER_IS_BETTER = ("val_bleu", "val_chrf")
_ERROR_RATES = ("val_word_error_rate", "val_character_error_rate", "val_sequence_error_rate")
SCORES = (*_HIGHER_IS_BETTER, *_ERROR_RATES)


def resolve_monitor(monitor: str | None, callbacks: Sequence[keras.callbacks.Callback]) -> str:
    """Returns the name of `monitor` in the logs.

    For None, that is the first score that a callback monitors, or else "val_loss".
    """
    if monitor is None:
        return next(iter(monitored_scores(callbacks)), "val_loss")
    name = f"val_{str(monitor).removeprefix('val_')}"
    if name not in ("val_loss", *SCORES):
        raise ValueError(f"monitor is one of val_loss, {', '.join(SCORES)}; got {monitor!r}.")
    return name


def monitored_scores(callbacks: Sequence[keras.callbacks.Callback]) -> list[str]:
    """Returns the names of the output scores, such as `val_bleu`, that `callbacks` monitor."""
    names = (getattr(callback, "monitor", "") for callback in callbacks)
    return [name for name in names if name in SCORES]


def set_modes(callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Replaces `mode="auto"` by "max" or "min" in each callback that monitors an output score.

    Keras cannot tell from a score's name which way is better, and would fail after an epoch.
    """
    for callback in callbacks:
        is_auto = getattr(callback, "mode", None) == "auto"
        if is_auto and getattr(callback, "monitor", None) in SCORES:
            callback.mode = "max" if callback.monitor in _HIGHER_IS_BETTER else "min"


def as_loss(name: str, value: float) -> float:
    """Returns the monitored `value`, negated if necessary so that lower is better."""
    return -float(value) if name in _HIGHER_IS_BETTER else float(value)


class ScoreOutputs(keras.callbacks.Callback):
    """A callback that adds the named scores to each validation's logs, for later callbacks."""

    def __init__(
        self, names: Sequence[str], score: Callable[[], TextScores], replicas: Replicas
    ) -> None:
        super().__init__()
        self.names, self.score, self.replicas = list(dict.fromkeys(names)), score, replicas

    def measure(self) -> dict[str, float]:
        """Scores the model's outputs, and returns by name each score's maximum over the workers."""
        with warnings.catch_warnings(action="ignore"):  # Early outputs run to the length limit.
            scores = self.score()
        values = (getattr(scores, name.removeprefix("val_")) for name in self.names)
        # Two GPUs may break a tie differently, but their workers must stop together.
        return dict(zip(self.names, self.replicas.max_over_workers(*values), strict=True))

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs and "val_loss" in logs:
            logs.update(self.measure())
