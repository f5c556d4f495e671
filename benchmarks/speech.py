"""Race Whisper's int8 file against faster-whisper int8: a file in, text out, on one thread."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import jiwer
import numpy as np
import soundfile

import kseq
from benchmarks.race import (
    PEER_PYTHON,
    ROOT,
    Engine,
    fresh_folder,
    hardware,
    race,
    run_kseq,
    speedup,
)

ROUND, RATE = 10, 16_000
_NORMALISE = """
import json, sys
from transformers import WhisperTokenizer
normalise = WhisperTokenizer.from_pretrained(sys.argv[1]).normalize
print(json.dumps([normalise(text) for text in json.load(sys.stdin)]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="English recordings and their texts.")
    parser.add_argument("--beam", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--full-window", action="store_true", help="Pad each clip to 30 s.")
    parser.add_argument("--joined", action="store_true", help="Make one recording of them all.")
    parser.add_argument("--alone", action="store_true", help="Leave the peer out.")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/speech")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    options = parser.parse_args()

    folder = fresh_folder(options.folder, options.model)
    clips, texts = kseq.read_recordings(options.manifest)
    paths = [str(clip.resolve()) for clip in clips]
    warm_up = paths[:2]
    if options.joined:
        paths, texts = [str(folder / "joined.flac")], [" ".join(texts)]
        soundfile.write(
            paths[0], np.concatenate([kseq.read_audio(one, RATE) for one in clips]), RATE
        )
    rounds = [paths[start : start + ROUND] for start in range(0, len(paths), ROUND)]
    print(f"{hardware()}; {len(paths)} recordings")
    for beam in options.beam:
        engines = [Engine(sys.executable, "kseq_file", 1, path=str(_file(options, folder, beam)))]
        if not options.alone:
            settings = {"folder": str(_peer_folder(options, folder)), "beam": beam}
            engines.append(Engine(options.peer_python, "faster_whisper_int8", 1, **settings))
        race(engines, warm_up, rounds)
        print(f"\nbeam {beam}")
        for engine in engines:
            outputs = [text for texts in engine.results for text in texts]
            print(
                f"  {engine.facts['name']:<28}"
                f"{1000 * sum(engine.seconds) / len(paths):7.0f} ms a recording"
                f"  word error rate {_word_error_rate(options, texts, outputs):.2f}"
                f"  size {engine.facts['bytes'] / 1e6:.1f} MB"
                f"  peak memory {engine.peak_megabytes:.0f} MB",
                flush=True,
            )
        if len(engines) == 2 and len(rounds) > 1:
            print(f"  speed of the first over the second: {speedup(*engines)}", flush=True)


def _file(options: argparse.Namespace, folder: Path, beam: int) -> Path:
    window = "--full-window" if options.full_window else "--no-full-window"
    model, path = folder / "model.keras", folder / f"beam{beam}{window[1:]}.tflite"
    if not model.exists():
        run_kseq("import", options.model, "--language", "en", "--out", model)
    if not path.exists():
        run_kseq("export", model, path, "--beam", beam, window)
    return path


def _peer_folder(options: argparse.Namespace, folder: Path) -> Path:
    converted = folder / "ctranslate2"
    if not converted.exists():
        converter = options.peer_python.with_name("ct2-transformers-converter")
        settings = ["--quantization", "int8", "--copy_files", "tokenizer.json"]
        subprocess.run(
            [converter, "--model", options.model, "--output_dir", converted, *settings], check=True
        )
    return converted


def _word_error_rate(
    options: argparse.Namespace, references: list[str], outputs: list[str]
) -> float:
    """After Whisper's own normaliser for English, as in its paper."""
    command = [options.peer_python, "-c", _NORMALISE, options.model]
    texts = json.loads(
        subprocess.check_output(command, input=json.dumps(references + outputs), text=True)
    )
    return 100 * jiwer.wer(texts[: len(references)], texts[len(references) :])


if __name__ == "__main__":
    main()
