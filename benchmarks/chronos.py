"""An imported Chronos-Bolt's file beside the original in PyTorch: one thread, one series a call.

kseq import amazon/chronos-bolt-tiny --out bolt.keras
kseq export bolt.keras bolt.tflite
make benchmark-chronos ARGS="bolt.tflite"
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np

from benchmarks.race import PEER_PYTHON, Engine, hardware, race, speedup

_ROUNDS, _CALLS = 10, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--name", default="amazon/chronos-bolt-tiny", help="the original")
    parser.add_argument("--lengths", nargs="+", type=int, default=[100, 2048], help="of histories")
    parser.add_argument("--horizon", type=int, default=64)
    options = parser.parse_args()
    print(hardware())
    for length in options.lengths:
        noise = np.random.default_rng(0).normal(size=length)
        history = 100 + 30 * np.sin(np.arange(length) * np.pi / 12) + 5 * noise
        work = {"histories": [history.tolist()], "horizon": options.horizon, "calls": _CALLS}
        ours = Engine(sys.executable, "kseq_general", 1, path=str(options.file.resolve()))
        theirs = Engine(PEER_PYTHON, "chronos_pytorch", 1, name=options.name)
        race([ours, theirs], work, [work] * _ROUNDS)
        print(f"\na history of {length} steps, {options.horizon} steps ahead")
        for engine in (ours, theirs):
            milliseconds = 1e3 * statistics.median(engine.seconds) / _CALLS
            print(f"{engine.name}: {milliseconds:.2f} ms, {engine.peak_megabytes:.0f} MB")
        actual, expected = np.array(ours.results[0]), np.sort(theirs.results[0])
        error = abs(actual - expected).max() / history.std()
        print(f"largest difference: {error:.2g} of the history's standard deviation")
        print(f"speed over PyTorch: {speedup(ours, theirs)}", flush=True)


if __name__ == "__main__":
    main()
