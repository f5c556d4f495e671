"""A synthetic, voice-like sound, for checks and timings that have no recording."""

import numpy as np


def synthetic_voice(seconds: float, rate: int) -> np.ndarray:
    """Returns syllables of a gliding pitch under three formants, over faint noise."""
    times = np.arange(int(seconds * rate)) / rate
    harmonics = 130 * np.arange(1, rate // 280)[:, None]
    formants = [500 + 200 * np.sin(7 * times), 1500 + 600 * np.sin(11 * times), 2500]
    weighted = zip((4, 2, 1), formants, strict=True)
    strength = sum(gain / (1 + ((harmonics - formant) / 90) ** 2) for gain, formant in weighted)
    phases = 2 * np.pi * harmonics * (times + 0.01 * np.sin(6 * times))
    voice = (strength * np.sin(phases)).sum(axis=0)
    noise = np.random.default_rng(0).standard_normal(len(times))
    return np.asarray(0.04 * voice * np.sin(3 * np.pi * times) ** 2 + 0.001 * noise, "float32")
