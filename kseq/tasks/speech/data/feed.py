"""Training batches of speech. Sound is read when its batch is due, and is not kept."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kseq.data.batching.batcher import Batch, BatchShape, bucket_length
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, ExampleFeed, Weights, digest, weighted
from kseq.tasks.speech.data.audio import (
    Clip,
    UnreadableAudioError,
    as_clip,
    length_and_rate,
    read_audio,
)
from kseq.tasks.speech.data.augmentation import Augmentation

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


def usable_clips(
    rows: Iterable[Row], skipped: Skipped, fault: Callable[[Example], str | None] | None = None
) -> Iterator[tuple[Row, Example]]:
    """Yields the rows whose clips open and have no `fault`, and adds the others to `skipped`."""
    wordless = []
    for row in rows:
        clip = as_clip(row.x)
        name = str(clip) if isinstance(clip, Path) else f"clip {row.line}"
        if not isinstance(row.y, str):
            raise ValueError(f"The text of {name} is {row.y!r:.60}, and not a string.")
        try:
            example = Example(clip, " ".join(row.y.split()), *length_and_rate(clip))
        except UnreadableAudioError:
            skipped.add(name, "cannot be read")
            continue
        if cause := (fault and fault(example)) if example.seconds else "have no sound":
            skipped.add(name, cause)
            continue
        wordless += [name] * (not example.text)
        yield row, example
    if wordless and not skipped.quiet:
        warnings.warn(
            f"Taking {len(wordless)} clips with an empty text to hold no words, such as "
            f"{', '.join(wordless[:5])}.",
            stacklevel=2,
        )


class SpeechFeed(ExampleFeed):
    """The batch at a step, with its augmentation, depends only on the seed and that step.

    Weights are also the last of a batch's inputs, as CTC needs those of clips with no tokens too.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        sample_rate: int,
        collate: Collate,
        batching: Batching,
        augmentation: Augmentation | None,
        weights: Weights = None,
    ) -> None:
        self._weights = weights
        self._damaged: set[Clip] = set()
        self._skipped = batching.skipped()
        self._examples, self._rate, self._collate = examples, sample_rate, collate
        self._batching, self._augmentation = batching, augmentation
        lengths = [
            [math.ceil(one.seconds * TOKENS_A_SECOND / _LENGTH_STEP) * _LENGTH_STEP]
            for one in examples
        ]
        super().__init__(
            batching.batcher(lengths),
            self._batch,
            lambda: digest(((clip.text, clip.seconds) for clip in examples), weights),
        )

    def _batch(self, batch: Batch, step: int) -> Arrays:
        random = np.random.default_rng([self._batching.seed or 0, step])
        indices = random.permutation(batch.indices)
        examples = [self._examples[index] for index in indices]
        seconds, count, augmentation = batch.length / TOKENS_A_SECOND, 1, self._augmentation
        if augmentation:
            # Clips that are joined would have to share one weight.
            count += random.random() < augmentation.joining and self._weights is None
            seconds = count * augmentation.longest(seconds)
        sounds, texts = [], []
        for first in range(0, len(examples), count):
            clips, said = zip(*map(self._read, examples[first : first + count]), strict=True)
            sounds.append(
                augmentation.apply(clips, self._rate, random) if augmentation else clips[0]
            )
            texts.append(" ".join(said).strip())
        shape = math.ceil(batch.rows / count), bucket_length(math.ceil(seconds * self._rate))
        arrays = self._collate(sounds, texts, shape if self._batching.static_shapes else None)
        if self._weights is None:
            return arrays
        inputs, targets, weights = weighted(arrays, self._weights, indices)
        return (*inputs, weights[:, 0]), targets, weights

    def _read(self, example: Example) -> tuple[np.ndarray, str]:
        try:
            return read_audio(example.clip, self._rate), example.text
        except UnreadableAudioError:  # Its header was sound, but the rest is not.
            if example.clip not in self._damaged:
                self._damaged.add(example.clip)
                self._skipped.add(str(example.clip), "cannot be read to their end")
                self._skipped.used = len(self._examples) - len(self._damaged)
                self._skipped.finish()
            return np.zeros(0, "float32"), ""


def stacked(sounds: Sequence[np.ndarray], shape: BatchShape) -> tuple[Any, Any]:
    """Sounds padded with silence, `(batch, samples)`, and their lengths. Filler rows have 0."""
    rows, samples = shape or (len(sounds), 0)
    audio = np.zeros((rows, max(samples, *map(len, sounds))), "float32")
    lengths = np.zeros(rows, "int32")
    for row, sound in enumerate(sounds):
        audio[row, : len(sound)], lengths[row] = sound, len(sound)
    return audio, lengths
