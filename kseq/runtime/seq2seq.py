"""Text in and text out, with an exported `Seq2Seq`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kseq.data import Codec, Hypothesis
from kseq.data.answers import answer
from kseq.data.batching import pad
from kseq.data.codec import Item
from kseq.data.results import Progress, outputs
from kseq.runtime.file import ModelFile


class Seq2Seq:
    """An exported `kseq.Seq2Seq`, with its `predict` and `generate`. The search is the file's."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.codec = Codec.from_config(file.manifest["codec"])

    def predict(self, x: Iterable[Item], *, progress: Progress | None = None) -> list[Any]:
        """The best output for each source. Warns of outputs that hit the length limit."""
        return outputs(self.generate(x, progress=progress))

    def generate(
        self, sources: Iterable[Item], *, progress: Progress | None = None
    ) -> list[list[Hypothesis]]:
        """For each source its hypotheses, best first, with their scores and attention."""
        return answer(self.codec, sources, self._search, progress)

    def _search(self, encoded: list[list[int]]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        shape = (1, self.codec.max_source_length)
        for index, ids in enumerate(encoded):
            tokens = pad([ids], self.codec.special_ids.pad, shape)
            found = self.file.run("generate", tokens=tokens, length=np.array([len(ids)], np.int32))
            yield index, {name: array[0] for name, array in found.items()}
