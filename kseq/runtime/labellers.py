"""An exported `Classifier` or `Tagger`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kseq.data.labelling import Reader
from kseq.data.labelling.labels import Classifying, Deciding, Tagging
from kseq.runtime.file import ModelFile


class _Labeller(Deciding):
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.reader = Reader.from_config(file.manifest["reader"])
        self.labels = tuple(file.manifest["labels"])

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        for place, steps in enumerate(encoded):
            batch, length = self.reader.padded([steps], (1, self.reader.max_length))
            inputs = {self.reader.name: batch, "length": length}
            found = self.file.run(self.file.manifest["task"], **inputs)
            yield place, {name: array[0] for name, array in found.items()}


class Classifier(_Labeller, Classifying):
    """An exported `kseq.Classifier`, with its `predict` and `classify`."""


class Tagger(_Labeller, Tagging):
    """An exported `kseq.Tagger`, with its `predict` and `tag`."""
