"""Feeds, which supply padded training batches from memory or from a stream."""

import hashlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from kseq.data.batching.batcher import Batch, Batcher, BatchShape, bucket_length, pad
from kseq.data.batching.examples import TRAINING_TOLERANCE, VALIDATION_TOLERANCE, Row, Skipped
from kseq.data.tokenizers.tokenizer import SpecialIds

Arrays: TypeAlias = tuple[Any, ...]
"""A model's inputs, its targets and perhaps their weights, as `train_on_batch` takes them."""

Weights: TypeAlias = Sequence[Any] | None
"""The weight of each example: a number, or an array with a weight for each of its steps."""

_TOLERANCES = {"training": TRAINING_TOLERANCE, "validation": VALIDATION_TOLERANCE, "test": 0.0}


@dataclass(frozen=True)
class Batching:
    """The settings with which examples are turned into batches.

    Attributes:
        batch_tokens: The most tokens on one side of a batch, padding included.
        batch_size: If given, a fixed number of examples in a batch instead.
        seed: The seed of each epoch's order. With None, batches run from short to long.
        static_shapes: Whether each bucket has one shape, as XLA needs.
        purpose: "training", "validation" or "test". Only training batches may be augmented.
        replicas: The number of devices that share each batch.
        strict: Whether it is an error if more examples are unusable than `purpose` tolerates.
        class_weight: The factor by which each class multiplies its examples' weights.
        part: Whether the examples are a part of a corpus. All parts have the same shapes.
    """

    batch_tokens: int
    batch_size: int | None = None
    seed: int | None = None
    static_shapes: bool = False
    purpose: str = "test"
    replicas: int = 1
    strict: bool = True
    class_weight: Mapping[Hashable, float] | None = None
    part: bool = False

    @property
    def training(self) -> bool:
        return self.purpose == "training"

    def batcher(self, lengths: Sequence[Sequence[int]] | np.ndarray) -> Batcher:
        """Returns a batcher with these settings, for examples of these `lengths`."""
        return Batcher(lengths, self.batch_tokens, self.batch_size, self.seed, self.part)

    def skip_counter(self, quiet: bool = False) -> Skipped:
        """Returns a new counter of skipped examples, with the tolerance of these settings."""
        return skip_counter_for(self.purpose, self.strict, quiet)


def skip_counter_for(purpose: str, strict: bool = True, quiet: bool = False) -> Skipped:
    """Returns a new counter of skipped examples, with the tolerance that `purpose` has."""
    advice = "Mend them, or give strict=False (--no-strict to kseq train) to go on without them."
    return Skipped(f"{purpose} example", _TOLERANCES[purpose] if strict else 1.0, quiet, advice)


class Feed(Protocol):
    """The interface through which training reads its batches."""

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        """Yields batches for ever, starting with the one for `first_step`."""

    def fingerprint(self) -> str:
        """Returns a digest that changes with the data, as far as that can be known."""


@dataclass(eq=False)
class ExampleFeed:
    """The feed of examples that fit in memory, for every task that has separate examples.

    Attributes:
        batcher: Chooses the examples of each batch.
        collate: Returns the arrays of a batch, given also the step at which a run gets it.
        fingerprint: Returns a digest of the examples and their weights.
    """

    batcher: Batcher
    collate: Callable[[Batch, int], Arrays]
    fingerprint: Callable[[], str]

    def __len__(self) -> int:
        return len(self.batcher)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self.collate, self.batcher.repeat(first_step), itertools.count(first_step))


