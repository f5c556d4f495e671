"""A sound somewhat like a voice, for where there is no recording."""

import numpy as np


def buzz(seconds: float, rate: int) -> np.ndarray:
    """Syllables of a gliding pitch under three moving formants, over faint noise."""
    times = np.arange(int(seconds * rate)) / rate
    harmonics = 130 * np.arange(1, rate // 280)[:, None]
    formants = [500 + 200 * np.sin(7 * times), 1500 + 600 * np.sin(11 * times), 2500]
    strength = sum(
        n / (1 + ((harmonics - one) / 90) ** 2) for n, one in zip((4, 2, 1), formants, strict=True)
    )
    voice = (strength * np.sin(2 * np.pi * harmonics * (times + 0.01 * np.sin(6 * times)))).sum(
        axis=0
    )
    noise = np.random.default_rng(0).standard_normal(len(times))
    return np.asarray(0.04 * voice * np.sin(3 * np.pi * times) ** 2 + 0.001 * noise, "float32")
