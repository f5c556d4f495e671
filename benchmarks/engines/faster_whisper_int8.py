"""faster-whisper, with one recording a call: English, temperature 0, no timestamps."""

import sys
from pathlib import Path
from typing import Any

from benchmarks.engines import Work, serve

# CTranslate2 imports these for its converters. To transcribe it needs neither, nor their memory.
sys.modules.update(torch=None, transformers=None)
import faster_whisper  # noqa: E402


def start(threads: int, folder: str, beam: int) -> tuple[Work, dict[str, Any]]:
    model = faster_whisper.WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=threads)

    def transcribe(path: str) -> str:
        segments, _ = model.transcribe(
            path, "en", beam_size=beam, temperature=0, without_timestamps=True
        )
        return "".join(segment.text for segment in segments)

    size = sum(path.stat().st_size for path in Path(folder).iterdir())
    facts = {"name": f"faster-whisper {faster_whisper.__version__} int8", "bytes": size}
    return lambda paths: [transcribe(path) for path in paths], facts


serve(start)
