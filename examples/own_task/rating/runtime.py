"""The exported model. A device runs this module, so it must not import Keras."""

from collections.abc import Iterable

import numpy as np

import kseq

from .data import ReviewReader


class ExportedRater(kseq.runtime.ExportedModel):
    """A `Rater` in a `.tflite` file. It rates one review at a time."""

    task = "rating"

    def __init__(self, file: kseq.runtime.ModelFile) -> None:
        super().__init__(file)
        self.reader = ReviewReader.from_config(file.manifest["reader"])

    def predict(self, reviews: Iterable[str]) -> list[float]:
        """Returns the number of stars for each review."""
        return [self.rate(tokens) for tokens in self.reader.encode_all(reviews)]

    def rate(self, tokens: np.ndarray) -> float:
        """Returns the stars for one review's padded ids, shape `(max_length,)`."""
        return float(self.run_row("rate", tokens=tokens[None])["stars"])

    def facts(self) -> dict[str, str]:
        return self.reader.facts()


def load(file: kseq.runtime.ModelFile) -> ExportedRater:
    """Returns the model that `file` holds. `kseq.runtime.load` calls this function."""
    return ExportedRater(file)
