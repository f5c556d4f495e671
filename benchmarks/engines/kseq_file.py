"""A `.tflite` file, with one sentence or recording a call."""

from pathlib import Path
from typing import Any

import kseq
from benchmarks.engines import Work, serve


def start(threads: int, path: str) -> tuple[Work, dict[str, Any]]:
    model = kseq.runtime.load(path, threads)

    def answer(lines: list[str]) -> list[str]:
        return [model.predict([line], strict=False)[0] for line in lines]

    facts = {"name": Path(path).name, "bytes": Path(path).stat().st_size}
    return answer, facts | {"search": model.file.manifest["search"]}


serve(start)
