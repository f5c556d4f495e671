"""Kill `kseq train` ten times, half of them while it saves, and compare with an unbroken run."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

import kseq
from benchmarks.race import run_kseq
from kseq.data.pairs.reading import read_pairs
from kseq.training.checkpoint import INTERVAL_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Sentences, one on a line.")
    parser.add_argument("target", help="Their translations.")
    parser.add_argument("--valid", nargs=2, required=True)
    parser.add_argument("--steps", type=int, default=3000, help="Enough to outlast the kills.")
    parser.add_argument("--kills", type=int, default=10)
    options = parser.parse_args()
    arguments = ["train", "seq2seq", options.source, options.target, "--valid", *options.valid]
    arguments += ["--steps", str(options.steps), "--batch-tokens", "800", "--out"]

    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        broken, whole = Path(name, "broken.keras"), Path(name, "whole.keras")
        for number in range(options.kills):
            # Counted in saves, or on a slow machine every kill would fall into the start-up.
            saves, seconds = chance.randrange(4), chance.uniform(0, INTERVAL_SECONDS)
            outcome = kill(arguments, broken, saves, seconds, while_saving=bool(number % 2))
            print(f"kill {number + 1}: {outcome}", flush=True)
        for out in (broken, whole):
            run_kseq(*arguments, out)
        print("files left:", *sorted(path.name for path in Path(name).iterdir()))
        models = [kseq.load_model(path) for path in (broken, whole)]
    losses = [model.evaluate(*read_pairs(*options.valid), verbose=0) for model in models]
    weights = zip(*(model.get_weights() for model in models), strict=True)
    print(
        f"validation loss {losses[0]:.6f}, unbroken {losses[1]:.6f}; the weights differ by at most "
        f"{max(np.abs(first - second).max() for first, second in weights):.2g}"
    )


def kill(arguments: list[str], out: Path, saves: int, seconds: float, while_saving: bool) -> str:
    """`seconds` after so many `saves` or, `while_saving`, in the first save that follows."""

    def scratch_files() -> set[Path]:
        return set(out.parent.glob(".*.kseq-*/*"))

    def last_save() -> list[float]:
        return [path.stat().st_mtime for path in out.parent.glob("*.checkpoint")]

    command = [sys.executable, "-m", "kseq", *arguments, str(out)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    for _ in range(saves):
        before = last_save()
        while last_save() == before and process.poll() is None:
            time.sleep(0.1)
    time.sleep(seconds)
    earlier = scratch_files()
    while while_saving and not scratch_files() - earlier and process.poll() is None:
        time.sleep(0.002)
    if process.poll() is not None:
        raise SystemExit(f"The run ended before its kill:\n{process.communicate()[1]}")
    process.kill()
    resumed = [line for line in process.communicate()[1].splitlines() if "Resuming" in line]
    for path in out.parent.glob(f"{out.name}*"):
        with zipfile.ZipFile(path) as archive:  # Both kinds of file are archives, with checksums.
            if archive.testzip():
                raise SystemExit(f"{path.name} is damaged.")
    moment = "in mid-save" if scratch_files() - earlier else f"{seconds:.0f} s after save {saves}"
    return f"{moment}; files whole. {' '.join(resumed)}"


if __name__ == "__main__":
    main()
