"""What a `Seq2Seq` gives up for a run, and gets back if the run does not improve it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kseq.calibration import Calibrator
from kseq.objectives import Likelihood
from kseq.search import Search
from kseq.training.starting_point import StartingSettings


class LocalSettings(NamedTuple):
    """The search and the calibrator that a model had until `compile` made it global."""

    search: Search
    calibrator: Calibrator | None


class Seq2SeqSettings(StartingSettings):
    """A model's shortlist and calibrator, and the local search of one that has just become global.

    Such a model has to beat the local one that it came from. With no length penalty and untrained
    global scores, it is itself too easy to beat.
    """

    def __init__(self, model: Any, local: LocalSettings | None) -> None:
        is_untrained = model.is_global and not any(model.global_scores.get_weights())
        self._model, self._local = model, local if is_untrained else None
        self._shortlist, self._calibrator = model.shortlist, model.calibrator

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
        model.shortlist, model.calibrator = self._shortlist, self._calibrator
        if self._local is not None:
            model.compile(objective=Likelihood())
            model.search, model.calibrator = self._local
