"""Calibrators, which adjust a model's token probabilities to match how often they are correct."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.search.base import IMPOSSIBLE, Configurable, Scorer, State, is_possible, log_softmax
from kseq.search.wrapping import wrapped

_COVERED_ATTENTION = 0.35  # A source token is covered once its total attention is above this.
_KNOTS = (-0.1, -0.3, -1.0, -3.0, -6.0, -9.0)  # The log-probabilities at which `slopes` change.


class AttentionSummary(NamedTuple):
    """The coverage and the entropy of attention at a decoding step. Each is `(..., 1)`."""

    coverage: Tensor  # The share of the source that is covered.
    entropy: Tensor  # The entropy of this step's attention weights, in nats.

    @classmethod
    def of(cls, attention: Tensor, total: Tensor, source_length: Tensor) -> "AttentionSummary":
        """Summarises one step's `attention` `(..., source)`.

        `total` is the sum of the attention over the steps so far, including this one.
        """
        covered = ops.sum(ops.cast(total > _COVERED_ATTENTION, "float32"), axis=-1, keepdims=True)
        surprise = -ops.log(ops.maximum(attention, 1e-9))
        entropy = ops.sum(attention * surprise, axis=-1, keepdims=True)
        return cls(covered / ops.maximum(source_length, 1), entropy)

    @classmethod
    def of_outputs(cls, attention: Tensor, source_mask: Tensor) -> "AttentionSummary":
        """Summarises every step of whole outputs, given `attention` `(batch, time, source)`."""
        return cls.of(attention, ops.cumsum(attention, axis=1), _lengths(source_mask)[:, None])


def _lengths(source_mask: Tensor) -> Tensor:
    """Returns the length of each source as a float, shape `(batch, 1)`."""
    return ops.sum(ops.cast(source_mask, "float32"), axis=1, keepdims=True)


@dataclass(frozen=True)
class Calibrator(Configurable):
    """The base class of calibrators, which each hold a few numbers that `Seq2Seq.calibrate` fits.

    A calibrator is saved and exported with its model.

    Attributes:
        attends: Whether the calibrator needs the model's attention.
        initial_parameters: The unconstrained parameters from which a fit starts.
    """

    attends: ClassVar[bool] = False
    initial_parameters: ClassVar[tuple[float, ...]]

    @classmethod
    def from_parameters(cls, parameters: Tensor) -> Self:
        """Builds a calibrator from any real numbers, as many as `initial_parameters` has."""
        raise NotImplementedError

    def logits(
        self, log_probabilities: Tensor, is_end: Tensor, focus: AttentionSummary | None
    ) -> Tensor:
        """Returns each token's calibrated logit, which must not depend on any other token.

        `is_end` is 1 for the end token and 0 for the others. `focus` is needed only if `attends`.
        """
        raise NotImplementedError

    def calibrate(
        self, log_probabilities: Tensor, end_id: int, focus: AttentionSummary | None
    ) -> Tensor:
        """Returns calibrated log-probabilities `(..., vocabulary)`. Ruled-out tokens stay so."""
        is_end = (np.arange(log_probabilities.shape[-1]) == end_id).astype("float32")
        logits = self.logits(log_probabilities, is_end, focus)
        return log_softmax(ops.where(is_possible(log_probabilities), logits, IMPOSSIBLE))

    def __call__(self, scorer: Scorer) -> Scorer:
        """Returns a scorer that calibrates each step of `scorer`."""
        batch, source = ops.shape(scorer.source_mask)

        def change(
            tokens: Tensor, position: Tensor, scores: Tensor, attention: Tensor, total: State
        ) -> tuple[Tensor, State]:
            focus = None
            if self.attends:
                total += (attention := ops.cast(attention, "float32"))
                by_source = (ops.reshape(part, (batch, -1, source)) for part in (attention, total))
                grouped = AttentionSummary.of(next(by_source), next(by_source), lengths)
                focus = AttentionSummary(*(ops.reshape(part, (-1, 1)) for part in grouped))
            return self.calibrate(scores, scorer.end_id, focus), total

        lengths = _lengths(scorer.source_mask)[:, None]
        return wrapped(
            scorer, change, lambda rows, _: ops.zeros((rows, source)) if self.attends else ()
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # JSON turns tuples into lists.
        return cls(**keras.tree.lists_to_tuples(config))


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Temperature(Calibrator):
    """Temperature scaling (Guo et al. 2017), which divides all logits by one number.

    Args:
        temperature: The divisor. Values above 1 make a model less confident.
    """

    initial_parameters = (0.0,)

    temperature: float

    @classmethod
    def from_parameters(cls, parameters: Tensor) -> Self:
        return cls(ops.exp(parameters[0]))

    def logits(
        self, log_probabilities: Tensor, is_end: Tensor, focus: AttentionSummary | None
    ) -> Tensor:
        return log_probabilities / self.temperature


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CoverageEntropy(Calibrator):
    """A calibrator that uses the coverage and the entropy of attention.

    It follows Kumar and Sarawagi (2019), "Calibration of Encoder Decoder Models for NMT". The end
    token is held back until the source is covered, and the temperature depends on both the entropy
    H of attention and a token's own log-probability l:

        logit = exp(entropy[0] * H + entropy[1] * H**2) * f(l)
                + is_end * (end_bias + log_sigmoid(steepness * (coverage - threshold)))

    The paper has a small network for each factor. Here f is an increasing piecewise linear
    function, which costs a search far less and never reorders the other tokens.

    Args:
        slopes: The seven slopes of f, from the highest log-probabilities to the lowest.
        entropy: The coefficients of H and of its square.
        end_bias: The constant that is added to the end token's logit.
        steepness: How sharply the end token is held back below `threshold`.
        threshold: The coverage, as a share of the source, below which the end token is held back.
    """

    attends: ClassVar[bool] = True
    initial_parameters = (0.0, 0.0, 0.0, 2.0, 0.0) + (0.0,) * (len(_KNOTS) + 1)

    slopes: tuple[float, ...]
    entropy: tuple[float, float]
    end_bias: float
    steepness: float
    threshold: float

    @classmethod
    def from_parameters(cls, parameters: Tensor) -> Self:
        slopes = tuple(ops.exp(parameters[5 + i]) for i in range(len(_KNOTS) + 1))
        # The divisors give the more sensitive values smaller steps in the fit.
        entropy = (parameters[0] / 4, parameters[1] / 16)
        return cls(slopes, entropy, parameters[2], ops.exp(parameters[3]), parameters[4] / 4)

    def logits(
        self, log_probabilities: Tensor, is_end: Tensor, focus: AttentionSummary | None
    ) -> Tensor:
        assert focus is not None
        line = self.slopes[0] * log_probabilities
        for knot, above, below in zip(_KNOTS, self.slopes, self.slopes[1:], strict=False):
            line += (below - above) * ops.minimum(log_probabilities - knot, 0.0)
        sharpness = ops.exp(focus.entropy * (self.entropy[0] + self.entropy[1] * focus.entropy))
        early = self.steepness * (self.threshold - focus.coverage)
        penalty = ops.relu(early) + ops.log(1 + ops.exp(-ops.abs(early)))  # -log_sigmoid(-early)
        return sharpness * line + is_end * (self.end_bias - penalty)
