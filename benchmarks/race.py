"""Run engines in turn, each in a process of its own, and compare their times."""

import hashlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER_PYTHON = ROOT / ".venv-peers/bin/python"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
_SETTLE = 0.25  # Seconds. The threads of an engine spin for a while after its turn.


class Engine:
    """A module of `benchmarks.engines`, which may use only the first `threads` CPUs.

    Attributes:
        peak_megabytes: The process's peak memory, once it has finished.
        mapped_megabytes: What it then had mapped from files, which the system can take back.
        first_use_megabytes: The peak if it had also had to fill kseq's weight cache.
    """

    def __init__(
        self,
        python: str | Path,
        module: str,
        threads: int,
        weight_cache: str | None = None,
        **settings: Any,
    ) -> None:
        """Starts the engine. Without a `weight_cache` it gets one that another process filled."""
        self._filling_megabytes = 0.0
        if weight_cache is None:
            self._folder = tempfile.TemporaryDirectory()
            weight_cache = self._folder.name
            if module in ("kseq_file", "kseq_language"):
                first = Engine(python, module, threads, weight_cache, **settings)
                first.finish()
                self._filling_megabytes = first.first_use_megabytes
        cpus = sorted(os.sched_getaffinity(0))[:threads]
        self.process = subprocess.Popen(
            [python, "-m", f"benchmarks.engines.{module}"],
            cwd=ROOT,
            env={
                **os.environ,
                **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                "OPENBLAS_NUM_THREADS": "1",
                "TF_CPP_MIN_LOG_LEVEL": "3",
                "KSEQ_WEIGHT_CACHE": weight_cache,
            },
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.name = module
        self.seconds: list[float] = []
        self.results: list[Any] = []
        self.facts = self.ask({"threads": threads, **settings})
        # The process that packs the weights runs while this one waits, so their peaks add up.
        if packing := self.facts.get("children_megabytes"):
            self._filling_megabytes = packing + self._megabytes("VmHWM")

    def ask(self, message: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(message), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise SystemExit(f"The engine {self.name} stopped; its error is above.")

    def finish(self) -> None:
        self.peak_megabytes = self._megabytes("VmHWM")
        self.mapped_megabytes = self._megabytes("RssFile")
        self.first_use_megabytes = max(self.peak_megabytes, self._filling_megabytes)
        self.process.communicate()

    def _megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def race(engines: Sequence[Engine], warm_up: Any, rounds: Sequence[Any]) -> None:
    """Give every engine each round's work. They take turns to go first."""
    for engine in engines:
        engine.ask(warm_up)
    for number, work in enumerate(rounds):
        for engine in engines[:: -1 if number % 2 else 1]:
            time.sleep(_SETTLE)
            seconds, result = engine.ask(work)
            engine.seconds.append(seconds)
            engine.results.append(result)
    for engine in engines:
        engine.finish()


def speedup(ours: Engine, theirs: Engine) -> str:
    """The ratio of the whole times, and the quartiles of the rounds' ratios."""
    ratios = [other / own for own, other in zip(ours.seconds, theirs.seconds, strict=True)]
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    whole = sum(theirs.seconds) / sum(ours.seconds)
    return f"{whole:.2f}x (the middle half of {len(ratios)} rounds: {low:.2f} to {high:.2f})"


def hardware() -> str:
    lines = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    notable = {"avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_int8", "asimddp"}
    flags = sorted(notable.intersection(cpu.get("flags", cpu.get("Features", "")).split()))
    name = cpu.get("model name", platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} CPUs, {' '.join(flags)}"


def fresh_folder(parent: Path, *settings: str) -> Path:
    """A folder for these settings and this state of kseq's code, so that no stale file is timed."""
    code = [path.read_text() for path in sorted((ROOT / "kseq").rglob("*.py"))]
    folder = parent.resolve() / hashlib.sha256(repr([*settings, code]).encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_kseq(*arguments: object) -> None:
    command = [sys.executable, "-m", "kseq", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)
