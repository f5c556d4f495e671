"""Training batches of speech. Sound is read when its batch is due, and is not kept."""

import hashlib
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kseq.data.batching import Batch, Batcher, bucket_length
from kseq.data.codec import as_items
from kseq.data.feeds import Arrays, Batching
from kseq.data.speech.audio import (
    Clip,
    UnreadableAudioError,
    as_clips,
    length_and_rate,
    read_audio,
)
from kseq.data.speech.augmentation import Augmentation

TOKENS_A_SECOND = 50
"""What `batch_tokens` counts."""

_LENGTH_STEP = 8  # Clips within so many tokens count as equally long, and so get shuffled.

Collate: TypeAlias = Callable[[list[np.ndarray], list[str], tuple[int, int] | None], Arrays]
"""Makes a batch of sounds and texts; if given, with a fixed number of rows and of samples."""


class Example(NamedTuple):
    clip: Clip
    text: str
    seconds: float
    rate: float


def usable_examples(
    clips: Any, texts: Any, fault: Callable[[Example], str | None] = lambda example: None
) -> list[Example]:
    """Those that can be opened and have no `fault`. Warnings name the others."""
    checked, texts = as_clips(clips), as_items(texts, "The texts")
    if len(checked) != len(texts):
        raise ValueError(f"There are {len(checked)} clips but {len(texts)} texts.")
    examples, notes = [], defaultdict(list)
    for number, (clip, text) in enumerate(zip(checked, texts, strict=True), 1):
        name = str(clip) if isinstance(clip, Path) else f"clip {number}"
        if not isinstance(text, str):
            raise ValueError(f"The text of {name} is {text!r:.60}, and not a string.")
        try:
            example = Example(clip, " ".join(text.split()), *length_and_rate(clip))
            cause = fault(example) if example.seconds else "with no sound"
        except UnreadableAudioError:
            cause = "that cannot be read"
        if cause:
            notes[f"Skipping clips {cause}"].append(name)
            continue
        if not example.text:
            notes["Taking clips with an empty text to hold no words"].append(name)
        examples.append(example)
    messages = [
        f"{note} ({len(names)} of {len(texts)}): {', '.join(names[:5])}{', ...' * (len(names) > 5)}"
        for note, names in notes.items()
    ]
    if not examples:
        raise ValueError(f"There is no clip to learn from. {' '.join(messages)}".strip())
    for message in messages:
        warnings.warn(message, stacklevel=4)
    return examples


class SpeechFeed:
    """The batch at a step, with its augmentation, depends only on the seed and that step."""

    def __init__(
        self,
        examples: Sequence[Example],
        sample_rate: int,
        collate: Collate,
        batching: Batching,
        augmentation: Augmentation | None,
    ) -> None:
        self._examples, self._rate, self._collate = examples, sample_rate, collate
        self._batching, self._augmentation = batching, augmentation
        lengths = [
            [math.ceil(one.seconds * TOKENS_A_SECOND / _LENGTH_STEP) * _LENGTH_STEP]
            for one in examples
        ]
        self._batcher = Batcher(lengths, batching.batch_tokens, batching.batch_size, batching.seed)

    def __len__(self) -> int:
        return len(self._batcher)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._batch, self._batcher.repeat(first_step), itertools.count(first_step))

    def fingerprint(self) -> str:
        described = repr([(one.text, one.seconds) for one in self._examples])
        return hashlib.sha256(described.encode()).hexdigest()

    def _batch(self, batch: Batch, step: int) -> Arrays:
        random = np.random.default_rng([self._batching.seed or 0, step])
        examples = [self._examples[index] for index in random.permutation(batch.indices)]
        seconds, count, augmentation = batch.length / TOKENS_A_SECOND, 1, self._augmentation
        if augmentation:
            count += random.random() < augmentation.joining
            seconds = count * augmentation.longest(seconds)
        sounds, texts = [], []
        for first in range(0, len(examples), count):
            clips, said = zip(*map(self._read, examples[first : first + count]), strict=True)
            sounds.append(
                augmentation.apply(clips, self._rate, random) if augmentation else clips[0]
            )
            texts.append(" ".join(said).strip())
        shape = math.ceil(batch.rows / count), bucket_length(math.ceil(seconds * self._rate))
        return self._collate(sounds, texts, shape if self._batching.static_shapes else None)

    def _read(self, example: Example) -> tuple[np.ndarray, str]:
        try:
            return read_audio(example.clip, self._rate), example.text
        except UnreadableAudioError as error:  # Its header was sound, but the rest is not.
            warnings.warn(f"{error} It is skipped.", stacklevel=1)
            return np.zeros(0, "float32"), ""


def stacked(sounds: Sequence[np.ndarray], shape: tuple[int, int] | None) -> tuple[Any, Any]:
    """Sounds padded with silence, `(batch, samples)`, and their lengths. Filler rows have 0."""
    rows, samples = shape or (len(sounds), 0)
    audio = np.zeros((rows, max(samples, *map(len, sounds))), "float32")
    lengths = np.zeros(rows, "int32")
    for row, sound in enumerate(sounds):
        audio[row, : len(sound)], lengths[row] = sound, len(sound)
    return audio, lengths
