"""A context in and replies out, with an exported `Replier`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from kseq.data import Codec
from kseq.data.batching import pad
from kseq.data.codec import Item
from kseq.data.incomplete import map_result
from kseq.data.replies import Reply, best_texts, choose_replies
from kseq.data.results import Progress
from kseq.runtime.file import ModelFile


class Replier:
    """An exported `kseq.Replier`. The list, and the most results, are the file's."""

    task: ClassVar[str] = "reply"

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.codec = Codec.from_config(file.manifest["codec"])
        self.replies: tuple[str, ...] = tuple(file.manifest["replies"])

    def predict(
        self,
        x: Iterable[Item],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[str]:
        """The best reply to each context; "" for a blank one."""
        return map_result(best_texts, self.generate, x, strict=strict, progress=progress)

    def generate(
        self,
        contexts: Iterable[Item],
        *,
        num_results: int | None = None,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Reply]]:
        """For each context its best replies, best first."""
        most = self.file.manifest["num_results"]
        if num_results is not None and not 1 <= min(num_results, len(self.replies)) <= most:
            raise ValueError(
                f"This file gives 1 to {most} replies, not {num_results}. Export it with more."
            )
        rank = partial(self._rank, num_results)
        return choose_replies(self.codec, self.replies, contexts, rank, strict, progress)

    def _rank(
        self, count: int | None, encoded: list[list[int]]
    ) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        for index, ids in enumerate(encoded):
            tokens = pad([ids], self.codec.special_ids.pad, (1, self.codec.max_source_length))
            found = self.file.run("reply", tokens=tokens, length=np.array([len(ids)], np.int32))
            yield index, {name: found[name][0, :count] for name in ("index", "score", "confidence")}
