"""Train a language model on lines of text, and type a sentence with its file's suggestions."""

import argparse
from pathlib import Path

import kseq


def main(text: Path, sentence: str, out: Path, steps: int) -> None:
    lines = kseq.read_lines(text)
    model = kseq.LanguageModel.for_data(lines, size="tiny")
    model.fit(lines, steps=steps)
    last = sentence.split()[-1]
    print(f"near {last}:", *(word for word, _ in model.nearest(last, 5)))
    print(kseq.export.to_tflite(model, out, check=[sentence]))

    context = kseq.runtime.load(out).context()
    for word in sentence.split():
        offered = [[one.word for one in context.suggest(3, typed)] for typed in ("", word[0])]
        print(f"{word:<12}{' '.join(offered[0]):<30}after {word[0]}: {' '.join(offered[1])}")
        context.add(word)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--sentence", default="the company said it will close on friday")
    parser.add_argument("--out", type=Path, default=Path("keyboard.tflite"))
    parser.add_argument("--steps", type=int, default=1000)
    main(**vars(parser.parse_args()))
