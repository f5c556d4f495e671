"""Count the missed commands and the false accepts of a CTC file, or of enrolled commands."""

import argparse
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kseq

RATE = 16_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A CTC .tflite file, or a Whisper to enrol each speaker on.")
    parser.add_argument("manifest", help="A TSV file with path, text, speaker and split.")
    parser.add_argument("unrelated", help="A manifest of speech, of which no second is a command.")
    parser.add_argument("commands", nargs="+", help="The manifest's other texts are no commands.")
    options = parser.parse_args()

    table, commands = pd.read_csv(options.manifest, sep="\t"), options.commands
    table["path"] = [Path(options.manifest).parent / path for path in table["path"]]
    test = table[table["split"] == "test"]
    sounds = [kseq.read_audio(clip, RATE) for clip in kseq.read_recordings(options.unrelated)[0]]
    seconds = [
        second for sound in sounds for second in sound[len(sound) % RATE :].reshape(-1, RATE)
    ]
    if options.model.endswith(".tflite"):
        counts = _count(kseq.runtime.load(options.model), test, seconds, commands)
    else:
        whisper, counts = kseq.import_model(options.model), Counter[tuple[bool, str]]()
        known = table[(table["split"] == "train") & table["text"].isin(commands)]
        speakers = known.groupby(["speaker", "text"]).head(5).groupby("speaker")
        for number, (speaker, rows) in enumerate(speakers):
            model = kseq.EnrolledCommands.enrol(whisper, [*rows["path"]], [*rows["text"]])
            with tempfile.TemporaryDirectory() as folder:
                report = kseq.export.to_tflite(model, f"{folder}/m.tflite", check=[*rows["path"]])
                print(speaker, report)
                file = kseq.runtime.load(report.path)
                own = test[test["speaker"] == speaker]
                counts.update(_count(file, own, seconds[number :: len(speakers)], commands))
    for whole in (True, False):
        print(f"whole_utterance={whole}:", {key: n for (w, key), n in counts.items() if w == whole})


def _count(
    model: Any, test: pd.DataFrame, seconds: list[np.ndarray], commands: list[str]
) -> Counter[tuple[bool, str]]:
    """Returns the outcomes by `whole_utterance` and by name."""
    words = [kseq.read_audio(path, RATE) for path in test["path"]]
    pairs, random = [*zip(words, test["text"], strict=True)], np.random.default_rng(0)
    others = [word for word, text in pairs if text not in commands]
    surrounded = [
        (np.concatenate([others[before], word, others[after]]), text)
        for (word, text), (before, after) in zip(
            pairs, random.integers(len(others), size=(len(pairs), 2)), strict=True
        )
        if text in commands
    ]
    counts: Counter[tuple[bool, str]] = Counter()
    for whole in (True, False):
        options = {"rate": RATE, "whole_utterance": whole}
        scores = kseq.evaluation.evaluate_commands(model, words, test["text"], commands, **options)
        outcomes = asdict(scores) | {"seconds": len(seconds)}
        outcomes["seconds accepted"] = sum(map(bool, model.match(seconds, commands, **options)))
        found = model.predict([sound for sound, _ in surrounded], phrases=commands, **options)
        outcomes["found between other words"] = sum(
            f" {text} " in f" {output} "
            for (_, text), output in zip(surrounded, found, strict=True)
        )
        counts.update({(whole, name): count for name, count in outcomes.items()})
    return counts


if __name__ == "__main__":
    main()
