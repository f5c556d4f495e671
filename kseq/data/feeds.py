"""Padded training batches of pairs, from memory or from a stream."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from kseq.data.batching import Batch, Batcher, bucket_length, pad
from kseq.data.codec import Codec, Item
from kseq.data.packed import PackedPairs
from kseq.data.tokenizer import SpecialIds

Arrays: TypeAlias = tuple[Any, np.ndarray]
"""A model's inputs and its targets, as Keras's `train_on_batch` takes them."""

WINDOW = 20_000
"""How many pairs of a stream are in memory at once, to be shuffled and bucketed."""


@dataclass(frozen=True)
class Batching:
    """`Batcher`'s settings. With `static_shapes` each bucket has one shape, as XLA wants.

    Only batches for `training` may be augmented. So many `replicas` share each batch.
    """

    batch_tokens: int
    batch_size: int | None = None
    seed: int | None = None
    static_shapes: bool = False
    training: bool = False
    replicas: int = 1


class Feed(Protocol):
    """What training needs of its data."""

    def __len__(self) -> int:
        """The number of batches in an epoch."""

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        """Batches without end, from the one that a run would get at `first_step`."""

    def fingerprint(self) -> str:
        """Differs for other data, as far as can be known."""


class PairFeed:
    """Pairs that fit in memory. If they are `part` of a corpus, all parts have the same shapes."""

    def __init__(
        self, pairs: PackedPairs, ids: SpecialIds, batching: Batching, part: bool = False
    ) -> None:
        self._pairs = pairs
        self._ids = ids
        self._batching = batching
        self._batcher = Batcher(
            pairs.lengths + np.array([0, 1]),  # A target gets its start or end id.
            batching.batch_tokens,
            batching.batch_size,
            batching.seed,
            full_rows=part,
        )

    def __len__(self) -> int:
        return len(self._batcher)

    def epoch(self, number: int, skip: int = 0) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Every pair once, but for the first `skip` batches: the pairs' places, and their batch."""
        return ((one.indices, self._collate(one)) for one in self._batcher.epoch(number)[skip:])

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        return map(self._collate, self._batcher.repeat(first_step))

    def fingerprint(self) -> str:
        return hashlib.sha256(self._pairs.lengths.tobytes() + self._pairs.ids.tobytes()).hexdigest()

    def _collate(self, batch: Batch) -> Arrays:
        shape = (batch.rows, batch.length) if self._batching.static_shapes else None
        return self._pairs.batch(batch.indices, self._ids, shape)


class StreamFeed:
    """Pairs that are read anew for each epoch, a window at a time.

    Args:
        read: Starts a pass over `(source, target)` elements, single or in padded batches.
        steps: The batches in an epoch. If None, one pass counts them and checks every pair.
    """

    def __init__(
        self, read: Callable[[], Iterable[Any]], codec: Codec, batching: Batching, steps: int | None
    ) -> None:
        self._read = read
        self._codec = codec
        self._batching = batching
        self._is_counted = steps is None
        self._steps = steps or sum(map(len, self._windows(report=True)))

    def __len__(self) -> int:
        return self._steps

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        # With steps that were given, an epoch is not a pass: the only way there is to read on.
        first_epoch, skip = divmod(first_step, len(self)) if self._is_counted else (0, first_step)
        batches = (
            arrays
            for number in itertools.count(first_epoch)
            for window in self._windows(report=False)
            for _, arrays in window.epoch(number)
        )
        return itertools.islice(batches, skip, None)

    def fingerprint(self) -> str:
        return "stream"  # It may shuffle or augment, so its content says nothing.

    def _windows(self, report: bool) -> Iterator[PairFeed]:
        pairs = self._codec.usable_pairs(unbatched(self._read()), report=report)
        while window := list(itertools.islice(pairs, WINDOW)):
            yield PairFeed(PackedPairs.of(window), self._codec.special_ids, self._batching, True)


def teacher_forced(
    opening: list[int], targets: Sequence[list[int]], ids: SpecialIds, shape: tuple[int, int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """What a decoder is given, and what it should answer. The `opening` is not to be learnt."""
    fixed = shape and (shape[0], bucket_length(len(opening) + max(map(len, targets))))
    ignored = [ids.pad] * (len(opening) - 1)
    given = pad([[*opening, *target] for target in targets], ids.pad, fixed)
    return given, pad([[*ignored, *target, ids.end] for target in targets], ids.pad, fixed)


def unbatched(elements: Iterable[Any]) -> Iterator[tuple[Item, Item]]:
    """The pairs in a dataset's elements."""
    for element in elements:
        if not isinstance(element, tuple) or len(element) != 2 or isinstance(element[0], tuple):
            raise ValueError(f"A dataset must yield (source, target) tuples, not {element!r:.60}.")
        yield from zip(*map(_items, element), strict=True)


def _items(side: Any) -> list[Item]:
    """The sequences in one side of an element, which may be a batch and may be text."""
    if hasattr(side, "to_list"):  # Ragged.
        return list(side.to_list())
    array = np.asarray(side, dtype=object if isinstance(side, str | bytes) else None)
    if array.dtype.kind in "OSU":
        return [text.decode() if isinstance(text, bytes) else text for text in array.ravel()]
    return list(np.atleast_2d(array))
