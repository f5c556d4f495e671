"""Race a Transformer's int8 file against llama.cpp's q8_0, in tokens a second and in memory.

llama.cpp's speeds are those of `llama-bench`, which neither tokenizes nor samples, with flash
attention on or off, whichever is faster. Its memory is that of `llama-completion`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.race import PEER_PYTHON, ROOT, Engine, fresh_folder, hardware, run_kseq

SENTENCE = "The capital of France is Paris. "  # Seven tokens.
CASES = {  # The measure, the tokens in the prompt, and those to write.
    "writing 128": ("writing", 14, 128),
    "reading 256": ("reading", 256, 0),
    "writing 128 after 767": ("writing", 767, 128),
}
FULL_CONTEXT = 767, 256


def prompt_of(tokens: int) -> str:
    return (SENTENCE * (tokens // 7) + " ".join(SENTENCE.split()[: tokens % 7])).strip()


def task(read: int, write: int) -> dict[str, object]:
    return {"prompt": prompt_of(read), "read": read, "write": write}


def on_one_cpu() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])


def peer_rate(programs: Path, model: Path, measure: str, read: int, write: int) -> float:
    sizes = ["-p", read, "-n", 0] if measure == "reading" else ["-p", 0, "-n", write, "-d", read]
    command = [programs / "llama-bench", "-m", model, "-t", 1, "-r", 1, "-fa", "0,1", "-o", "json"]
    output = subprocess.check_output([*map(str, command + sizes)], preexec_fn=on_one_cpu)
    return max(run["avg_ts"] for run in json.loads(output))


def peer_megabytes(programs: Path, model: Path, read: int, write: int) -> float:
    command = [programs / "llama-completion", "-m", model, "-t", 1, "-c", 1024, "-n", write]
    command += ["--temp", 0, "--ignore-eos", "-no-cnv", "-p", prompt_of(read)]
    silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([*map(str, command)], **silent) as run:
        _, status, usage = os.wait4(run.pid, 0)
        run.returncode = status
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e6


def files(options: argparse.Namespace) -> tuple[Path, Path]:
    folder = fresh_folder(options.folder, options.model)
    ours, theirs = folder / "int8.tflite", options.folder / "q8_0.gguf"
    if not ours.exists():
        run_kseq("import", options.model, "--out", folder / "model.keras")
        run_kseq("export", folder / "model.keras", ours, "--min-length", FULL_CONTEXT[1])
    if not theirs.exists():
        whole = folder / "float.gguf"
        convert = [options.peer_python, "-m", "benchmarks.gguf_file", options.model, whole]
        subprocess.run(convert, check=True, cwd=ROOT)
        quantize = [options.llama / "llama-quantize", whole, theirs, "q8_0"]
        subprocess.run(quantize, check=True, capture_output=True)
    return ours.resolve(), theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama", type=Path, help="the folder with llama.cpp's programs")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/language")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    options = parser.parse_args()
    ours, theirs = files(options)
    print(
        hardware(),
        *(f"{x.name}: {x.stat().st_size / 1e6:.1f} MB" for x in (ours, theirs)),
        sep="\n",
    )

    engine = Engine(sys.executable, "kseq_language", 1, path=str(ours))
    engine.ask(task(14, 8))
    for name, (measure, *sizes) in CASES.items():
        rounds = [
            (
                engine.ask(task(*sizes))[1][measure],
                peer_rate(options.llama, theirs, measure, *sizes),
            )
            for _ in range(options.rounds if sizes[0] < 512 else 1)
        ]
        own, other = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(a / b for a, b in rounds)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f} in {len(rounds)} round(s)"
        print(f"{name}: {own:.0f} / {other:.0f} tokens a second, {own / other:.2f}x ({spread})")
    engine.ask(task(*FULL_CONTEXT))
    engine.finish()
    own, other = engine.peak_megabytes, peer_megabytes(options.llama, theirs, *FULL_CONTEXT)
    print(
        f"peak memory with a full context: {own:.0f} / {other:.0f} MB, {own / other:.2f}x "
        f"({engine.mapped_megabytes:.0f} mapped; {engine.first_use_megabytes:.0f} at the first use)"
    )


if __name__ == "__main__":
    main()
