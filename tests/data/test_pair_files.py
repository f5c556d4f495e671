"""Corpora that stay on the disk, against the same files read whole."""

import gzip
import itertools
from collections import Counter

import numpy as np
import pytest

from kseq.data import text
from kseq.data.batching.feeds import Batching
from kseq.data.batching.splits import held_out_sources
from kseq.data.pairs.files import PairFiles
from kseq.data.pairs.reading import read_pairs
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.tasks.seq2seq.data import shards
from kseq.tasks.seq2seq.data.shards import ShardFeed

ROWS = [("Zwölf Äpfel, für 5 €", "twelve apples"), ("", ""), ('Er sagt "ja"', "yes")] * 40
PLAIN = "".join(f"{source}\t{target}\n" for source, target in ROWS)
SHEET = "Words\nTarget;Source\n" + "".join(
    '{};"{}"\n'.format(target, source.replace('"', '""')) for source, target in ROWS
)


@pytest.mark.parametrize("head", [1 << 20, 260])
@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode("cp1252"),
        PLAIN.replace("\n", "\r").encode(),
        gzip.compress(PLAIN.rstrip().encode()),
        SHEET.encode(),
    ],
    ids=["plain", "mark", "utf-16", "windows", "mac", "gzip", "spreadsheet"],
)
def test_a_file_gives_its_pairs_however_it_was_saved(data, head, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", head)
    (path := tmp_path / "pairs").write_bytes(data)
    assert list(PairFiles(path)) == list(zip(*read_pairs(path, keep_empty=True), strict=True))
    assert [pair for pair in PairFiles(path) if any(pair)] == [row for row in ROWS if any(row)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_lines_with_no_ascii_stay_lines(encoding, tmp_path, monkeypatch):
    (path := tmp_path / "poem").write_text("床前明月光😀\n" * 99, encoding)
    for size in range(200, 240, 4):
        monkeypatch.setattr(text, "_BLOCK_BYTES", size)
        assert list(PairFiles(path, path)) == [("床前明月光😀",) * 2] * 99


def test_faults_far_into_a_file_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 64)
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b"plain\n" * 9000 + "Äpfel\n".encode("cp1252"))
    second.write_bytes(b"plain\n" * 9003)
    with pytest.raises(ValueError, match=r"first, line 9001 is not utf-8 text.*name its encoding"):
        list(PairFiles(first, second, encoding="utf-8"))
    with pytest.raises(ValueError, match=r"has 9001 lines but .* has 9003"):
        list(PairFiles(first, second, encoding="cp1252"))
    second.write_bytes(gzip.compress(b"a\tb\n" * 9000)[:-9])
    with pytest.raises(ValueError, match="damaged gzip"):
        list(PairFiles(second))
    with pytest.raises(ValueError, match="2 files of sources but 1"):
        PairFiles([first, first], first)


def test_a_sample_is_fair_over_all_files_and_can_be_left_out(tmp_path):
    paths = [tmp_path / name for name in "abcd"]
    for path in paths:
        path.write_text("".join(f"{path.name}{line}\tx\n\n" for line in range(1000)))
    files = PairFiles(paths)
    pairs, total = files.sample(800)
    assert (len(set(pairs)), total, pairs) == (800, 4000, files.sample(800).pairs)
    assert all(160 < count < 240 for count in Counter(source[0] for source, _ in pairs).values())
    rest, held_out = files.hold_out(50)
    assert len(held_out[0]) == 50 and set(rest) == set(files) - set(zip(*held_out, strict=True))
    learnt = {source for source, _ in PairFiles(paths[:3]).hold_out(50)[0]}
    assert not learnt & set(held_out[0])


@pytest.mark.parametrize("most", [10, 2000])
def test_files_hold_out_the_same_sources_as_lists_do_however_often_they_repeat(most, tmp_path):
    sources = [f"{word} {line}" for word in ["text", "TEXT "] * 10 for line in range(600)]
    (tmp_path / "pairs.tsv").write_text("".join(f"{source}\tx\n" for source in sources))
    rest, (held_out, _) = PairFiles(tmp_path / "pairs.tsv").hold_out(most)
    is_held = held_out_sources(sources, [()] * len(sources), most)
    assert [not source for source, _ in rest] == is_held.tolist()
    assert is_held.sum() == 20 * len(held_out) == 20 * min(most, 30)


@pytest.fixture
def feed(monkeypatch):
    """Each source starts with its place in the corpus."""
    monkeypatch.setattr(shards, "BLOCK_PAIRS", 4)
    monkeypatch.setattr(shards, "SHARD_BLOCKS", 20)
    lengths = np.random.default_rng(0).geometric(0.15, 501)
    pairs = (([10 + n] * length, [10 + n]) for n, length in enumerate(lengths))
    return ShardFeed(pairs, SpecialIds(), Batching(200, seed=1, static_shapes=True))


def places(batches):
    return [[one - 10 for one in sources[:, 0] if one] for (sources, _), _ in batches]


def test_each_epoch_has_every_pair_once_in_a_new_and_mixed_order(feed):
    both = places(itertools.islice(feed.repeat(), 2 * len(feed)))
    first, second = (list(itertools.chain(*one)) for one in (both[: len(feed)], both[len(feed) :]))
    assert sorted(first) == sorted(second) == list(range(501)) and first != second
    assert abs(np.corrcoef(first, range(501))[0, 1]) < 0.25


def test_a_run_resumes_at_any_step_and_a_bucket_has_one_shape(feed):
    whole = list(itertools.islice(feed.repeat(), 2 * len(feed) + 3))
    for step in range(2 * len(feed)):
        assert places(itertools.islice(feed.repeat(step), 3)) == places(whole[step : step + 3])
    assert all((sources[:, 0] == expected[:, 0]).all() for (sources, _), expected in whole)
    assert all(rows == 200 // length for rows, length in {batch[1].shape for batch in whole})
