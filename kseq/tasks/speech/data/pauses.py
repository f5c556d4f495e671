"""Finds silence, and cuts a recording where it is quietest."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

AUDIBLE = 1e-7
"""The least power that counts as sound: 70 dB below full scale."""

_FRAMES_PER_SECOND = 50
_PAUSE_FRAMES = 15  # Longer than the closure of a "p" or a "t", so that no word is cut there.
_BACKGROUND = 2.5  # Up to this many times the noise floor's power is background.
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

    def split(self, index: int) -> tuple["Window", "Window"]:
        """Returns the windows before and from the sample at `index`."""
        rest = Window(self.samples[index:], self.rate, self.offset + index)
        return self._replace(samples=self.samples[:index]), rest

    def trimmed(self) -> "Window":
        """Returns the window without trailing zeros, and with at most 1 s of quiet at each end."""
        window, frame = self, self.rate // _FRAMES_PER_SECOND
        if len(above := np.flatnonzero(self._relative_power(self.samples) > _BACKGROUND)):
            window, _ = window.split((int(above[-1]) + 1) * frame + self.rate)
            _, window = window.split(max(0, int(above[0]) * frame - self.rate))
        return window._replace(samples=np.trim_zeros(window.samples, "b"))

    def quietest(self, first: int, last: int) -> int:
        """Returns the index of the middle of the quietest pause between `first` and `last`."""
        power = self._relative_power(self.samples[first:last])
        if len(power) <= _PAUSE_FRAMES:
            return (first + last) // 2
        # A peaked weighting, so that a gap shorter than the pause is cut in its middle.
        loudness = np.convolve(np.sqrt(power), np.hanning(_PAUSE_FRAMES + 2)[1:-1], "valid")
        latest = len(loudness) - 1 - int(loudness[::-1].argmin())
        return first + int((latest + _PAUSE_FRAMES / 2) * (self.rate // _FRAMES_PER_SECOND))

    def is_silent(self) -> bool:
        """Returns whether the sound is too faint for speech or, over 1 s or more, too steady."""
        if self._frames(self.samples).var(axis=1).max(initial=0) < AUDIBLE:
            return True
        return self.seconds >= 1 and bool(self._relative_power(self.samples).max() < _STEADY)

    def _relative_power(self, samples: np.ndarray) -> np.ndarray:
        """Returns each frame's power as a multiple of that of the quietest frames.

        Speech shows under hiss in the samples, and under hum in their differences. So both are
        measured, and the larger ratio counts.
        """
        if not len(frames := self._frames(samples)):
            return np.zeros(0)
        powers = np.stack([frames.var(axis=1), np.diff(frames).var(axis=1)])
        floors = np.quantile(powers, 0.05, axis=1, keepdims=True) + AUDIBLE / 1000
        return np.asarray((powers / floors).max(axis=0))

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        """Returns `samples` as rows of 20 ms, without a last partial row."""
        size = self.rate // _FRAMES_PER_SECOND
        return samples[: len(samples) // size * size].reshape(-1, size)


def windows(blocks: Iterable[np.ndarray], rate: int, max_samples: int) -> Iterator[Window]:
    """Yields a recording as windows of at most `max_samples`, which are cut in pauses.

    Each sample is in exactly one window, so that no word can be transcribed twice.
    """
    rest = Window(np.zeros(0, "float32"), rate)
    for block in blocks:
        rest = rest._replace(samples=np.concatenate([rest.samples, block]))
        while len(rest.samples) > max_samples:
            window, rest = rest.split(rest.quietest(max_samples // 3, max_samples))
            yield window
    yield rest
