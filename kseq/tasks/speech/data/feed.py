"""Training batches of speech. A clip is read when its batch is needed, and is not cached."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from kseq.data.batching.batcher import Batch, BatchShape, bucket_length, pad_steps
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, ExampleFeed, Weights, add_weights, digest
from kseq.tasks.speech.data import audio
from kseq.tasks.speech.data.audio import Clip, UnreadableAudioError
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.nonwords import NonwordMaker, Spoken

TOKENS_PER_SECOND = 50
"""How many of `batch_tokens` one second of sound counts as."""

_LENGTH_STEP = 8  # Clips within so many tokens count as equally long, and so get shuffled.

Collate: TypeAlias = Callable[[list[np.ndarray], list[str], BatchShape], Arrays]
"""Builds a batch from waveforms and texts, padded to a shape `(rows, samples)` if given."""


class Example(NamedTuple):
    """A training clip with its text, its duration and its own sample rate."""

    clip: Clip
    text: str
    seconds: float
    rate: float


SkipReason: TypeAlias = Callable[[Example], str | None]


def usable_clips(
    rows: Iterable[Row], skipped: Skipped, skip_reason: SkipReason | None = None
) -> Iterator[tuple[Row, Example]]:
    """Yields each usable row with its `Example`, and adds the other rows to `skipped`.

    A row is skipped if its clip is unreadable or empty, or if `skip_reason` returns a reason.
    """
    empty_texts = []
    for row in rows:
        clip = audio.as_clip(row.x)
        name = str(clip) if isinstance(clip, Path) else f"clip {row.line}"
        if not isinstance(row.y, str):
            raise ValueError(f"The text of {name} is {row.y!r:.60}, and not a string.")
        try:
            example = Example(clip, " ".join(row.y.split()), *audio.duration_and_rate(clip))
        except UnreadableAudioError:
            skipped.add(name, "cannot be read")
            continue
        if reason := (skip_reason and skip_reason(example)) if example.seconds else "have no sound":
            skipped.add(name, reason)
            continue
        empty_texts += [name] * (not example.text)
        yield row, example
    if empty_texts and not skipped.quiet:
        warnings.warn(
            f"Taking {len(empty_texts)} clips with an empty text to hold no words, such as "
            f"{', '.join(empty_texts[:5])}.",
            stacklevel=2,
        )


class SpeechFeed(ExampleFeed):
    """A feed of augmented speech batches, each of which depends only on the seed and its step.

    Sample weights are also a batch's last input, as CTC needs those of clips with no tokens too.
    A word that augmentation makes up has the text `unknown_word`.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        sample_rate: int,
        collate: Collate,
        batching: Batching,
        augmentation: Augmentation | None,
        weights: Weights = None,
        unknown_word: str = "",
    ) -> None:
        self._weights, self._unknown_word = weights, unknown_word
        self._damaged: set[Clip] = set()
        self._skipped = batching.skip_counter()
        self._examples, self._rate, self._collate = examples, sample_rate, collate
        self._batching, self._augmentation = batching, augmentation
        tokens = (example.seconds * TOKENS_PER_SECOND for example in examples)
        lengths = [[math.ceil(count / _LENGTH_STEP) * _LENGTH_STEP] for count in tokens]
        contents = [(example.text, example.seconds) for example in examples]
        super().__init__(batching.batcher(lengths), self._batch, lambda: digest(contents, weights))

    def _batch(self, batch: Batch, step: int) -> Arrays:
        """Reads, augments and collates the clips of `batch`."""
        random = np.random.default_rng([self._batching.seed or 0, step])
        indices = random.permutation(batch.indices)
        spoken = [self._read(self._examples[index]) for index in indices]
        seconds, count, augmentation = batch.length / TOKENS_PER_SECOND, 1, self._augmentation
        if augmentation:
            # Clips that are joined would have to share one weight.
            count += random.random() < augmentation.joining and self._weights is None
            seconds = count * augmentation.max_seconds(seconds)
        if augmentation and (share := augmentation.nonwords):
            maker = NonwordMaker(spoken, self._rate, self._unknown_word, random)
            spoken = [maker.alter(*clip) if random.random() < share else clip for clip in spoken]
        sounds, texts = [], []
        for first in range(0, len(spoken), count):
            clips, clip_texts = zip(*spoken[first : first + count], strict=True)
            sound = augmentation.apply(clips, self._rate, random) if augmentation else clips[0]
            sounds.append(sound)
            texts.append(" ".join(clip_texts).strip())
        shape = math.ceil(batch.rows / count), bucket_length(math.ceil(seconds * self._rate))
        arrays = self._collate(sounds, texts, shape if self._batching.static_shapes else None)
        if self._weights is None:
            return arrays
        inputs, targets, weights = add_weights(arrays, self._weights, indices)
        return (*inputs, weights[:, 0]), targets, weights

    def _read(self, example: Example) -> Spoken:
        """Returns an example's waveform and text. A damaged clip is reported, and gives neither."""
        try:
            return audio.read_audio(example.clip, self._rate), example.text
        except UnreadableAudioError:  # The header was readable, but the rest is not.
            if example.clip not in self._damaged:
                self._damaged.add(example.clip)
                self._skipped.add(str(example.clip), "cannot be read to their end")
                self._skipped.used = len(self._examples) - len(self._damaged)
                self._skipped.finish()
            return np.zeros(0, "float32"), ""


def pad_waveforms(sounds: Sequence[np.ndarray], shape: BatchShape) -> tuple[np.ndarray, np.ndarray]:
    """Returns zero-padded waveforms `(batch, samples)` and their lengths, 0 for filler rows."""
    rows, samples = shape or (len(sounds), 0)
    samples = max(samples, *map(len, sounds))
    return pad_steps(sounds, np.zeros((), "float32"), (rows, samples))
