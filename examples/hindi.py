"""Translate English to Hindi, from two parallel files such as Tatoeba's."""

import argparse
import random
from pathlib import Path

import kseq


def main(english: Path, hindi: Path, out: Path, steps: int) -> None:
    pairs = list(zip(*kseq.read_pairs(english, hindi), strict=True))
    # By source, as a sentence can have several translations.
    distinct = sorted({source for source, _ in pairs})
    held_out = set(random.Random(0).sample(distinct, 1 + len(distinct) // 20))
    sources, targets = zip(*(pair for pair in pairs if pair[0] not in held_out), strict=True)
    test, references = zip(*(pair for pair in pairs if pair[0] in held_out), strict=True)

    model = kseq.Seq2Seq.for_data(sources, targets, "convs2s")
    model.fit(sources, targets, steps=steps)
    print(kseq.export.to_tflite(model, out, check=test[:50]))

    on_device = kseq.runtime.load(out)
    tokenizer = on_device.codec.target_tokenizer
    intact = sum(tokenizer.decode(tokenizer.encode(text)) == text for _, text in pairs)
    print(f"{intact} of {len(pairs)} Hindi lines come back from their tokens unchanged")
    scores = kseq.evaluation.evaluate_text(on_device, test, references, merge_references=True)
    print(f"chrF {scores.chrf:.1f} on {scores.outputs} new sentences")
    for source, output in zip(test[:5], on_device.predict(test[:5], strict=False), strict=True):
        print(f"{source} -> {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("english", "hindi"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=Path("en-hi.tflite"))
    parser.add_argument("--steps", type=int, default=400)
    main(**vars(parser.parse_args()))
