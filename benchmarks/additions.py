"""How well a classifier's int8 file learns new labels from examples that a host adds."""

import argparse
from collections import defaultdict

import numpy as np

import kseq
from benchmarks.race import ROOT

NEW_EVERY, TRAINED, ADDED, SCORED = 7, 10, (1, 5), slice(10, 35)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="Texts and labels. Each label's first rows are its examples.")
    parser.add_argument("--columns", default="text,category")
    parser.add_argument("--encoder", help="A checkpoint to start from; by default none.")
    options = parser.parse_args()

    rows = defaultdict(list)
    for text, label in zip(
        *kseq.read_labelled(options.table, columns=options.columns), strict=True
    ):
        rows[label].append(text)
    new = sorted(rows)[::NEW_EVERY]
    known = [label for label in rows if label not in new]

    def examples(labels: list[str], part: slice) -> tuple[list[str], list[str]]:
        pairs = [(text, label) for label in labels for text in rows[label][part]]
        return [text for text, _ in pairs], [label for _, label in pairs]

    data = examples(known, slice(TRAINED))
    if options.encoder:
        model = kseq.Classifier.from_encoder(kseq.import_model(options.encoder), *data)
    else:
        model = kseq.Classifier.for_data(*data)
    model.fit(*data, verbose=0)
    path = ROOT / "runs/additions.tflite"
    path.parent.mkdir(exist_ok=True)
    kseq.export.to_tflite(model, path)
    file = kseq.runtime.load(path)

    def accuracy(labels: list[str]) -> str:
        texts, expected = examples(labels, SCORED)
        found = np.array(file.predict(texts, strict=False))
        return f"{100 * np.mean(found == expected):.1f}% of {len(texts)}"

    for count in (0, *ADDED):
        for text, label in zip(*examples(new, slice(count)), strict=True):
            file.additions.add(label, text)
        print(f"{count} added: new labels {accuracy(new)}, known labels {accuracy(known)}")


if __name__ == "__main__":
    main()
