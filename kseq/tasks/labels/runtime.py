"""An exported `Classifier`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.results import IndexedOutputs
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.labels.data.predictor import ClassPredictor, LabelPredictor
from kseq.tasks.labels.data.readers import Reader


class ExportedLabeller(LabelPredictor[Any], ExportedModel):
    """The base of the exported classifier and tagger, which runs one input at a time."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.reader = Reader.from_config(file.manifest["reader"])
        self.labels = tuple(file.manifest["labels"])

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        for index, steps in enumerate(encoded):
            batch, length = self.reader.padded([steps], (1, self.reader.max_length))
            yield index, self.run_row(self.task, **{self.reader.name: batch, "length": length})


class Classifier(ClassPredictor, ExportedLabeller):
    """An exported `kseq.Classifier`, with its `predict` and `classify`."""


def load(file: ModelFile) -> Classifier:
    """Returns the classifier that `file` holds."""
    return Classifier(file)
