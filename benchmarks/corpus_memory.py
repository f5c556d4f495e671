"""The peak memory of `kseq train seq2seq` on corpora of two sizes."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kseq.data.pairs.reading import read_pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Sentences, one on a line.")
    parser.add_argument("target", help="Their translations.")
    parser.add_argument("--pairs", type=int, nargs=2, default=[300_000, 3_000_000])
    parser.add_argument("--steps", type=int, default=500, help="Enough to pass into a new shard.")
    options = parser.parse_args()
    real, peaks = list(zip(*read_pairs(options.source, options.target), strict=True)), []
    for count in options.pairs:
        with tempfile.TemporaryDirectory() as folder:
            corpus = Path(folder, "pairs.tsv")
            write_corpus(corpus, real, count)
            arguments = [corpus, "--out", Path(folder, "model.keras"), "--steps", options.steps]
            started = time.monotonic()
            command = [sys.executable, "-m", "kseq", "train", "seq2seq", *map(str, arguments)]
            _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
            if status:
                raise SystemExit("Training failed; its error is above.")
            peaks.append(usage.ru_maxrss * 1024 / 1e6)
            print(
                f"{count:>10,} pairs, {corpus.stat().st_size / 1e6:.0f} MB of text: peak memory "
                f"{peaks[-1]:.0f} MB, {time.monotonic() - started:.0f} s",
                flush=True,
            )
    print(f"the second over the first: {peaks[1] / peaks[0]:.2f}x")


def write_corpus(path: Path, real: list[tuple[str, str]], count: int) -> None:
    """Each pair is the first half of one real pair and the second of another, so few are equal."""
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            sides = (map(str.split, side) for side in zip(*chance.sample(real, 2), strict=True))
            lines = (one[: len(one) // 2] + other[len(other) // 2 :] for one, other in sides)
            print(*map(" ".join, lines), sep="\t", file=file)


if __name__ == "__main__":
    main()
