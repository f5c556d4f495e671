"""A Transformer's `.tflite` file, which reads a prompt and writes on, from text to text."""

import resource
import time
from pathlib import Path
from typing import Any

import numpy as np

import kseq
from benchmarks.engines import Work, serve


def start(threads: int, path: str) -> tuple[Work, dict[str, Any]]:
    model = kseq.runtime.load(path, threads)

    def rates(task: dict[str, Any]) -> dict[str, float]:
        """The first pass reads the prompt, and chooses one token. The others write."""
        model.scores_along(np.array([0, 0]))  # So the cache holds none of the prompt.
        started, marks = time.perf_counter(), []
        for table in model.passes(task["prompt"]):
            marks.append((time.perf_counter(), int(table["size"] - table["prompt_size"])))
            if marks[-1][1] > task["write"]:
                break
        (first, _), (last, written) = marks[0], marks[-1]
        assert table["prompt_size"] == task["read"] and written >= task["write"]
        writing = (written - 1) / (last - first) if task["write"] else 0
        return {"reading": task["read"] / (first - started), "writing": writing}

    children = resource.getrusage(resource.RUSAGE_CHILDREN)  # The first use packs weights in one.
    facts = {"name": Path(path).name, "bytes": Path(path).stat().st_size}
    return rates, facts | {"children_megabytes": children.ru_maxrss * 1024 / 1e6}


serve(start)
