"""Push a manifest's utterances, joined, into a Whisper file's stream, in pieces of 100 ms."""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

import kseq
from benchmarks.race import PEER_PYTHON, hardware
from benchmarks.recordings import RATE, joined, word_errors

PIECE = RATE // 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="A .tflite file.")
    parser.add_argument("manifest", help="English recordings and their texts.")
    parser.add_argument("--model", default="openai/whisper-tiny", help="For its normaliser.")
    parser.add_argument("--repeats", type=int, default=1, help="To see memory over a longer time.")
    parser.add_argument("--peer-python", type=Path, default=PEER_PYTHON)
    options = parser.parse_args()

    clips, texts = kseq.read_recordings(options.manifest)
    sound, stream = joined(clips), kseq.runtime.load(options.file).stream(RATE, language="en")
    finals, waits, partials, clock, busy = [], [], 0, 0.0, 0.0
    print(hardware())
    for repeat in range(options.repeats):
        for start in range(0, len(sound), PIECE):
            piece, started = sound[start : start + PIECE], time.process_time()
            segments = stream.push(piece)
            spent = time.process_time() - started
            # A piece waits until it has been spoken, and until those before it are done.
            clock = max(clock, (repeat * len(sound) + start + len(piece)) / RATE) + spent
            busy += spent
            partials += sum(not segment.final for segment in segments)
            if ended := [segment for segment in segments if segment.final]:
                finals += ended
                waits.append(clock - ended[-1].end)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(f"peak memory after {clock / 60:.0f} minutes: {peak:.0f} MB", flush=True)
    text = " ".join(segment.text for segment in finals + stream.finish())
    errors = word_errors(options, [" ".join(texts * options.repeats)], [text])
    print(
        f"word error rate {100 * errors.wer:.2f}, in {len(finals)} utterances\n"
        f"{busy * RATE / (options.repeats * len(sound)):.2f} s of processor time for a second\n"
        f"{partials} partial results\n"
        f"wait from the last word's end to the final text: median {np.median(waits):.2f} s, "
        f"nine in ten within {np.quantile(waits, 0.9):.2f} s"
    )


if __name__ == "__main__":
    main()