def padded_feed(
    lengths: Sequence[Sequence[int]] | np.ndarray,
    pad_batch: Callable[[np.ndarray, BatchShape], Arrays],
    contents: Callable[[], Iterable[Any]],
    batching: Batching,
    weights: Weights = None,
) -> ExampleFeed:
    """Returns a feed that buckets examples by their `lengths`, and adds their weights.

    Args:
        lengths: Each example's length on each side, shape `(examples, sides)`.
        pad_batch: Returns `(inputs, targets)` for the examples at some indices.
        contents: Returns the arrays or plain values from which the fingerprint is computed.
        batching: The batch size and the other settings.
        weights: The weight of each example, or None.
    """

    def collate(batch: Batch, step: int) -> Arrays:
        shape = (batch.rows, batch.length) if batching.static_shapes else None
        return add_weights(pad_batch(batch.indices, shape), weights, batch.indices)

    return ExampleFeed(batching.batcher(lengths), collate, lambda: digest(contents(), weights))


class StreamFeed:
    """A feed that reads its examples again for each epoch, one window at a time.

    Args:
        windows: Starts a pass, and yields each window's feed and number of examples. Its argument
            says whether this is the first pass.
        steps: The batches in an epoch. If None, one pass counts them and checks every example.
        sample: Reads the first examples again, as the user gave them, for the fingerprint.
    """

    def __init__(
        self,
        windows: Callable[[bool], Iterable[tuple[Feed, int]]],
        steps: int | None,
        sample: Callable[[], Iterable[Row]],
    ) -> None:
        self._windows, self._sample = windows, sample
        self._is_counted = steps is None
        sizes = [] if steps else [(len(feed), count) for feed, count in windows(True)]
        self._steps = steps or sum(batches for batches, _ in sizes)
        self._examples = sum(count for _, count in sizes)

    def __len__(self) -> int:
        return self._steps

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        # If `steps` was given, an epoch is not a pass, so a run resumes by reading from the start.
        first_epoch, skip = divmod(first_step, len(self)) if self._is_counted else (0, first_step)
        batches = (
            arrays
            for number in itertools.count(first_epoch)
            for window, _ in self._windows(not (self._is_counted or number))
            for arrays in itertools.islice(window.repeat(number * len(window)), len(window))
        )
        return itertools.islice(batches, skip, None)

    def fingerprint(self) -> str:
        # The stream may shuffle, so order is ignored. If two reads differ, so is the content.
        first, second = (
            sorted({digest(_leaves(row[1:]), None) for row in self._sample()}) for _ in range(2)
        )
        return digest([self._examples, *(first if first == second else ())], None)


def _leaves(value: Any) -> Iterator[Any]:
    """Yields an example's texts and arrays, without the zeros that its batch may have added."""
    if isinstance(value, tuple | list):
        for part in value:
            yield from _leaves(part)
    else:
        yield np.trim_zeros(value.ravel(), "b") if isinstance(value, np.ndarray) else value


def add_weights(batch: Arrays, weights: Weights, indices: Iterable[int]) -> Arrays:
    """Adds the weights of the examples at `indices` to their batch, in the shape of its targets."""
    if weights is None:
        return batch
    padded = np.zeros(batch[1].shape, "float32")
    for row, index in zip(padded, indices, strict=False):
        if np.ndim(weight := weights[index]):
            row[: len(weight)] = weight[: len(row)]
        else:
            row[:] = weight
    return (*batch, padded)


def digest(parts: Iterable[Any], weights: Weights) -> str:
    """Returns a fingerprint of a feed's data, given as arrays or plain values, and its weights."""
    hasher = hashlib.sha256()
    for part in itertools.chain(parts, () if weights is None else weights):
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()


def teacher_forcing_batch(
    prompt: list[int], targets: Sequence[list[int]], ids: SpecialIds, shape: BatchShape
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a decoder's padded inputs and targets for teacher forcing.

    The inputs start with `prompt`. The targets have padding in its place, so it is not learnt.
    """
    padded_shape = shape and (shape[0], bucket_length(len(prompt) + max(map(len, targets))))
    ignored = [ids.pad] * (len(prompt) - 1)
    inputs = pad([[*prompt, *target] for target in targets], ids.pad, padded_shape)
    return inputs, pad([[*ignored, *target, ids.end] for target in targets], ids.pad, padded_shape)
