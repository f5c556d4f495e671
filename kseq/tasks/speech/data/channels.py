"""Mixes the channels of a recording into one."""

import numpy as np

_SLICE_SECONDS = 0.0025  # Taking out the mean of each slice keeps speech, and weakens hum.
_SLICES = 8  # In a step, which so lasts 20 ms.
_DECAY = 0.95  # For each step, which makes a memory of 0.4 s.
_OPPOSED = -0.75  # At this likeness, the sum of two channels is 8.5 dB below their difference.


class ChannelMixer:
    """A streaming mixer that takes the mean of the channels, but never lets them cancel.

    A microphone that is wired the wrong way round gives a channel of the opposite sign. Such a
    channel is inverted from the step in which it opposes the loudest one, until the two agree.
    Steps are counted from the start, so the output does not depend on how the input is cut.
    """

    def __init__(self, rate: float, channels: int) -> None:
        self.channels, self._step = channels, _SLICES * round(_SLICE_SECONDS * rate)
        self._pending = np.zeros((channels, 0), "float32")
        self._covariance = np.zeros((channels, channels))
        self._signs = np.ones(channels, "float32")

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Takes float32 samples `(time, channels)`, and returns the mix of the finished steps."""
        if self.channels == 1:
            return samples[:, 0]
        sound = np.concatenate([self._pending, samples.T], axis=1)
        ready = sound.shape[1] // self._step * self._step
        self._pending = sound[:, ready:].copy()
        steps = sound[:, :ready].reshape(self.channels, -1, self._step).swapaxes(0, 1).copy()
        return np.ravel((self._choose_signs(steps)[:, :, None] * steps).mean(axis=1))

    def finish(self) -> np.ndarray:
        """Returns the mix of the last step, which is shorter than the others."""
        sound, self._pending = self._pending, self._pending[:, :0]
        return np.ravel((self._signs[:, None] * sound).mean(axis=0))

    def _choose_signs(self, steps: np.ndarray) -> np.ndarray:
        """Returns the sign of each channel in each of `steps`, shape `(steps, channels)`."""
        # An offset or hum may be the same in channels whose speech is opposite.
        slices = steps.reshape(-1, self._step // _SLICES)
        centred = (slices - slices.mean(axis=1, keepdims=True)).reshape(steps.shape)
        covariances = (centred @ centred.swapaxes(1, 2)).astype("float64")
        for covariance in covariances:
            covariance += _DECAY * self._covariance
            self._covariance = covariance
        energies = covariances.diagonal(axis1=1, axis2=2)
        loudest = energies.argmax(axis=1)
        # 1 for a copy of the loudest channel, -1 for its opposite, and near 0 for a faint one.
        likeness = 2 * covariances[np.arange(len(steps)), loudest]
        likeness /= energies + energies.max(axis=1, keepdims=True) + 1e-30
        votes = (likeness > 0).astype("float32") - (likeness < _OPPOSED)
        signs: np.ndarray = np.ones_like(votes)
        if (votes < 0).any() or (self._signs < 0).any():
            for step, vote in enumerate(votes):
                chosen = np.where(vote, vote * self._signs[loudest[step]], self._signs)
                signs[step] = self._signs = chosen * chosen[0]
        return signs
