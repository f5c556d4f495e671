"""The time and memory that a file needs, measured in a new process that loads only LiteRT."""

import json
import pickle
import re
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter

_MAX_SECONDS, _MAX_CALLS = 0.3, 50  # The timing of a signature ends at either limit.


def measure_costs(path: Path, inputs: dict[str, dict[str, Any]], threads: int) -> dict[str, Any]:
    """Returns each signature's median `milliseconds` on its `inputs`, and the peak `memory`.

    That is the resident memory, in bytes, above what the process had before it loaded the file. It
    is None on a system that does not report it.
    """
    job = pickle.dumps((str(path), inputs, threads))
    run = subprocess.run([sys.executable, "-P", __file__], input=job, capture_output=True)
    if run.returncode:
        cause = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"LiteRT failed to run {path} (status {run.returncode}): {cause}")
    return dict(json.loads(run.stdout))


def _run_and_measure(path: str, inputs: dict[str, dict[str, Any]], threads: int) -> dict[str, Any]:
    """Takes the measurements of `measure` in the current process."""
    before = _peak_memory()
    interpreter = Interpreter(path, num_threads=threads)
    milliseconds = {}
    for name, arrays in inputs.items():
        call = partial(interpreter.get_signature_runner(name), **arrays)
        call()  # The first call also allocates memory, so it is not timed.
        seconds: list[float] = []
        while sum(seconds) < _MAX_SECONDS and len(seconds) < _MAX_CALLS:
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        milliseconds[name] = 1000 * statistics.median(seconds)
    return {"milliseconds": milliseconds, "memory": _peak_memory() - before if before else None}


def _peak_memory() -> int:
    """Returns this process's peak resident memory in bytes, or 0 if it is unknown."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage would start from the parent's peak.
    status = Path("/proc/self/status")
    peak = status.exists() and re.search(r"VmHWM:\s*(\d+) kB", status.read_text())
    return 1024 * int(peak[1]) if peak else 0


if __name__ == "__main__":
    print(json.dumps(_run_and_measure(*pickle.load(sys.stdin.buffer))))
