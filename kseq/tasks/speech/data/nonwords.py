"""Makes up words from the training clips, so that a model of commands learns what is no command.

A model that has heard only its commands takes any word for one of them. Each function here alters
a recording into a near miss, in the same voice and through the same microphone.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

Spoken: TypeAlias = tuple[np.ndarray, str]
"""A waveform and its text."""

MAX_COMMANDS = 50
_FADE_SECONDS = 0.01
_FORMANT_HERTZ = [100, 400, 700, 1200, 2000, 3500]  # The first formant's band, and the second's.
_MAX_PITCH = 300  # Finer detail in a spectrum is the voice's harmonics, and not its formants.


def are_commands(texts: Sequence[str]) -> bool:
    """Returns whether `texts` repeat a short list of phrases, and do not combine words freely.

    >>> are_commands(["lights on", "lights off", "stop"])
    True
    >>> are_commands(["1", "2", "1 1", "1 2", "2 1", "2 2"])
    False
    """
    phrases = set(texts) - {""}
    words = {word for phrase in phrases for word in phrase.split()}
    return 0 < len(phrases) <= min(MAX_COMMANDS, 2 * len(words))


class NonwordMaker:
    """Alters the clips of one batch, with parts of each other.

    Args:
        batch: The waveforms, with their texts.
        rate: Their sample rate, in Hz.
        unknown_word: The text of a made-up word.
        random: The source of all random choices.
    """

    def __init__(
        self, batch: Sequence[Spoken], rate: int, unknown_word: str, random: np.random.Generator
    ) -> None:
        self._rate, self._unknown_word, self._random = rate, unknown_word, random
        self._words = [(sound, text) for sound, text in batch if text and " " not in text]
        self._longest = max(len(sound) for sound, _ in batch)

    def alter(self, sound: np.ndarray, text: str) -> Spoken:
        """Returns a random change of a clip, which is no longer than the batch's longest."""
        if not text:
            return sound, text
        # Some changes keep the text. Otherwise the model would listen for the traces of a change.
        changes: list[tuple[Callable[[np.ndarray, str], np.ndarray], float, bool]] = [
            (self._reversed, 5, False),
            (self._other_vowels, 28, False),
            (self._babble, 20, False),
            (self._same_vowels, 8, True),
        ]
        if " " not in text:  # A part of a longer phrase may be a whole word.
            changes += [(self._half, 2, False), (self._mirrored, 10, False)]
            changes += [(self._same_ending, 8, True)]
            if any(other != text for _, other in self._words):
                changes += [(self._other_ending, 15, False), (self._other_middle, 8, False)]
        weights = np.array([weight for _, weight, _ in changes])
        change, _, keeps_text = changes[self._random.choice(len(changes), p=weights / sum(weights))]
        changed = change(sound, text).astype("float32")
        if keeps_text:
            return changed if len(changed) <= self._longest else sound, text
        return changed[: self._longest], " ".join(self._unknown_word for _ in text.split()).strip()

    def _reversed(self, sound: np.ndarray, text: str) -> np.ndarray:
        return sound[::-1]

    def _other_vowels(self, sound: np.ndarray, text: str) -> np.ndarray:
        # The two formants never both rise, as that would make the same word in a child's voice.
        angle, size = self._random.uniform([np.pi / 2, 0.45], [2 * np.pi, 0.75])
        return shift_formants(sound, self._rate, size * np.cos(angle), size * np.sin(angle))

    def _same_vowels(self, sound: np.ndarray, text: str) -> np.ndarray:
        return shift_formants(sound, self._rate, *self._random.uniform(-0.1, 0.1, 2))

    def _babble(self, sound: np.ndarray, text: str) -> np.ndarray:
        """Returns scraps of words, forwards and backwards, which follow each other like talk."""
        scraps: list[np.ndarray] = []
        for _ in range(2 + len(sound) // round(0.11 * self._rate)):
            head, tail = split_by_energy(self._other_word(sound), self._random.uniform(0.2, 0.8))
            size = round(self._rate * self._random.uniform(0.06, 0.2))
            scrap = head[-size:] if self._coin() else tail[:size]
            scraps.append(scrap[::-1] if self._coin() else scrap)
        babble = splice(scraps, self._rate)[: len(sound)]
        return shift_formants(babble, self._rate, *self._random.uniform(-0.4, 0.4, 2))

    def _half(self, sound: np.ndarray, text: str) -> np.ndarray:
        share = self._random.uniform(0.2, 0.5)
        head, _, tail = split_by_energy(sound, share, 1 - share)
        return head if self._coin() else tail

    def _mirrored(self, sound: np.ndarray, text: str) -> np.ndarray:
        """Returns half of the word, beside half of a word that is played backwards."""
        head, tail = split_by_energy(sound, self._random.uniform(0.2, 0.7))
        other = sound if self._coin() else self._other_word(sound)
        first, last = split_by_energy(other, self._random.uniform(0.3, 0.7))
        return splice([head, first[::-1]] if self._coin() else [last[::-1], tail], self._rate)

    def _same_ending(self, sound: np.ndarray, text: str) -> np.ndarray:
        return self._with_ending(sound, self._other_word(sound, lambda other: other == text))

    def _other_ending(self, sound: np.ndarray, text: str) -> np.ndarray:
        return self._with_ending(sound, self._other_word(sound, lambda other: other != text))

    def _with_ending(self, sound: np.ndarray, other: np.ndarray) -> np.ndarray:
        share = self._random.uniform(0.2, 0.7)
        parts = split_by_energy(sound, share)[0], split_by_energy(other, share)[1]
        return splice(parts, self._rate)

    def _other_middle(self, sound: np.ndarray, text: str) -> np.ndarray:
        shares = self._random.uniform([0.03, 0.85], [0.15, 0.97])
        head, _, tail = split_by_energy(sound, *shares)
        other = self._other_word(sound, lambda other: other != text)
        return splice([head, split_by_energy(other, *shares)[1], tail], self._rate)

    def _other_word(self, sound: np.ndarray, suits: Callable[[str], bool] = bool) -> np.ndarray:
        """Returns a word of the batch whose text suits, as loud as `sound`; or else `sound`."""
        words = [other for other, text in self._words if suits(text)] or [sound]
        other = words[self._random.integers(len(words))]
        return np.asarray(other * (abs(sound).max() / max(abs(other).max(), 1e-9)))

    def _coin(self) -> bool:
        return self._random.random() < 0.5


def split_by_energy(sound: np.ndarray, *shares: float) -> list[np.ndarray]:
    """Cuts `sound` where those shares of its energy have passed, so silence moves no cut."""
    energy = np.cumsum(np.square(sound, dtype="float64"))
    return np.split(sound, np.searchsorted(energy, np.multiply(shares, energy[-1])))


def splice(parts: Sequence[np.ndarray], rate: int) -> np.ndarray:
    """Joins waveforms with short cross-fades, so that no click marks a joint."""
    sound = parts[0]
    for part in parts[1:]:
        overlap = min(round(_FADE_SECONDS * rate), len(sound), len(part))
        fade, kept = np.linspace(0, 1, overlap, dtype="float32"), len(sound) - overlap
        mixed = sound[kept:] * (1 - fade) + part[:overlap] * fade
        sound = np.concatenate([sound[:kept], mixed, part[overlap:]])
    return sound


def shift_formants(sound: np.ndarray, rate: int, first: float, second: float) -> np.ndarray:
    """Multiplies the first two formants' frequencies by `exp(first)` and `exp(second)`.

    The cepstral envelope of each 31 ms is warped. Pitch, loudness and timing stay as they are.
    """
    hop = rate // 64
    window = np.sqrt(np.hanning(2 * hop + 1)[:-1], dtype="float32")
    hops = np.pad(sound, (hop, hop + -len(sound) % hop)).reshape(-1, hop)
    spectra = np.fft.rfft(np.hstack([hops[:-1], hops[1:]]) * window)
    cepstra = np.fft.irfft(np.log(abs(spectra) + 1e-6))
    cepstra[:, rate // _MAX_PITCH : 1 - rate // _MAX_PITCH] = 0
    envelopes = np.fft.rfft(cepstra).real
    hertz = np.fft.rfftfreq(2 * hop, 1 / rate)
    shifts = np.interp(hertz, _FORMANT_HERTZ, [0, first, first, second, second, 0])
    sources = np.minimum(np.rint(np.arange(hop + 1) * np.exp(-shifts)).astype(int), hop)
    shifted = spectra * np.exp(envelopes[:, sources] - envelopes)
    before, after = (np.linalg.norm(x, axis=1, keepdims=True) for x in (spectra, shifted))
    frames = np.fft.irfft(shifted * (before / (after + 1e-9))) * window
    return np.asarray(frames[1:, :hop] + frames[:-1, hop:]).ravel()[: len(sound)]
