"""An exported `Classifier` or `Tagger`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.results import IndexedOutputs
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.labels.data.predictor import ClassPredictor, LabelPredictor, TagPredictor
from kseq.tasks.labels.data.readers import Reader


class _Labeller(LabelPredictor[Any], ExportedModel):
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


class Classifier(ClassPredictor, _Labeller):
    """An exported `kseq.Classifier`, with its `predict` and `classify`."""


class Tagger(TagPredictor, _Labeller):
    """An exported `kseq.Tagger`, with its `predict` and `tag`."""


def load(file: ModelFile) -> Classifier | Tagger:
    """Returns the classifier or the tagger that `file` holds."""
    return Tagger(file) if file.manifest["task"] == "tag" else Classifier(file)
