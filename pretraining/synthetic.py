"""Random series with the habits of real ones: trends, seasons, cycles, jumps, counts and gaps."""

import numpy as np
from scipy.signal import lfilter


class Synthesizer:
    """Draws series of `length` steps that may have the two `seasons`, of which 1 is none."""

    def __init__(self, random: np.random.Generator, length: int, seasons: tuple[int, int]) -> None:
        self.random, self.length, (self.short, self.long) = random, length, seasons
        self.time = np.arange(length)
        self.is_physical = self.chance(0.5 if self.short >= 24 and self.long > 1 else 0.12)
        # A sum over a crowd, such as a grid's load, has a smooth season that hardly varies.
        self.is_crowd = self.chance(0.2 if self.short >= 24 and self.long > 1 else 0.03)

    def series(self) -> np.ndarray:
        """Returns one series."""
        random = self.random
        if self.chance(0.07 if self.length < 1000 else 0.02):
            return self.progress()
        slow, season, noise = self.level(), self.seasons(), self.noise()
        if self.is_crowd and season.any():
            cycles = self.size(0.1, 4) * self.short
            slow = self.turbulence(cycles) + self.size(0.1, 1) * slow / (slow.std() + 1e-9)
            slow *= self.size(0.03, 0.4) * season.std()
            noise *= self.size(0.002, 0.04) * season.std() / noise.std()
        elif self.chance(0.2):  # As with weather, a season's strength wanders.
            season *= np.exp(self.size(0.05, 0.5) * self.wander(self.size(0.5, 20) * self.short))
        signal = slow + season
        scale = np.std(signal + noise) + 1e-9
        signal, noise = (signal - signal.mean()) / scale, noise / scale
        shares = (
            [0.5, 0.33, 0.09, 0.07, 0.01] if self.is_physical else [0.22, 0.43, 0.08, 0.2, 0.07]
        )
        kind = random.integers(2) if self.is_crowd else random.choice(5, p=shares)
        if kind == 0:  # Amounts that add up, and may be negative.
            values = signal + noise + self.size(0.3, 50) * random.choice([1, -1], p=[0.9, 0.1])
        elif kind == 1:  # Amounts that multiply.
            values = np.exp(self.size(0.05, 1) * np.clip(signal + noise, -8, 8))
        elif kind == 2:  # Amounts that rest at zero, such as sunshine or a shop's visitors.
            gate = np.maximum(season / (season.std() + 1e-9) + random.uniform(-0.3, 1.5), 0)
            values = gate * np.exp(self.size(0.1, 0.6) * np.clip(slow / scale + noise, -8, 8))
            values = values if season.any() else np.maximum(signal + noise + random.normal(), 0)
        else:
            rate = np.exp(self.size(0.1, 1) * np.clip(signal + noise, -8, 8))
            values = self.counts(rate) if kind == 3 else self.lumps(rate)
        if kind == 0 and self.chance(0.15):  # Amounts that level off, as a share does at 100%.
            values = 1 + np.tanh(self.size(0.3, 1.2) * (signal + noise + random.normal(0, 0.7)))
        if kind < 2 and self.chance(0.25):  # Amounts far from zero, such as an air pressure.
            values = values + self.size(10, 3000) * values.std()
        if kind < 2 and self.chance(0.12):  # A coarse instrument.
            step = self.size(0.05, 1) * values.std() + 1e-9
            values = np.round(values / step) * step
        return values

    def progress(self) -> np.ndarray:
        """Returns a steady rise or fall, as of a loan, savings, a meter's dial or a diet."""
        random, length = self.random, self.length
        steps = np.ones(length)
        if self.chance(0.3):  # Interest compounds, or progress slows.
            steps *= np.exp(self.size(0.1, 2) * random.choice([1, -1]) * self.time / length)
        if self.chance(0.3):  # Now and then the pace changes.
            changes = (random.random(length) < 2 / length) * self.shocks()
            steps *= np.exp(0.4 * np.clip(np.cumsum(changes), -4, 4))
        if self.chance(0.4):
            steps *= np.exp(self.size(0.01, 0.6) * self.wander(self.size(0.3, 30)))
        if self.short > 1 and self.chance(0.2):
            steps *= np.exp(self.size(0.05, 0.5) * np.clip(self.season(self.short), -3, 3))
        values = np.cumsum(steps) * random.choice([1, -1])
        if self.chance(0.45):  # The readings themselves are noisy.
            values += self.size(0.05, 6) * self.wander(self.size(0.2, 3))
        return values - values.min() + self.size(0.01, 20) * np.ptp(values)

    def level(self) -> np.ndarray:
        """Returns a sum of slow movements, each of which changes by about 1 in a season or less."""
        random, time, length = self.random, self.time, self.length
        cycle = max(self.short, 2)
        parts = np.zeros(length)
        if self.is_physical:  # Weather, or what it drives: smooth within hours, and lasting days.
            parts += self.size(0.7, 8) * self.turbulence(self.size(0.1, 4) * cycle)
        elif self.chance(0.15):
            parts += self.size(0.2, 4) * self.turbulence(self.size(1, 30) * cycle)
        if self.chance(0.25 if self.is_physical else 0.6):  # A random walk.
            parts += self.size(0.03, 1.5) * np.cumsum(self.shocks()) / cycle**0.5
        if self.chance(0.4 if self.is_physical else 0.6):  # Swings around a level.
            parts += self.size(0.1, 3) * self.wander(self.size(1, 20 * cycle))
        if self.chance(0.5 if self.long == 1 else 0.15):  # Growth, whose rate may wander.
            rate = random.normal(0.3, 1) + self.size(0.1, 2) * self.wander(self.size(1, 10) * cycle)
            parts += self.size(0.02, 2) * np.cumsum(rate) / max(cycle, self.long / 4)
        if self.chance(0.2):  # Changes of level.
            jumps = (random.random(length) < self.size(0.5, 8) / length) * self.shocks()
            parts += self.size(1, 12) * np.cumsum(jumps)
        if self.chance(0.08):  # A life cycle.
            turn = (time - random.uniform(0, length)) / (self.size(0.03, 0.4) * length)
            parts += self.size(2, 40) * (np.tanh(turn) if self.chance(0.6) else np.exp(-(turn**2)))
        if self.chance(0.15):  # A cycle that follows no calendar.
            radius, angle = 1 - self.size(0.003, 0.2), 2 * np.pi / self.size(4, 60)
            wave = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], self.shocks())
            parts += self.size(0.2, 3) * wave / wave.std()
        if self.long > 1 and self.chance(0.3):  # A season longer than both.
            period = self.long * self.size(2, 50)
            parts += self.size(0.3, 5) * np.sin(2 * np.pi * (time / period + random.random()))
        return parts

    def seasons(self) -> np.ndarray:
        """Returns the sum of the seasons. A calendar's season is often absent."""
        random, short, long = self.random, self.short, self.long
        parts = np.zeros(self.length)
        if short > 1 and self.chance(0.72 if short < 24 or long == 1 else 0.9):
            parts += self.size(0.15 if short < 24 else 0.6, 8) * self.season(short)
        if long > 1 and self.chance(0.45 if self.is_physical else 0.7):
            if long % short:
                return parts + self.size(0.2, 6) * self.season(long, smooth=True)
            day = (self.time + random.integers(long)) // short % (long // short)
            weekend = day >= long // short - random.choice([1, 2, 2, 2])
            other = self.size(0.1, 1) * (parts.std() + 0.3) * (self.season(short) + random.normal())
            parts += weekend * (other - random.uniform(0, 0.7) * (parts - parts.min()))
            parts += self.size(0.02, 0.3) * parts.std() * self.season(long)
            holiday = random.random(self.length // short + 1) < 0.02 * self.chance(0.4)
            parts *= 1 - 0.5 * holiday[self.time // short]
        return parts

    def season(self, period: int, smooth: bool = False) -> np.ndarray:
        """Returns a pattern that repeats, and may slowly turn into another one."""
        random = self.random

        def pattern() -> np.ndarray:
            orders = np.arange(1, period // 2 + 1)
            decay = random.uniform(0.7 if smooth or period > 20 else 0, 3)
            waves = random.normal(size=(2, len(orders))) / orders**decay
            shape = np.fft.irfft(np.r_[0, waves[0] + 1j * waves[1]], period)
            shape /= shape.std() + 1e-9
            if period > 20 and not smooth and self.chance(0.3):  # Opening hours.
                shape = np.tanh(self.size(1, 6) * (shape + random.normal(0, 0.5)))
            if self.chance(0.6 if smooth else 0.25):  # Peaks or dips, such as Christmas.
                for start in random.integers(period, size=random.integers(1, 2 + 3 * smooth)):
                    days = np.arange(
                        start, start + random.choice([1, 1, 2, 4]) if period > 20 else start + 1
                    )
                    shape[days % period] += self.size(1, 30 if smooth else 10) * random.choice(
                        [1, 1, -0.5]
                    )
            return (shape - shape.mean())[self.time % period]

        effect, variation = pattern(), (0.01, 0.15) if self.is_crowd else (0.05, 0.6)
        if self.chance(0.55):
            effect += self.size(*variation) * self.wander(self.size(1, 30) * period) * pattern()
        if self.chance(0.4):  # Each cycle passes some of its own quirks on to the next.
            quirks = np.resize(
                self.turbulence(self.size(0.02, 0.3) * period), (self.length // period + 1, period)
            )
            keep = 1 - self.size(0.02, 0.8)
            quirks = lfilter([(1 - keep**2) ** 0.5], [1, -keep], quirks, axis=0)
            effect += self.size(*variation) * quirks.ravel()[: self.length]
        return effect

    def noise(self) -> np.ndarray:
        """Returns noise, which may be skewed, cluster in time, or have offers and outages in it."""
        random, noise = self.random, self.shocks()
        if self.chance(0.4):
            noise = self.wander(self.size(0.5, 2 + self.short / 4))
        if self.chance(0.15):
            noise = np.expm1(np.clip(0.7 * noise, -4, 3))
        if self.chance(0.3):
            noise *= np.exp(self.size(0.15, 0.7) * self.wander(self.size(3, 200)))
        if self.short > 1 and self.chance(0.15):
            noise *= np.exp(0.4 * np.clip(self.season(self.short), -3, 3))
        if self.chance(0.2):
            events = (random.random(self.length) < self.size(0.003, 0.08)) * self.size(3, 15)
            events = events * random.exponential(size=self.length) * random.choice([1, 1, -1])
            noise += lfilter([1], [1, -random.uniform(0, 0.8) * self.chance(0.4)], events)
        is_quiet = self.chance(0.6 if self.is_physical else 0.15)
        return noise * (self.size(0.003, 0.3) if is_quiet else self.size(0.15, 2))

    def counts(self, rate: np.ndarray) -> np.ndarray:
        """Returns Poisson or negative binomial counts, at a multiple of `rate`."""
        rate = rate * self.size(0.1, 200)
        if self.chance(0.5):
            shape = self.size(0.5, 30)
            rate = rate * self.random.gamma(shape, 1 / shape, self.length)
        return self.random.poisson(rate).astype(float)

    def lumps(self, rate: np.ndarray) -> np.ndarray:
        """Returns rare sales of varied sizes."""
        sold = self.random.random(self.length) < -np.expm1(-rate * self.size(0.03, 1.5))
        return sold * self.random.lognormal(0, self.size(0.1, 1), self.length)

    def wander(self, memory: float) -> np.ndarray:
        """Returns an autoregression of variance 1 that forgets in `memory` steps."""
        keep = np.exp(-1 / memory)
        start = [keep * self.random.normal()]
        return lfilter([(1 - keep**2) ** 0.5], [1, -keep], self.shocks(0.15), zi=start)[0]

    def turbulence(self, memory: float) -> np.ndarray:
        """Returns noise of variance 1 whose spectrum falls as a power within `memory` steps."""
        shocks = np.r_[self.shocks(), self.shocks()]
        frequencies = 2 * np.pi * np.fft.rfftfreq(len(shocks))
        gains = (1 + (memory * frequencies) ** 2) ** -self.random.uniform(0.3, 0.8)
        return np.fft.irfft(np.fft.rfft(shocks) * gains / np.mean(gains**2) ** 0.5)[: self.length]

    def shocks(self, heavy: float = 0.4) -> np.ndarray:
        """Returns white noise, whose tails are heavy with the probability `heavy`."""
        if self.chance(heavy):
            return np.clip(0.8 * self.random.standard_t(self.size(2.5, 8), self.length), -12, 12)
        return self.random.standard_normal(self.length)

    def size(self, low: float, high: float) -> float:
        """Returns a number whose logarithm is uniform."""
        return low * (high / low) ** self.random.random()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability
