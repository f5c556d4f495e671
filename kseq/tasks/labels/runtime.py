"""An exported `Classifier`, `MultiLabelClassifier` or `Regressor`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kseq.data.results import IndexedOutputs
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.embed.data.additions import Additions
from kseq.tasks.labels.data.predictor import (
    ClassPredictor,
    InputVectors,
    LabelPredictor,
    MultiLabelPredictor,
    NumberPredictor,
)
from kseq.tasks.labels.data.readers import Reader


class ExportedLabeller(LabelPredictor[Any], ExportedModel):
    """The base of the exported classifier and tagger, which runs one input at a time."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.reader = Reader.from_config(file.manifest["reader"])
        self._labels = tuple(file.manifest["labels"])

    @property
    def labels(self) -> tuple[Any, ...]:  # type: ignore[override]
        """The labels, in the order of their probabilities."""
        return self._labels

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        return self._run_signature(self.task, encoded)

    def _run_signature(self, signature: str, encoded: Sequence[np.ndarray]) -> IndexedOutputs:
        """Yields each input's index with the outputs of a signature that takes the reader's."""
        for index, steps in enumerate(encoded):
            batch, length = self.reader.padded([steps], (1, self.reader.max_length))
            yield index, self.run_row(signature, **{self.reader.name: batch, "length": length})


class _ExportedPooled(InputVectors, ExportedLabeller):
    """The base of the exported models of whole inputs, which may have the signature `embed`."""

    @property
    def vector_units(self) -> int:  # type: ignore[override]
        """The number of values in a vector of `embed`."""
        if "units" not in self.file.manifest:
            raise ValueError("Only the files of ngrams and of pretrained encoders give vectors.")
        return int(self.file.manifest["units"])

    def embed_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        return self._run_signature("embed", encoded)


class Classifier(ClassPredictor, _ExportedPooled):
    """An exported `kseq.Classifier`, with its `predict`, `classify` and `embed`.

    Attributes:
        additions: The `Additions` through which examples are added, with no new export.
    """

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.additions = Additions(file, file.manifest["labels"])

    @property
    def labels(self) -> tuple[Any, ...]:  # type: ignore[override]
        """The file's labels, followed by those that were added."""
        return self.additions.answers

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        for index, outputs in super().run_each(encoded):
            yield index, self._merged(outputs) if self.additions.entries else outputs

    def _merged(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the label and the probabilities that the file gives with the additions."""
        merged, probabilities = self.additions.merge(outputs), np.zeros(len(self.labels), "float32")
        ranked = merged["index"][: merged["count"]]
        probabilities[ranked] = merged["confidence"][: len(ranked)]
        return {"label": ranked[0], "probabilities": probabilities}


class MultiLabelClassifier(MultiLabelPredictor, _ExportedPooled):
    """An exported `kseq.MultiLabelClassifier`, with its `predict`, `classify` and `embed`."""


class Regressor(NumberPredictor, _ExportedPooled):
    """An exported `kseq.Regressor`, with its `predict` and `embed`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.decimals = file.manifest["decimals"]


def load(file: ModelFile) -> ExportedLabeller:
    """Returns the model that `file` holds."""
    classes = {kind.task: kind for kind in (Classifier, MultiLabelClassifier, Regressor)}
    return classes[file.manifest["task"]](file)
