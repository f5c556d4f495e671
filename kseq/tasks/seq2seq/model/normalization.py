"""How a decoder's scores are normalised: at each step, with a calibrator, or globally."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kseq._keras_internals import replace_sublayer
from kseq.calibration import Calibrator, CoverageEntropy, Temperature
from kseq.calibration.fitting import fit_calibrator
from kseq.data.batching.feeds import skip_counter_for
from kseq.data.inputs import Item, as_pairs
from kseq.layers import GlobalScores
from kseq.layers.types import Tensor
from kseq.objectives import GlobalLikelihood, Objective
from kseq.search import Beam, Scorer
from kseq.tasks.seq2seq.model.starting_point import LocalSettings, Seq2SeqSettings
from kseq.tasks.seq2seq.model.text_generator import TextGenerator

MIN_CALIBRATION_PAIRS = 100
"""With fewer pairs, a calibrator's sampling error is about as large as most models' own error."""

_METHODS: dict[str, type[Calibrator]] = {"temperature": Temperature, "coverage": CoverageEntropy}


class Normalizing(TextGenerator):
    """The base class of text models with one `decoder`, which can be calibrated or made global."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.calibrator: Calibrator | None = None
        self.global_scores: Any = None
        self._local_settings: LocalSettings | None = None

    def network_scorer(self, memory: Tensor, memory_mask: Tensor, **options: Any) -> Scorer:
        """Returns the scorer of the decoder as it is trained: global or not, but uncalibrated."""
        options["global_scores"] = self.global_scores
        return super().network_scorer(memory, memory_mask, **options)

    @property
    def is_global(self) -> bool:
        return self.global_scores is not None

    @property
    def is_calibrated(self) -> bool:
        return self.calibrator is not None

    def calibrate(
        self, sources: Iterable[Item], targets: Iterable[Item], method: str | None = None
    ) -> Calibrator:
        """Calibrates the probabilities on held-out pairs, so that each output has a `confidence`.

        Search, `score` and export then use the new probabilities. No weight changes.

        Args:
            sources: Sources that the model was not trained on.
            targets: The target of each source.
            method: "coverage" or "temperature"; see `kseq.calibration`. The default is "coverage"
                if the decoder has attention.

        Returns:
            The fitted calibrator, which is also stored in `calibrator`.

        Raises:
            ValueError: If there are under 100 distinct pairs, or the model is globally normalised.
        """
        method = method or ("coverage" if self.decoder.attends else "temperature")
        if method not in _METHODS:
            raise ValueError(f"method is one of {', '.join(_METHODS)}; got {method!r}.")
        if _METHODS[method].attends and not self.decoder.attends:
            raise ValueError(f"The {method} method needs attention. Use temperature.")
        if self.is_global:
            raise ValueError("A globally normalised model has no token probabilities to calibrate.")
        pairs = list(
            self.codec.usable_pairs(as_pairs(sources, targets), skip_counter_for("validation"))
        )
        if (count := len({repr(pair) for pair in pairs})) < MIN_CALIBRATION_PAIRS:
            raise ValueError(
                f"{count} distinct pairs are too few to calibrate on: the fit would follow chance. "
                f"Give at least {MIN_CALIBRATION_PAIRS} that the model was not trained on."
            )
        calibrator, self.calibrator = self.calibrator, None
        try:
            forced = (pair for _, pair in self.teacher_force(*zip(*pairs, strict=True)))
            calibrator = fit_calibrator(_METHODS[method], forced, self.codec.special_ids.end)
            return calibrator
        finally:
            self.calibrator = calibrator  # The old one, if fitting failed.

    def default_objective(self, loss: Any) -> Objective:
        if self.is_global and loss is None:
            return GlobalLikelihood()
        return super().default_objective(loss)

    def _set_objective(self, objective: Objective) -> None:
        """Sets the objective, and switches between local and global scores if it asks for that."""
        if objective.is_global != self.is_global:
            self._local_settings = LocalSettings.of(self) if objective.is_global else None
            replace_sublayer(self, "global_scores", GlobalScores() if objective.is_global else None)
            beam = self.search if isinstance(self.search, Beam) else Beam()
            limits = {name: getattr(self.search, name) for name in ("min_length", "max_length")}
            penalty = 0.0 if self.is_global else Beam().length_penalty
            self.search = replace(beam, length_penalty=penalty, coverage_penalty=0.0, **limits)
            self._drop_calibrator()
        super()._set_objective(objective)

    def _starting_settings(self) -> Seq2SeqSettings:
        return Seq2SeqSettings(self, self._local_settings)

    def _on_weights_replaced(self) -> None:
        with self._training_scope():
            pass

    def _drop_calibrator(self) -> None:
        if self.calibrator:
            warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=4)
            self.calibrator = None
