"""Race a Whisper file against faster-whisper and whisper.cpp: sound in, text out, one thread."""

import argparse
import subprocess
import sys
from pathlib import Path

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
from benchmarks.recordings import RATE, joined, word_errors

ROUND = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="English recordings and their texts.")
    parser.add_argument("--beam", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--full-window", action="store_true", help="Pad each clip to 30 s.")
    parser.add_argument("--file", type=Path, help="A file of that model, for a single --beam.")
    parser.add_argument("--joined", action="store_true", help="Make one recording of them all.")
    parser.add_argument("--quiet", action="store_true", help="Join, every second one 20 dB down.")
    parser.add_argument("--music", action="store_true", help="Join, with music between them.")
    parser.add_argument("--alone", action="store_true", help="Leave the peers out.")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/speech")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    options = parser.parse_args()

    folder = fresh_folder(options.folder, options.model)
    clips, texts = kseq.read_recordings(options.manifest)
    paths = [str(clip.resolve()) for clip in clips]
    warm_up = paths[:2]
    if options.joined or options.quiet or options.music:
        paths, texts = [str(folder / "joined.flac")], [" ".join(texts)]
        soundfile.write(paths[0], joined(clips, options.quiet, options.music), RATE)
    rounds = [paths[start : start + ROUND] for start in range(0, len(paths), ROUND)]
    print(f"{hardware()}; {len(paths)} recordings")
    for beam in options.beam:
        ours, *peers = engines = _engines(options, folder, beam)
        race(engines, warm_up, rounds)
        print(f"\nbeam {beam}")
        for engine in engines:
            errors = word_errors(options, texts, [one for part in engine.results for one in part])
            memory = f"  peak memory {engine.peak_megabytes:.0f} MB"
            print(
                f"  {engine.facts['name']:<28}"
                f"{1000 * sum(engine.seconds) / len(paths):7.0f} ms a recording"
                f"  word error rate {100 * errors.wer:.2f} ({errors.insertions} words inserted)"
                f"  size {engine.facts['bytes'] / 1e6:.1f} MB"
                f"{'' if engine.facts.get('holds_converter') else memory}",
                flush=True,
            )
        for peer in peers if len(rounds) > 1 else ():
            print(f"  speed over {peer.facts['name']}: {speedup(ours, peer)}", flush=True)


def _engines(options: argparse.Namespace, folder: Path, beam: int) -> list[Engine]:
    path = options.file or _file(options, folder, beam)
    engines = [Engine(sys.executable, "kseq_file", 1, path=str(path.resolve()))]
    if not options.alone:
        settings = {"folder": str(_peer_folder(options, folder)), "beam": beam}
        engines.append(Engine(options.peer_python, "faster_whisper_int8", 1, **settings))
        settings = {"model": options.model, "folder": str(folder)}
        engines.append(Engine(options.peer_python, "whisper_cpp", 1, beam=beam, **settings))
    return engines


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


if __name__ == "__main__":
    main()
