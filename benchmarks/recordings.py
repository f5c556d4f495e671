"""Long recordings made of a manifest's utterances, and Whisper's measure of word errors."""

import argparse
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
from scipy import signal

import kseq

RATE = 16_000
_NORMALISE = """
import json, sys
from transformers import WhisperTokenizer
normalise = WhisperTokenizer.from_pretrained(sys.argv[1]).normalize
print(json.dumps([normalise(text) for text in json.load(sys.stdin)]))
"""


def joined(clips: Sequence[Path], quiet: bool = False, music: bool = False) -> np.ndarray:
    """One recording. Every second clip may be a telephone's, and a tune may follow each."""
    parts, random = [], np.random.default_rng(0)
    for number, clip in enumerate(clips):
        sound = kseq.read_audio(clip, RATE)
        parts.append(_on_the_telephone(sound) if quiet and number % 2 else sound)
        if music:
            parts.append(_tune(random))
    return np.concatenate(parts).astype("float32")


def _on_the_telephone(sound: np.ndarray) -> np.ndarray:
    """The band from 300 to 3,400 Hz, by a Butterworth filter of order 4, and 20 dB quieter."""
    return (
        signal.sosfilt(signal.butter(4, [300, 3400], "bandpass", fs=RATE, output="sos"), sound) / 10
    )


def _tune(random: np.random.Generator) -> np.ndarray:
    """Two to eight seconds of plucked chords, about as loud as speech."""
    times, chords = np.arange(RATE // 2) / RATE, []
    for root in random.choice([0, 2, 4, 5, 7, 9], random.integers(4, 17)):
        pitches = 220 * 2 ** ((root + np.array([0, 4, 7, 12])) / 12)
        partials = np.outer(pitches, np.arange(1, 6))[..., None]
        waves = np.sin(2 * np.pi * partials * times) / np.arange(1, 6)[:, None]
        chords.append(0.06 * waves.sum(axis=(0, 1)) * np.exp(-4 * times))
    return np.concatenate(chords)


def word_errors(
    options: argparse.Namespace, references: list[str], outputs: list[str]
) -> jiwer.WordOutput:
    """After Whisper's own normaliser for English, as in its paper."""
    command = [options.peer_python, "-c", _NORMALISE, options.model]
    texts = json.loads(
        subprocess.check_output(command, input=json.dumps(references + outputs), text=True)
    )
    return jiwer.process_words(texts[: len(references)], texts[len(references) :])
