"""Time a CTC file's stream on one thread, and compare it with whole clips."""

import argparse
import time
from typing import Any

import numpy as np

import kseq
from benchmarks.race import hardware


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="A .tflite file.")
    parser.add_argument("manifest")
    options = parser.parse_args()

    model = kseq.runtime.load(options.file)
    rate = model.sample_rate
    clips, _ = kseq.read_recordings(options.manifest)
    sounds = [kseq.read_audio(clip, rate) for clip in clips]
    whole = model.transcribe(sounds, rate=rate)
    random = np.random.default_rng(0)
    streamed = [_streamed(model, sound, random.integers(1, rate // 2)) for sound in sounds]
    same = sum(one.segments == other for one, other in zip(whole, streamed, strict=True))
    print(f"{hardware()}\nsame words and times as the whole clip: {same} of {len(sounds)}")

    joined = np.concatenate(sounds)
    started = time.perf_counter()
    _streamed(model, joined, rate // 50)
    milliseconds = 1000 * (time.perf_counter() - started) * rate / len(joined)
    print(f"{milliseconds:.1f} ms for a second of sound, in pieces of 20 ms")


def _streamed(model: Any, sound: np.ndarray, size: int) -> tuple[Any, ...]:
    stream = model.stream(model.sample_rate)
    pieces = (sound[start : start + size] for start in range(0, len(sound), size))
    return (*[one for piece in pieces for one in stream.push(piece) if one.final], *stream.finish())


if __name__ == "__main__":
    main()
