"""Score a classifier of intents that has an `--other-label`, on texts in and out of its scope."""

import argparse
from pathlib import Path

import numpy as np

import kseq

_LINES = 3000


def main(model: Path, test: Path, conversations: Path, other_label: str) -> None:
    classifier = kseq.runtime.load(model)
    other = classifier.labels.index(other_label)
    texts, labels = kseq.read_labelled(test, "text,category")
    lines = [line for line in kseq.read_conversations(conversations)[1] if line.strip()]
    inside, outside = (
        list(filter(None, classifier.classify(inputs, strict=False)))
        for inputs in (texts, lines[:: len(lines) // _LINES])
    )
    probabilities = np.array([decision.probabilities for decision in inside])
    cut = np.quantile(probabilities[:, other], 0.95)
    probabilities[:, other] = -1
    best = np.array(classifier.labels)[probabilities.argmax(axis=1)]
    shares = {
        "accuracy of the likeliest intent": best == labels,
        "kept": [decision.label != other_label for decision in inside],
        "rejected": [decision.label == other_label for decision in outside],
        "rejected, if just 95% are kept": [x.probabilities[other] > cut for x in outside],
    }
    for name, values in shares.items():
        print(f"{name}: {100 * np.mean(values):.1f}% of {len(values)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A .tflite file.")
    parser.add_argument("test", type=Path, help="Banking77's test.csv.")
    parser.add_argument("conversations", type=Path, help="Self-dialogue's test.tsv.gz.")
    parser.add_argument("--other-label", default="none")
    main(**vars(parser.parse_args()))
