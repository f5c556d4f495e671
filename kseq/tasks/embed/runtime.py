"""An exported `Embedder`, which turns texts into vectors without Keras."""

from collections.abc import Sequence

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.results import IndexedOutputs
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.embed.data.predictor import EmbedPredictor, VectorPredictor
from kseq.tasks.seq2seq.data.codec import Codec


class ExportedVectors(VectorPredictor, ExportedModel):
    """The base class of the exported models that have a `codec` and the signature `embed`."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.codec = Codec.from_config(file.manifest["codec"])

    @property
    def units(self) -> int:  # type: ignore[override]
        """The number of values in a vector."""
        if "units" not in self.file.manifest:
            raise ValueError("This file gives no vectors. Export its .keras file again.")
        return int(self.file.manifest["units"])

    def run_source(self, signature: str, ids: list[int]) -> dict[str, np.ndarray]:
        """Runs a signature that takes `tokens` and `length` on the ids of one text."""
        tokens = pad([ids], self.codec.special_ids.pad, (1, self.codec.max_source_length))
        return self.run_row(signature, tokens=tokens, length=np.array([len(ids)], np.int32))

    def embed_each(self, encoded: Sequence[list[int]], batch_size: int | None) -> IndexedOutputs:
        return enumerate(self.run_source("embed", ids) for ids in encoded)


class Embedder(EmbedPredictor, ExportedVectors):
    """An exported `kseq.Embedder`, with its `embed` and `predict`."""


load = Embedder
