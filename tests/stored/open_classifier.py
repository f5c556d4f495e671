"""A classifier whose file takes added examples: `python -m tests.stored.open_classifier`."""

import kseq
from tests.stored.files import NEWEST

PATH = NEWEST / "additions" / "classify.float.tflite"


def open_classifier():
    """It names the word that a text repeats, and knows three."""
    import keras

    from tests.helpers import small_embedder

    keras.utils.set_random_seed(0)
    labels = [word for word in ("one", "two", "three") for _ in range(8)]
    texts = [f"{word} " * (2 + number % 4) for number, word in enumerate(labels)]
    model = kseq.Classifier.from_encoder(small_embedder(32), texts, labels, other_label="none")
    model.fit(texts, labels, verbose=0)
    return model


if __name__ == "__main__":
    PATH.parent.mkdir(exist_ok=True)
    print(kseq.export.to_tflite(open_classifier(), PATH, "none"))
