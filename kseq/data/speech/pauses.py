"""Find silence, and cut a recording where it is quietest."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

AUDIBLE = 1e-7
"""The least power of a sound: 70 dB below full scale."""

_FRAMES_A_SECOND = 50
_PAUSE_FRAMES = 15  # Longer than the closure of a "p" or a "t", so that no word is cut there.
_STEADY = 4  # Hiss and hum vary by less than this factor in power. Speech varies by hundreds.


class Window(NamedTuple):
    """A stretch of a recording, which starts `offset` samples into it."""

    samples: np.ndarray
    rate: int
    offset: int = 0

    @property
    def start(self) -> float:
        return self.offset / self.rate

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def split(self, place: int) -> tuple["Window", "Window"]:
        rest = Window(self.samples[place:], self.rate, self.offset + place)
        return self._replace(samples=self.samples[:place]), rest

    def quietest(self, first: int, last: int) -> int:
        """The middle of the quietest pause between two samples."""
        power = self._power(self.samples[first:last])
        if len(power) <= _PAUSE_FRAMES:
            return (first + last) // 2
        # A peaked weighting, so that a gap shorter than the pause is cut in its middle.
        loudness = np.convolve(np.sqrt(power), np.hanning(_PAUSE_FRAMES + 2)[1:-1], "valid")
        latest = len(loudness) - 1 - int(loudness[::-1].argmin())
        return first + int((latest + _PAUSE_FRAMES / 2) * (self.rate // _FRAMES_A_SECOND))

    def is_silent(self) -> bool:
        """Whether it is too faint for speech or, for a second or more, too steady."""
        power = self._power(self.samples)
        if power.max(initial=0) < AUDIBLE:
            return True
        return self.seconds >= 1 and bool(power.max() < _STEADY * np.quantile(power, 0.05))

    def _power(self, samples: np.ndarray) -> np.ndarray:
        size = self.rate // _FRAMES_A_SECOND
        power: np.ndarray = samples[: len(samples) // size * size].reshape(-1, size).var(axis=1)
        return power


def windows(blocks: Iterable[np.ndarray], rate: int, longest: int) -> Iterator[Window]:
    """A recording in windows of at most `longest` samples, which meet in pauses.

    Each sample is in exactly one window, so that no word can be heard twice.
    """
    rest = Window(np.zeros(0, "float32"), rate)
    for block in blocks:
        rest = rest._replace(samples=np.concatenate([rest.samples, block]))
        while len(rest.samples) > longest:
            window, rest = rest.split(rest.quietest(longest // 3, longest))
            yield window
    yield rest
