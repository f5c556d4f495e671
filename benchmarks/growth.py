"""The CPU time and peak memory of `kseq predict` at a usual size, and at ten times that.

The models are the tests' tiny ones, so that kseq's own work is as large a share as it can be.
"""

import argparse
import datetime
import os
import random
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

STORED = Path(__file__).parents[1] / "tests" / "stored" / "v1"
WORDS = ("one", "two", "three", "four", "five")


class Job(NamedTuple):
    model: str
    unit: str
    size: int
    arguments: Callable[[Path, int], list[str]]  # It writes the input at the path.


def sentences(count: int) -> list[str]:
    chance = random.Random(0)
    return [" ".join(chance.choices(WORDS, k=5)) for _ in range(count)]


def lines(path: Path, count: int) -> list[str]:
    path.write_text("\n".join(sentences(count)))
    return [str(path)]


def paragraph(path: Path, count: int) -> list[str]:
    path.write_text(" ".join(f"{one.capitalize()}." for one in sentences(count)))
    return [str(path), "--split-sentences"]


def sound(path: Path, minutes: int) -> list[str]:
    with wave.open(str(STORED / "high-middle-low.wav")) as clip, wave.open(str(path), "w") as file:
        file.setparams(clip.getparams())
        frames = clip.readframes(clip.getnframes())
        for _ in range(60 * minutes * clip.getframerate() // clip.getnframes()):
            file.writeframes(frames)
    return [str(path)]


def shops(path: Path, count: int) -> list[str]:
    header, *rows = (STORED / "forecast.csv").read_text().splitlines()
    with path.open("w") as file:
        print(header, file=file)
        for copy in range(count // len(rows)):
            file.writelines(f"{copy}{row}\n" for row in rows)
    return [str(path)]


def history(path: Path, count: int) -> list[str]:
    """One shop's days, of which the last are its future rows."""
    header, *rows = (STORED / "forecast.csv").read_text().splitlines()
    rows = [row.split(",") for row in rows if row.startswith("north,")]
    with path.open("w") as file:
        print(header, file=file)
        for back in range(count, 0, -1):
            shop, _, *cells = rows[-back] if back <= len(rows) else rows[back % 28]
            day = datetime.date(2024, 1, 1) - datetime.timedelta(back)
            print(shop, day, *cells, sep=",", file=file)
    return [str(path)]


def beam(path: Path, width: int) -> list[str]:
    return [*lines(path, 1000), "--beam", str(width)]


JOBS = [
    Job("seq2seq.int8.tflite", "lines", 1000, lines),
    Job("classify.int8.tflite", "lines", 5000, lines),
    Job("seq2seq.int8.tflite", "sentences in one line", 500, paragraph),
    Job("speech_ctc.int8.tflite", "minutes", 6, sound),
    Job("speech_attention.int8.tflite", "minutes", 3, sound),
    Job("whisper.int8.tflite", "minutes", 3, sound),
    Job("forecast.int8.tflite", "rows, in many series", 60_000, shops),
    Job("forecast.int8.tflite", "rows in one series", 10_000, history),
    Job("seq2seq.keras", "beams, on 1,000 lines", 10, beam),
]


def measure(job: Job, size: int) -> tuple[float, float]:
    """CPU seconds and megabytes, with those of starting Python."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = job.arguments(Path(folder, "input"), size)
        command = [sys.executable, "-m", "kseq", "predict", str(STORED / job.model), *arguments]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("The command failed; its error is above.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="A part of a model's name or a unit.")
    only = parser.parse_args().only
    print("| model | usual size | CPU s | at ten times | peak MB | at ten times |")
    print("| --- | --- | --- | --- | --- | --- |")
    for job in JOBS:
        if only in f"{job.model} {job.unit}":
            (time, peak), (later, higher) = measure(job, job.size), measure(job, 10 * job.size)
            figures = f"{time:.1f} | {later:.1f} | {peak:.0f} | {higher:.0f}"
            print(f"| `{job.model}` | {job.size:,} {job.unit} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
