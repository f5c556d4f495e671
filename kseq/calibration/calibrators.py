"""Maps from a model's probabilities to ones that are right as often as they say."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.search.base import IMPOSSIBLE, Scorer, is_possible, log_softmax
from kseq.search.wrapping import wrapped

_COVERED = 0.35  # A source token is covered once it has had so much attention in all.
_KNOTS = (-0.1, -0.3, -1.0, -3.0, -6.0, -9.0)  # The log-probabilities at which `slopes` change.


class Focus(NamedTuple):
    """What attention says of a step. Each is `(..., 1)`."""

    coverage: Tensor  # The share of the source that is covered.
    entropy: Tensor  # Of this step's weights, in nats.

    @classmethod
    def of(cls, attention: Tensor, total: Tensor, source_length: Tensor) -> "Focus":
        """From a step's weights `(..., source)`, and their `total` up to and with it."""
        covered = ops.sum(ops.cast(total > _COVERED, "float32"), axis=-1, keepdims=True)
        surprise = -ops.log(ops.maximum(attention, 1e-9))
        entropy = ops.sum(attention * surprise, axis=-1, keepdims=True)
        return cls(covered / ops.maximum(source_length, 1), entropy)

    @classmethod
    def of_outputs(cls, attention: Tensor, source_mask: Tensor) -> "Focus":
        """Of every step of `(batch, time, source)`."""
        return cls.of(attention, ops.cumsum(attention, axis=1), _lengths(source_mask)[:, None])


def _lengths(source_mask: Tensor) -> Tensor:
    return ops.sum(ops.cast(source_mask, "float32"), axis=1, keepdims=True)


@dataclass(frozen=True)
class Calibrator:
    """A few numbers, which `Seq2Seq.calibrate` fits. They are saved and exported with the model."""

    attends: ClassVar[bool] = False
    start: ClassVar[tuple[float, ...]]  # The free numbers from which a fit starts.

    @classmethod
    def from_free(cls, free: Tensor) -> Self:
        """The calibrator for any real numbers, as many as `start` has."""
        raise NotImplementedError

    def logits(self, log_probabilities: Tensor, is_end: Tensor, focus: Focus | None) -> Tensor:
        """Each token's new logit. It depends on no other token, and `is_end` is 0 or 1."""
        raise NotImplementedError

    def calibrated(self, log_probabilities: Tensor, end_id: int, focus: Focus | None) -> Tensor:
        """New log-probabilities `(..., vocabulary)`. What was ruled out stays so."""
        is_end = (np.arange(log_probabilities.shape[-1]) == end_id).astype("float32")
        logits = self.logits(log_probabilities, is_end, focus)
        return log_softmax(ops.where(is_possible(log_probabilities), logits, IMPOSSIBLE))

    def __call__(self, scorer: Scorer) -> Scorer:
        batch, source = ops.shape(scorer.source_mask)

        def change(
            tokens: Tensor, position: Tensor, scores: Tensor, attention: Tensor, total: Any
        ) -> tuple[Tensor, Any]:
            focus = None
            if self.attends:
                total += (attention := ops.cast(attention, "float32"))
                by_source = (ops.reshape(one, (batch, -1, source)) for one in (attention, total))
                both = Focus.of(next(by_source), next(by_source), lengths)
                focus = Focus(*(ops.reshape(one, (-1, 1)) for one in both))
            return self.calibrated(scores, scorer.end_id, focus), total

        lengths = _lengths(scorer.source_mask)[:, None]
        return wrapped(
            scorer, change, lambda rows, _: ops.zeros((rows, source)) if self.attends else ()
        )

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # JSON brings lists.
        return cls(**keras.tree.lists_to_tuples(config))


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Temperature(Calibrator):
    """Divides all logits by one number (Guo et al. 2017). Above 1, it makes a model less sure."""

    start: ClassVar[tuple[float, ...]] = (0.0,)

    temperature: float

    @classmethod
    def from_free(cls, free: Tensor) -> Self:
        return cls(ops.exp(free[0]))

    def logits(self, log_probabilities: Tensor, is_end: Tensor, focus: Focus | None) -> Tensor:
        return log_probabilities / self.temperature


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CoverageEntropy(Calibrator):
    """After Kumar and Sarawagi (2019), "Calibration of Encoder Decoder Models for NMT".

    The end token is held back until the source is covered, and the temperature follows both the
    entropy H of attention and a token's own log-probability l:

        logit = exp(entropy[0] * H + entropy[1] * H**2) * f(l)
                + is_end * (end_bias + log_sigmoid(steepness * (coverage - threshold)))

    The paper has a small network for each factor. Here f is a rising broken line with `slopes`,
    which costs a search far less, and never reorders the other tokens.
    """

    attends: ClassVar[bool] = True
    start: ClassVar[tuple[float, ...]] = (0.0, 0.0, 0.0, 2.0, 0.0) + (0.0,) * (len(_KNOTS) + 1)

    slopes: tuple[float, ...]
    entropy: tuple[float, float]
    end_bias: float
    steepness: float
    threshold: float

    @classmethod
    def from_free(cls, free: Tensor) -> Self:
        slopes = tuple(ops.exp(free[5 + place]) for place in range(len(_KNOTS) + 1))
        # Scaled so that a step of the fit moves each about as much as it can bear.
        return cls(slopes, (free[0] / 4, free[1] / 16), free[2], ops.exp(free[3]), free[4] / 4)

    def logits(self, log_probabilities: Tensor, is_end: Tensor, focus: Focus | None) -> Tensor:
        assert focus is not None
        line = self.slopes[0] * log_probabilities
        for knot, above, below in zip(_KNOTS, self.slopes, self.slopes[1:], strict=False):
            line += (below - above) * ops.minimum(log_probabilities - knot, 0.0)
        sharpness = ops.exp(focus.entropy * (self.entropy[0] + self.entropy[1] * focus.entropy))
        early = self.steepness * (self.threshold - focus.coverage)
        held_back = ops.relu(early) + ops.log(1 + ops.exp(-ops.abs(early)))  # -log_sigmoid(-early)
        return sharpness * line + is_end * (self.end_bias - held_back)
