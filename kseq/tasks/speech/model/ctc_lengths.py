"""Checks and padding that give a clip the frames that CTC needs for its text."""

import itertools
from collections.abc import Sequence

import numpy as np

from kseq.networks import SpeechFrontEnd


def frames_needed(ids: Sequence[int]) -> int:
    """Returns the fewest frames that can hold `ids`: one each, and a blank between equal ones.

    With fewer there is no alignment, and Keras returns a finite loss that means nothing.
    """
    return len(ids) + sum(first == second for first, second in itertools.pairwise(ids))


def ctc_skip_reason(front_end: SpeechFrontEnd, ids: Sequence[int], seconds: float) -> str | None:
    """Returns the reason to skip a clip that has too few frames for `ids`, or else None."""
    if frames_needed(ids) <= front_end.count_frames(round(seconds * front_end.sample_rate)):
        return None
    return "have too long a text for their sound, at one token in 40 ms"


def pad_for_ctc(
    front_end: SpeechFrontEnd, sounds: list[np.ndarray], targets: list[list[int]]
) -> list[np.ndarray]:
    """Appends silence to each waveform that augmentation has left too short for its target."""
    return [
        np.pad(sound, (0, max(0, frames_needed(ids) * front_end.frame_samples - len(sound))))
        for sound, ids in zip(sounds, targets, strict=True)
    ]
