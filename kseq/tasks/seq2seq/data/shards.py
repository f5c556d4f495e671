"""Training batches from more pairs than fit in memory."""

import hashlib
import itertools
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from kseq.data.batching.feeds import Arrays, Batching, ExampleFeed
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.tasks.seq2seq.data.codec import Pair
from kseq.tasks.seq2seq.data.packed import PackedPairs

BLOCK_PAIRS = 64
"""The number of consecutive pairs in a stored block. Memory grows by 16 bytes for each block."""

SHARD_BLOCKS = 1024
"""The most blocks in memory at once, to be shuffled and bucketed."""


class ShardFeed:
    """Stores the pairs in a temporary file, and batches one shard of them at a time.

    A shard's blocks come from all over the corpus, so one that is sorted by topic is well mixed.
    Each epoch takes the shards, and the batches of each, in a new order. Both follow from the
    seed, so that a run can resume at any step by reading a single shard.
    """

    def __init__(self, pairs: Iterable[Pair], ids: SpecialIds, batching: Batching) -> None:
        self._ids, self._batching = ids, batching
        # The file has no name, so not even a killed process leaves it behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file_lock = threading.Lock()
        self._offsets, self._digest = array("q", [0]), hashlib.sha256()
        self._store(iter(pairs))
        blocks = self._shuffled(len(self._offsets) - 1)
        self._shards = np.array_split(blocks, -(-len(blocks) // SHARD_BLOCKS))
        self._steps = [len(self._load(shard)) for shard in range(len(self._shards))]

    def __len__(self) -> int:
        return sum(self._steps)

    def repeat(self, first_step: int = 0) -> Iterator[Arrays]:
        """Yields batches without end, starting at `first_step`."""
        first_epoch, skip = divmod(first_step, len(self))
        for epoch in itertools.count(first_epoch):
            for shard in self._shuffled(len(self._shards), epoch + 1):
                if skip < self._steps[shard]:
                    order = epoch * len(self._shards) + shard
                    steps = self._steps[shard]
                    batches = self._load(shard).repeat(order * steps + skip)
                    yield from itertools.islice(batches, steps - skip)
                skip = max(0, skip - self._steps[shard])

    def fingerprint(self) -> str:
        """Returns a hash of all the stored ids."""
        return self._digest.hexdigest()

    def _shuffled(self, count: int, stream: int = 0) -> np.ndarray:
        """Returns a permutation of `range(count)` that depends only on the seed and `stream`."""
        if self._batching.seed is None:
            return np.arange(count)
        return np.random.default_rng([self._batching.seed, stream]).permutation(count)

    def _store(self, pairs: Iterator[Pair]) -> None:
        """Writes `pairs` to the file in blocks, each as its count, its lengths and its ids."""
        while block := list(itertools.islice(pairs, BLOCK_PAIRS)):
            packed = PackedPairs.of(block)
            parts = [len(block)], packed.lengths.ravel(), packed.ids
            data = np.concatenate(parts, dtype="int32").tobytes()
            try:
                self._file.write(data)
            except OSError as error:
                raise OSError(
                    f"Cannot store the corpus's ids in {tempfile.gettempdir()}: {error.strerror}. "
                    "Name another folder in TMPDIR."
                ) from error
            self._digest.update(data)
            self._offsets.append(self._offsets[-1] + len(data))

    def _load(self, shard: int) -> ExampleFeed:
        """Reads one shard from the file, and returns the feed of its batches."""
        lengths, ids = [], []
        with self._file_lock:  # Batches are made ahead, on another thread.
            for block in self._shards[shard]:
                start, end = self._offsets[block : block + 2]
                self._file.seek(start)
                data = np.frombuffer(self._file.read(end - start), "int32")
                lengths.append(data[1 : 1 + 2 * data[0]])
                ids.append(data[1 + 2 * data[0] :])
        pairs = PackedPairs(np.concatenate(ids), np.concatenate(lengths).reshape(-1, 2))
        return pairs.feed(self._ids, replace(self._batching, part=len(self._shards) > 1))
