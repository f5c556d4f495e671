"""Padded training batches of pairs, from memory or from a stream."""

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
"""For each example its weight, or an array with the weight of each of its steps."""

_TOLERANCES = {"training": TRAINING_TOLERANCE, "validation": VALIDATION_TOLERANCE, "test": 0.0}


@dataclass(frozen=True)
class Batching:
    """How examples become batches. The first three attributes are `Batcher`'s.

    Attributes:
        static_shapes: Whether each bucket has one shape, as XLA wants.
        purpose: "training", "validation" or "test". Only training batches may be augmented.
        replicas: How many share each batch.
        strict: Whether to refuse data of which more is unusable than the purpose tolerates.
        class_weight: What each class multiplies its examples' weights by.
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
        return Batcher(lengths, self.batch_tokens, self.batch_size, self.seed, self.part)

    def skipped(self, quiet: bool = False) -> Skipped:
        return skipped_for(self.purpose, self.strict, quiet)


def skipped_for(purpose: str, strict: bool = True, quiet: bool = False) -> Skipped:
    """Returns a count of unusable examples that tolerates as many as `purpose` does."""
    advice = "Mend them, or give strict=False (--no-strict to kseq train) to go on without them."
    return Skipped(f"{purpose} example", _TOLERANCES[purpose] if strict else 1.0, quiet, advice)


class Feed(Protocol):
    """What training needs of its data."""

    def __len__(self) -> int:
        """The number of batches in an epoch."""

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        """Batches without end, from the one that a run would get at `first_step`."""

    def fingerprint(self) -> str:
        """Differs for other data, as far as can be known."""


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
        pad_batch: Returns `(inputs, targets)` for the examples at some indices.
        contents: Returns the arrays or plain values from which the fingerprint is computed.
    """

    def collate(batch: Batch, step: int) -> Arrays:
        shape = (batch.rows, batch.length) if batching.static_shapes else None
        return weighted(pad_batch(batch.indices, shape), weights, batch.indices)

    return ExampleFeed(batching.batcher(lengths), collate, lambda: digest(contents(), weights))


class StreamFeed:
    """Examples that are read anew for each epoch, a window at a time.

    Args:
        windows: Starts a pass, which gives each window's feed and number of examples. It is told
            whether it is the first.
        steps: The batches in an epoch. If None, one pass counts them and checks every example.
        sample: Reads the first examples anew, as the user gave them.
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
        # With steps that were given, an epoch is not a pass: the only way there is to read on.
        first_epoch, skip = divmod(first_step, len(self)) if self._is_counted else (0, first_step)
        batches = (
            arrays
            for number in itertools.count(first_epoch)
            for window, _ in self._windows(not (self._is_counted or number))
            for arrays in itertools.islice(window.repeat(number * len(window)), len(window))
        )
        return itertools.islice(batches, skip, None)

    def fingerprint(self) -> str:
        # It may shuffle, so order says nothing. If it augments, nor does its content.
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


def weighted(batch: Arrays, weights: Weights, indices: Iterable[int]) -> Arrays:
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
    total = hashlib.sha256()
    for part in itertools.chain(parts, () if weights is None else weights):
        total.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()


def teacher_forced(
    opening: list[int], targets: Sequence[list[int]], ids: SpecialIds, shape: BatchShape
) -> tuple[np.ndarray, np.ndarray]:
    """What a decoder is given, and what it should answer. The `opening` is not to be learnt."""
    fixed = shape and (shape[0], bucket_length(len(opening) + max(map(len, targets))))
    ignored = [ids.pad] * (len(opening) - 1)
    given = pad([[*opening, *target] for target in targets], ids.pad, fixed)
    return given, pad([[*ignored, *target, ids.end] for target in targets], ids.pad, fixed)
