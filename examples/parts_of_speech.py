"""Tag parts of speech with a BiLSTM and a CRF, from CoNLL-U files of Universal Dependencies."""

import argparse
from pathlib import Path

import kseq


def main(train: Path, valid: Path, out: Path, epochs: int) -> None:
    (sentences, tags), held_out = kseq.read_tagged(train), kseq.read_tagged(valid)
    model = kseq.Tagger.for_data(sentences, tags, size="tiny", crf=True)
    model.fit(sentences, tags, validation_data=held_out, epochs=epochs)
    print(kseq.export.to_tflite(model, out, check=held_out[0]))

    on_device = kseq.runtime.load(out)
    print(f"accuracy {kseq.evaluation.evaluate_labels(on_device, *held_out).accuracy:.1f}%")
    words = ["The", "slithy", "toves", "gimbled", "frumiously", "."]  # Only their spelling tells.
    for word, decision in zip(words, on_device.tag([words])[0], strict=True):
        print(f"{word:<12}{decision.label:<7}{decision.confidence:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "valid"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=Path("tagger.tflite"))
    parser.add_argument("--epochs", type=int, default=5)
    main(**vars(parser.parse_args()))
