"""Classify reviews, and show that the probabilities mean what they say.

The three tables have the columns text and label, as those of SST-2 (Socher et al. 2013) can.
"""

import argparse
from pathlib import Path

import kseq


def main(train: Path, valid: Path, test: Path, out: Path, epochs: int) -> None:
    texts, labels = kseq.read_labelled(train)
    model = kseq.Classifier.for_data(texts, labels)
    model.fit(texts, labels, validation_data=kseq.read_labelled(valid), epochs=epochs)
    print(kseq.export.to_tflite(model, out, check=kseq.read_labelled(valid)[0]))

    on_device = kseq.runtime.load(out)
    scores = kseq.evaluation.evaluate_labels(on_device, *kseq.read_labelled(test))
    print(f"accuracy {scores.accuracy:.1f}%, calibration error {scores.calibration_error:.1f}%")
    reviews = ["a warm , funny and wise film", "dull and far too long", "it is a film"]
    for review, decision in zip(reviews, on_device.classify(reviews), strict=True):
        print(f"{decision.label} ({decision.confidence:.0%}): {review}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "valid", "test"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=Path("sentiment.tflite"))
    parser.add_argument("--epochs", type=int, default=6)
    main(**vars(parser.parse_args()))
