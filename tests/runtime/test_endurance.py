"""A loaded file under many threads and many calls, and files that came to harm."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kseq
from tests.stored.exercise import recorded_calls, same_arrays
from tests.stored.files import FOLDER, answers, record_of, task_of

THREADS = 4
MAIN_FILES = ["seq2seq.int8.tflite", "forecast.int8.tflite", "speech_ctc.int8.tflite"]
# A leak of 64 bytes a call would exceed this.
MOST_GROWTH_KB = 512


@pytest.fixture
def restless_threads():
    """Python changes thread every 5 ms, which is longer than most calls."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", MAIN_FILES)
def test_no_thread_overwrites_anothers_outputs(name, restless_threads):
    model = kseq.runtime.load(FOLDER / name)
    calls = random.Random(0).choices(recorded_calls(task_of(name), model), k=400)
    with ThreadPoolExecutor(THREADS) as pool:
        found = list(pool.map(lambda call: model.file.run(call[0], **call[1]), calls))
    # Only now, so that an array that still lies in LiteRT's memory has been written over.
    for outputs, (signature, _, expected) in zip(found, calls, strict=True):
        assert same_arrays(outputs, expected), signature


@pytest.mark.parametrize("name", [*MAIN_FILES, "whisper.int8.tflite"])
def test_threads_that_share_a_new_model_get_their_own_answers(name, restless_threads):
    task = task_of(name)
    jobs = [[one] for one in record_of(task)["inputs"]]
    alone, shared = kseq.runtime.load(FOLDER / name), kseq.runtime.load(FOLDER / name)
    expected = [answers(task, alone, job) for job in jobs]
    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(lambda job: answers(task, shared, job), jobs * 8)) == expected * 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*MAIN_FILES[:2], pytest.param(MAIN_FILES[2], marks=pytest.mark.exhaustive)]
)
def test_ten_thousand_calls_give_right_answers_in_flat_memory(name):
    # In a new process, whose heap has no freed room in which a leak could hide.
    command = [sys.executable, "-m", "tests.runtime.endure", name]
    root = Path(__file__).parents[2]
    printed = subprocess.run(
        command, cwd=root, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    reports = [json.loads(line) for line in printed.splitlines()]
    assert {one["call"] for one in reports} >= set(kseq.runtime.load(FOLDER / name).file.signatures)
    for one in reports:
        assert one["wrong"] == 0 and one["end_kb"] - one["warm_kb"] < MOST_GROWTH_KB, one


def harmed_copies(content, count):
    choose = random.Random(0)
    for _ in range(count):
        # The tables that lead to the manifest are a small part of a file, at its start.
        place = choose.randrange(choose.choice([64, 1024, len(content)]))
        place = choose.choice([place, len(content) - 1 - place])
        flipped = bytearray(content)
        flipped[place] ^= choose.randrange(1, 256)
        yield flipped
        yield content[:place]
    yield content + b"\0"


@pytest.mark.parametrize("name", MAIN_FILES[:2])
def test_a_file_that_is_changed_or_cut_anywhere_is_refused(name, tmp_path):
    path = tmp_path / name
    for harmed in harmed_copies((FOLDER / name).read_bytes(), 500):
        path.write_bytes(harmed)
        with pytest.raises(ValueError, match=r"cut short|not a \.tflite|no kseq manifest"):
            kseq.runtime.load(path)
