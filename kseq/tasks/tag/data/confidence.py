"""The calibration of a tagger's probabilities, and of the confidence in its spans."""

from dataclasses import dataclass

import numpy as np

from kseq.text.ops import Tensor
from kseq.text.vectors import as_int, look_up

LEVELS = 1000
"""A span's confidence is a whole number of thousandths, so that all hosts write the same digits."""


@dataclass(frozen=True)
class Calibration:
    """A temperature for the tags (Guo et al. 2017), and Platt's scaling for the spans.

    A span is scored by the probability of its least likely tag.

    Attributes:
        scale: The inverse temperature, which multiplies the log-probabilities of a word's tags.
        span_scale: The factor on the log-odds of a span's score.
        span_shift: What is then added to them.
    """

    scale: float = 1.0
    span_scale: float = 1.0
    span_shift: float = 0.0

    def span_confidences(self, levels: Tensor) -> Tensor:
        """Returns the confidence, in thousandths, of spans whose scores are `levels`."""
        logits = self.span_scale * log_odds(np.arange(LEVELS)) + self.span_shift
        return look_up(np.round(LEVELS / (1 + np.exp(-logits))).clip(1, LEVELS - 1), levels)


def as_levels(probabilities: Tensor) -> Tensor:
    """Returns the level of each float32 probability, from 0 to `LEVELS - 1`."""
    levels = as_int(probabilities * np.float32(LEVELS))
    return levels - as_int(levels >= LEVELS)


def log_odds(levels: np.ndarray) -> np.ndarray:
    """Returns the log-odds of the probability in the middle of each level."""
    return np.asarray(np.log((levels + 0.5) / (LEVELS - levels - 0.5)))
