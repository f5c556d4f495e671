"""CTranslate2 on a T5 checkpoint, with one sentence a call."""

import sys
from pathlib import Path
from typing import Any

import sentencepiece

from benchmarks.engines import Work, serve

# It imports these for its converters. To translate it needs neither, nor their memory.
sys.modules.update(torch=None, transformers=None)
import ctranslate2  # noqa: E402


def start(
    threads: int, folder: str, prefix: str, beam: int, limit: int
) -> tuple[Work, dict[str, Any]]:
    translator = ctranslate2.Translator(folder, compute_type="int8", intra_threads=threads)
    pieces = sentencepiece.SentencePieceProcessor(f"{folder}/spiece.model")

    def translate(line: str) -> str:
        source = [*pieces.encode(f"{prefix} {line}", out_type=str), "</s>"]
        (result,) = translator.translate_batch(
            [source], beam_size=beam, max_input_length=limit, max_decoding_length=limit
        )
        return pieces.decode([piece for piece in result.hypotheses[0] if piece != "<unk>"])

    size = sum(path.stat().st_size for path in Path(folder).iterdir())
    facts = {"name": f"CTranslate2 {ctranslate2.__version__} int8", "bytes": size}
    facts["search"] = f"beam_size={beam}, and its default length penalty and stop"
    return lambda lines: [translate(line) for line in lines], facts


serve(start)
