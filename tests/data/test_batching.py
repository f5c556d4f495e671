import itertools

import keras
import numpy as np
import pytest

import kseq
from kseq.data.batching.batcher import Batcher, bucket_length
from kseq.data.batching.feeds import Batching
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.networks import RecurrentDecoder, RecurrentEncoder
from kseq.tasks.seq2seq.data.packed import PackedPairs


def random_pairs(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, random.integers(2, 70), size=(random.integers(1, 200), 2))
    return [tuple(random.integers(3, 50, size=n).tolist() for n in pair) for pair in lengths]


def unpadded(batches):
    pairs = []
    for (sources, given), expected in batches:
        for source, before, after in zip(sources, given, expected, strict=True):
            if source.any():
                assert before[before > 0].tolist() == [1, *after[after > 2]]
                assert after[after > 0][-1] == 2
                pairs.append((source[source > 0].tolist(), after[after > 2].tolist()))
    return sorted(pairs)


def test_buckets_are_few_and_tight():
    assert sorted({bucket_length(n) for n in range(1, 97)}) == [8, 12, 16, 24, 32, 48, 64, 96]
    assert all(n <= bucket_length(n) < 1.5 * n for n in range(8, 5000))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("static", [False, True])
def test_an_epoch_holds_every_pair_once_within_the_token_limit(seed, static):
    pairs = random_pairs(seed)
    feed = PackedPairs.of(pairs).feed(SpecialIds(), Batching(60, seed=seed, static_shapes=static))
    batches = list(itertools.islice(feed.repeat(len(feed)), len(feed)))
    assert unpadded(batches) == sorted(pairs)
    for (sources, _), expected in batches:
        assert len(sources) == 1 or max(sources.size, expected.size) <= 60
    if static:
        buckets = {bucket_length(max(len(source), len(target) + 1)) for source, target in pairs}
        assert len({expected.shape for _, expected in batches}) == len(buckets)


@pytest.mark.parametrize("seed", range(5))
def test_a_run_can_resume_at_any_step(seed):
    lengths = np.random.default_rng(seed).integers(1, 30, size=(100, 2))

    def order(first_step, count, seed=seed):
        batches = Batcher(lengths, 100, seed=seed).repeat(first_step)
        return [batch.indices.tolist() for batch in itertools.islice(batches, count)]

    unbroken = order(0, 90)
    assert all(order(step, 90 - step) == unbroken[step:] for step in range(0, 90, 7))
    epoch = len(Batcher(lengths, 100))
    assert unbroken[:epoch] != unbroken[epoch : 2 * epoch]
    assert unbroken != order(0, 90, seed + 1)


class Stream(keras.utils.PyDataset):
    """Yields pairs one by one, and notes each that is read."""

    def __init__(self, pairs):
        super().__init__()
        self.pairs, self.read = pairs, []

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, place):
        self.read.append(place)
        return self.pairs[place]


def feed_of(stream, window, batching, steps=None):
    model = kseq.Seq2Seq(RecurrentEncoder(4), RecurrentDecoder(99, 4))
    model.stream_window = window
    return model.feed(stream, None, batching, steps)


def test_a_stream_is_read_a_window_at_a_time_and_loses_nothing():
    stream = Stream(pairs := random_pairs(3))
    feed, read = feed_of(stream, 16, Batching(60)), stream.read
    read.clear()
    batches = feed.repeat()
    first = next(batches)
    assert len(read) == 16 < len(pairs)
    assert unpadded([first, *itertools.islice(batches, len(feed) - 1)]) == sorted(pairs)


def test_a_stream_resumes_at_its_place_when_an_epoch_is_not_a_pass():
    pairs = [([10 + line], [5]) for line in range(40)]
    feed = feed_of(Stream(pairs), 8, Batching(99, 2, seed=0), steps=3)
    whole = [sources.tolist() for (sources, _), _ in itertools.islice(feed.repeat(), 30)]
    assert [next(feed.repeat(step))[0][0].tolist() for step in range(30)] == whole
