"""Compare the text and times of one long recording in Python, on the JVM and in Chromium.

It needs what `make test-hosts` needs. Use a float file, as int8 kernels round in different ways.
"""

import argparse
import difflib
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import kseq
from benchmarks.race import hardware
from tests.hosts import browser
from tests.hosts.jvm.driver import start_jvm
from tests.hosts.speech_cases import plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="A .tflite file.")
    parser.add_argument("manifest", help="Its recordings are joined.")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()

    model = kseq.runtime.load(options.file)
    rate, clips = model.sample_rate, kseq.read_recordings(options.manifest)[0]
    sound = np.concatenate([kseq.read_audio(clip, rate) for clip in clips])
    sound = sound[: round(60 * options.minutes * rate)]
    started = time.perf_counter()
    (expected,) = model.transcribe([(sound, rate)], strict=False)
    print(f"{hardware()}\n{len(sound) / rate:.0f} s of sound")
    print(f"Python: {time.perf_counter() - started:.0f} s", flush=True)

    request = {"samples": browser.encoded(sound.tobytes()), "rate": rate}
    for name, transcribe in [("JVM", _on_the_jvm), ("Chromium", _in_chromium)]:
        started = time.perf_counter()
        found = transcribe(options.file, request)
        print(f"{name}: {time.perf_counter() - started:.0f} s, with its start")
        print(f"  the same text: {found['text'] == expected.text}")
        ours, theirs = plain(found["segments"]), plain(expected.segments)
        _compare("segments", *([whole for whole, _, _ in side] for side in (ours, theirs)))
        _compare("words", *([x for _, words, _ in side for x in words] for side in (ours, theirs)))


def _on_the_jvm(path: Path, request: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder, closing(start_jvm(folder)) as jvm:
        jvm.patience = None
        return jvm("transcribe", path, **request)


def _in_chromium(path: Path, request: dict[str, Any]) -> Any:
    with browser.built_site() as folder:
        (folder / "model.tflite").symlink_to(path.resolve())
        with browser.served(folder) as address, browser.chromium(address) as context:
            return browser.Module(context).ask("transcribe", "model.tflite", **request)


def _compare(name: str, found: list[Any], expected: list[Any]) -> None:
    """Prints how many of Python's spans the host has with the same text and times, and the rest."""
    matcher = difflib.SequenceMatcher(a=expected, b=found, autojunk=False)
    same = sum(block.size for block in matcher.get_matching_blocks())
    print(f"  {name} with the same text and times: {same} of {len(expected)}", flush=True)
    for kind, start, stop, other_start, other_stop in matcher.get_opcodes():
        if kind != "equal":
            print(f"    {expected[start:stop]} became {found[other_start:other_stop]}")


if __name__ == "__main__":
    main()
