"""Under CTC a text needs enough frames of sound."""

import itertools
from collections.abc import Sequence

import numpy as np

from kseq.networks import SpeechFrontEnd


def frames_needed(ids: Sequence[int]) -> int:
    """A frame for each token, and a blank between equal neighbours.

    With fewer there is no path, for which Keras returns a finite loss that means nothing.
    """
    return len(ids) + sum(first == second for first, second in itertools.pairwise(ids))


def too_long(front_end: SpeechFrontEnd, ids: Sequence[int], seconds: float) -> str | None:
    if frames_needed(ids) <= front_end.count_frames(round(seconds * front_end.sample_rate)):
        return None
    return "have too long a text for their sound, at one token in 40 ms"


def long_enough(
    front_end: SpeechFrontEnd, sounds: list[np.ndarray], targets: list[list[int]]
) -> list[np.ndarray]:
    """With silence after any that augmentation has left too short."""
    return [
        np.pad(sound, (0, max(0, frames_needed(ids) * front_end.frame_samples - len(sound))))
        for sound, ids in zip(sounds, targets, strict=True)
    ]
