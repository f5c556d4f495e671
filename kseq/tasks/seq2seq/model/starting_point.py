"""What a text model gives up for a run, and gets back if the run does not improve it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kseq.calibration import Calibrator
from kseq.objectives import Likelihood
from kseq.search import Search
from kseq.training.starting_point import StartingSettings


@dataclass(frozen=True)
class LocalSettings:
    """What a model had until `compile` made it global.

    It is not a tuple, because Keras would then count the objective's weights as the model's.
    """

    search: Search
    calibrator: Calibrator | None
    compile_arguments: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> "LocalSettings":
        names = ("optimizer", "objective", "schedule")
        arguments = {name: getattr(model, name) for name in names} if model.compiled else {}
        return cls(model.search, model.calibrator, {"objective": Likelihood()} | arguments)


class Seq2SeqSettings(StartingSettings):
    """A model's shortlist and calibrator, and the local search of one that has just become global.

    Such a model has to beat the local one that it came from. With no length penalty and untrained
    global scores, it is itself too easy to beat.
    """

    def __init__(self, model: Any, local: LocalSettings | None) -> None:
        is_untrained = model.is_global and not any(model.global_scores.get_weights())
        self._model, self._local = model, local if is_untrained else None
        self._kept = {
            x: getattr(model, x) for x in ("shortlist", "calibrator") if hasattr(model, x)
        }
        if self._local is not None:
            self.advice = f"It is locally normalised again, with its old objective. {self.advice}"

    @contextmanager
    def scoring(self) -> Iterator[None]:
        if self._local is None:
            yield
            return
        model = self._model
        global_scores, search = model.global_scores, model.search
        model.global_scores, model.search, model.test_function = None, self._local.search, None
        try:
            yield
        finally:
            model.global_scores, model.search, model.test_function = global_scores, search, None

    def restore(self) -> None:
        model = self._model
        for name, value in self._kept.items():
            setattr(model, name, value)
        if self._local is not None:
            model.compile(**self._local.compile_arguments)
            model.search, model.calibrator = self._local.search, self._local.calibrator
