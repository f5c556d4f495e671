"""Caption photographs, and test whether the model looks at them.

The table has the columns path and caption, as one made from COCO (Chen et al. 2015) can. A fifth
of its pictures are the test set. There the file's captions are compared with those that it writes
for other pictures of that set: a model that has learnt only how captions sound gains nothing.
"""

import argparse
import random
from pathlib import Path
from typing import Any

import keras
import sacrebleu
from sacrebleu.significance import PairedTest

import kseq


def main(table: Path, folder: Path, epochs: int, **design: Any) -> None:
    captions: dict[Path, list[str]] = {}
    for image, caption in zip(*kseq.read_captions(table), strict=True):
        captions.setdefault(image, []).append(caption)
    images = random.Random(0).sample(sorted(captions), len(captions))
    fifth, tenth = len(images) // 5, len(images) // 10
    test, valid, train = images[:fifth], images[fifth : fifth + tenth], images[fifth + tenth :]

    def pairs(part: list[Path]) -> tuple[list[Path], list[str]]:
        rows = [(image, caption) for image in part for caption in captions[image]]
        return [image for image, _ in rows], [caption for _, caption in rows]

    keras.utils.set_random_seed(0)
    model = kseq.Captioner.for_data(*pairs(train), **design)
    model.fit(*pairs(train), validation_data=pairs(valid), epochs=epochs)
    model.save(folder / "caption.keras")
    model.plot_attention(valid[0]).savefig(folder / "caption.png")
    print(kseq.export.to_tflite(model, folder / "caption.tflite", check=valid))

    # A caption that runs to the length limit is scored as it is.
    found = kseq.runtime.load(folder / "caption.tflite").predict(test, strict=False)
    systems = [("shuffled", found[1:] + found[:1]), ("own", found)]
    references = list(zip(*(captions[image] for image in test), strict=False))
    _, scores = PairedTest(systems, {"chrF": sacrebleu.CHRF()}, references, "bs")()
    shuffled, own = scores["chrF2"]
    print(f"{len(test)} pictures: chrF {own.score:.1f}, shuffled {shuffled.score:.1f}")
    print(f"paired bootstrap: p = {own.p_value:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--folder", type=Path, default=Path())
    parser.add_argument("--epochs", type=int, default=20)
    main(**vars(parser.parse_args()))
