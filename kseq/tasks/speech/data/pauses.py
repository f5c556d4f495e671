"""Find silence, and cut a recording where it is quietest."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

AUDIBLE = 1e-7
"""The least power of a sound: 70 dB below full scale."""

_FRAMES_A_SECOND = 50
_PAUSE_FRAMES = 15  # Longer than the closure of a "p" or a "t", so that no word is cut there.
_BACKGROUND = 2.5  # So many times the power of the quietest frames is still no sound.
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

    def trimmed(self) -> "Window":
        """Without zeros at its end, and with at most a second of background at either end."""
        window, frame = self, self.rate // _FRAMES_A_SECOND
        if len(above := np.flatnonzero(self._rise(self.samples) > _BACKGROUND)):
            window, _ = window.split((int(above[-1]) + 1) * frame + self.rate)
            _, window = window.split(max(0, int(above[0]) * frame - self.rate))
        return window._replace(samples=np.trim_zeros(window.samples, "b"))

    def quietest(self, first: int, last: int) -> int:
        """The middle of the quietest pause between two samples."""
        rise = self._rise(self.samples[first:last])
        if len(rise) <= _PAUSE_FRAMES:
            return (first + last) // 2
        # A peaked weighting, so that a gap shorter than the pause is cut in its middle.
        loudness = np.convolve(np.sqrt(rise), np.hanning(_PAUSE_FRAMES + 2)[1:-1], "valid")
        latest = len(loudness) - 1 - int(loudness[::-1].argmin())
        return first + int((latest + _PAUSE_FRAMES / 2) * (self.rate // _FRAMES_A_SECOND))

    def is_silent(self) -> bool:
        """Whether it is too faint for speech or, for a second or more, too steady."""
        if self._frames(self.samples).var(axis=1).max(initial=0) < AUDIBLE:
            return True
        return self.seconds >= 1 and bool(self._rise(self.samples).max() < _STEADY)

    def _rise(self, samples: np.ndarray) -> np.ndarray:
        """Each frame's power over that of the quietest frames.

        Under hiss speech shows in the sound itself, and under hum in its differences.
        """
        if not len(frames := self._frames(samples)):
            return np.zeros(0)
        powers = np.stack([frames.var(axis=1), np.diff(frames).var(axis=1)])
        floors = np.quantile(powers, 0.05, axis=1, keepdims=True) + AUDIBLE / 1000
        return np.asarray((powers / floors).max(axis=0))

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        size = self.rate // _FRAMES_A_SECOND
        return samples[: len(samples) // size * size].reshape(-1, size)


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
