"""Try a CTC file on commands among other words: alone, and joined to a word that is no command."""

import argparse
from typing import Any

import numpy as np

import kseq


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="A .tflite file.")
    parser.add_argument("manifest", help="Recordings of single commands, and of other words.")
    parser.add_argument("phrases", nargs="+", help="The commands.")
    parser.add_argument("--split")
    parser.add_argument("--unrelated", metavar="MANIFEST", help="Speech with no command.")
    options = parser.parse_args()

    model = kseq.runtime.load(options.file)
    rate, phrases, random = model.sample_rate, options.phrases, np.random.default_rng(0)
    clips, texts = kseq.read_recordings(options.manifest, options.split)
    rows = [(kseq.read_audio(clip, rate), text) for clip, text in zip(clips, texts, strict=True)]
    commands = [row for row in rows if row[1] in phrases]
    others = [row for row in rows if row[1] not in phrases]
    neighbours = [others[index] for index in random.integers(len(others), size=len(commands))]
    sets = {
        "alone": rows,
        "command, other word": [*map(_joined, commands, neighbours)],
        "other word, command": [*map(_joined, neighbours, commands)],
    }
    if options.unrelated:
        speech = (kseq.read_audio(one, rate) for one in kseq.read_recordings(options.unrelated)[0])
        seconds = (one for sound in speech for one in sound[len(sound) % rate :].reshape(-1, rate))
        sets["seconds of speech"] = [(second, "") for second in seconds]
    for name, pairs in sets.items():
        for is_whole in (False, True):
            scores = kseq.evaluation.evaluate_commands(
                model, *zip(*pairs, strict=True), phrases, rate=rate, whole_utterance=is_whole
            )
            print(f"{name}, whole_utterance={is_whole}: {scores}")
    waits = [wait for sound, _ in commands if (wait := _wait(model, sound, phrases)) is not None]
    low, median, high = np.percentile(waits, [5, 50, 95])
    print(f"reported {median:.2f} s after a command's end; 90% from {low:.2f} to {high:.2f} s")


def _joined(*rows: tuple[np.ndarray, str]) -> tuple[np.ndarray, str]:
    sounds, texts = zip(*rows, strict=True)
    return np.concatenate(sounds), " ".join(texts)


def _wait(model: Any, sound: np.ndarray, phrases: list[str]) -> float | None:
    """Returns the seconds of silence after `sound` that a stream takes to accept a phrase."""
    rate, size = model.sample_rate, model.sample_rate // 50
    stream, padded = model.stream(rate, phrases=phrases), np.pad(sound, (0, 2 * rate))
    for stop in range(size, len(padded), size):
        if any(segment.match for segment in stream.push(padded[stop - size : stop])):
            return float(stop - len(sound)) / int(rate)
    return None


if __name__ == "__main__":
    main()
