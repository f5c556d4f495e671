"""An exported `Parser` or `Captioner`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kseq.data import CaptionCodec, TreeCodec
from kseq.data.writing import Writing
from kseq.runtime.file import ModelFile


class _Writer(Writing):
    file: ModelFile
    _shape: tuple[int, int] | None = None

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        if search is not None:
            raise ValueError("A file has the search that it was exported with.")
        for place, one in enumerate(encoded):
            found = self.file.run("generate", **self.codec.batch([one], self._shape))
            yield place, {name: array[0] for name, array in found.items()}


class Parser(_Writer):
    """An exported `kseq.Parser`, with its `predict` and `generate`."""

    task = "parse"

    def __init__(self, file: ModelFile) -> None:
        codec = TreeCodec.from_config(file.manifest["codec"])
        self.file, self.codec, self._shape = file, codec, (1, codec.reader.max_length)
        self.search = file.manifest["search"]


class Captioner(_Writer):
    """An exported `kseq.Captioner`, with its `predict` and `generate`."""

    task = "caption"

    def __init__(self, file: ModelFile) -> None:
        self.file, self.codec = file, CaptionCodec.from_config(file.manifest["codec"])
        self.search = file.manifest["search"]
