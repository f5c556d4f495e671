"""A stand-in for Whisper, which gives the answers that a test needs, and sound for it."""

import numpy as np

from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.tasks.speech.data.steps.hearing import Detector
from kseq.tasks.speech.data.whisper import WhisperTranscriber
from kseq.tasks.speech.data.whisper_ids import WhisperIds

RATE = 16000
WORDS = [b" go", b" on", b" Thank", b" you", "谢谢".encode(), "大家".encode()]
END = 256 + len(WORDS)
NAMES = "end start en de translate transcribe pad previous no_speech no_stamps first_stamp"
SPECIAL = {name: token for token, name in enumerate(NAMES.split(), END)}
EN, DE = SPECIAL.pop("en"), SPECIAL.pop("de")
IDS = WhisperIds(**SPECIAL, languages={"en": EN, "de": DE}, banned=[], banned_first=[])


def speech(seconds, level=0.3):
    """A tone that swells five times a second."""
    times = (1 + np.arange(round(RATE * seconds))) / RATE
    return level * np.sin(2000 * times) * (0.65 + 0.35 * np.cos(10 * np.pi * times))


def music(seconds):
    """A square wave, which is all that the stand-in's detector rejects."""
    return 0.5 * np.sign(speech(seconds))


def silence(seconds):
    return np.zeros(round(RATE * seconds))


def clip(*parts):
    return np.concatenate(parts).astype("float32"), RATE


def _detect(frames, count, state):
    return np.float32((abs(frames).std(axis=1) > 0) & (abs(frames).max(axis=1) != 0.5)), state


class Scripted(WhisperTranscriber):
    """`answer(sound)` gives texts, timestamps, and triples of a text, its start and its end.

    It hears German, if asked which language. `calls` has each window's sound and opening.
    """

    tokenizer = BytePairTokenizer([bytes([byte]) for byte in range(256)] + WORDS)
    ids, language, search, translates, is_aligned = IDS, None, None, True, False

    def __init__(self, answer, speech=1.0, score=-0.1, hears=False, **attributes):
        self.answer, self.speech, self.score, self.hears = answer, speech, score, hears
        self.calls = []
        vars(self).update(attributes)

    def voice_detector(self):
        return Detector(_detect, 1) if self.hears else None

    def run(self, signature, audio, length, opening, opening_length):
        opening = opening[0, : opening_length[0]].tolist()
        self.calls.append((audio[0], opening))
        said = []
        for part in self.answer(audio[0]):
            if isinstance(part, float):
                said.append((IDS.first_stamp + round(50 * part), 0, 0))
            else:
                text, start, end = (part, 0, 0) if isinstance(part, str) else part
                said += [(token, start * RATE, end * RATE) for token in self._encode(text)]
        start = opening.index(IDS.start)
        forced = sum(token < END for token in opening[start + 3 :])
        rows = [(DE if token < 0 else token, 0, 0) for token in opening[1:]] + said[forced:][:224]
        tokens, starts, ends = np.int32([*rows, (END, 0, 0)]).T
        scores = np.full(len(tokens), self.score)
        if start < len(opening) - 1:
            scores[start] = np.log(self.speech)
        outputs = {"tokens": tokens, "token_starts": starts, "token_ends": ends}
        return outputs | {
            "length": len(rows),
            "token_scores": scores,
            "truncated": len(said) >= 224,
        }

    def _encode(self, text):
        data, tokens = text.encode(), []
        while data:
            piece = next((word for word in WORDS if data.startswith(word)), data[:1])
            tokens.append(self.tokenizer.spellings().index(piece))
            data = data[len(piece) :]
        return tokens

    @property
    def seconds(self):
        return [len(sound) / RATE for sound, _ in self.calls]
