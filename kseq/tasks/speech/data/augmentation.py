"""Random changes to the training clips, so that each sounds a little different every time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

_NOISE_DECIBELS = (15, 60)  # The range of the signal-to-noise ratio.


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The random changes that `fit` makes to a waveform. A value of zero turns one off.

    Attributes:
        speed: The most that tempo and pitch change, as a fraction (Ko et al. 2015).
        gain: The most that loudness changes, in decibels.
        tilt: How far bass or treble may be cut, as by another microphone. It is below 1.
        noise: The share of examples that get noise.
        silence: The most seconds of silence to add before a clip, and after it.
        joining: The share of batches whose clips are joined in pairs. A model that was trained
            only on single utterances would fail on a second one.
        nonwords: The share of clips that are altered, most of them into made-up words, which the
            model learns to reject. `Recognizer.for_data` sets it for a list of spoken commands.
    """

    speed: float = 0.2
    gain: float = 12.0
    tilt: float = 0.7
    noise: float = 0.5
    silence: float = 0.2
    joining: float = 0.5
    nonwords: float = 0.0

    def __post_init__(self) -> None:
        limits = {"speed": 0.5, "gain": 60, "tilt": 0.95, "noise": 1, "silence": 10, "joining": 1}
        for name, limit in (limits | {"nonwords": 0.9}).items():
            if not 0 <= getattr(self, name) <= limit:
                raise ValueError(f"{name} must be 0 to {limit}, not {getattr(self, name)}.")

    def apply(
        self, clips: Sequence[np.ndarray], rate: int, random: np.random.Generator
    ) -> np.ndarray:
        """Returns one waveform: `clips`, each changed at random, joined, and perhaps with noise."""
        sound = np.concatenate([self._augment_clip(clip, rate, random) for clip in clips])
        if random.random() < self.noise and len(sound):
            noise = random.standard_normal(len(sound) + 1, "float32")
            noise = noise[1:] + random.uniform(-0.5, 1) * noise[:-1]  # From hiss to rumble.
            sound += noise * float(sound.std() * 10 ** (-random.uniform(*_NOISE_DECIBELS) / 20))
        return sound

    def max_seconds(self, seconds: float) -> float:
        """Returns the most seconds that a clip of `seconds` can last after augmentation."""
        return seconds / (1 - self.speed) + 2 * self.silence

    def _augment_clip(self, clip: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
        """Returns `clip` with a random speed, gain and spectral tilt, and silence at its ends."""
        if self.speed:
            speed = 1 + random.uniform(-self.speed, self.speed)
            clip = soxr.resample(clip, rate * speed, rate, "QQ")
        clip = clip * 10 ** (random.uniform(-self.gain, self.gain) / 20)
        clip[1:] += random.uniform(-self.tilt, self.tilt) * clip[:-1]
        # Half of the time no silence is added, as real clips are often trimmed tightly.
        silence = np.maximum(0, random.uniform(-1, 1, 2) * self.silence * rate).astype(int)
        return np.pad(clip, silence)
