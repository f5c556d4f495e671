"""A context in and replies out, with an exported `Replier`."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.inputs import Item
from kseq.data.results import Progress
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import Reply, choose_replies
from kseq.tasks.seq2seq.data.codec import Codec


class Replier(ReplyPredictor, ExportedModel):
    """An exported `kseq.Replier`. The list, and the most results, are the file's."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.codec = Codec.from_config(file.manifest["codec"])
        self.replies: tuple[str, ...] = tuple(file.manifest["replies"])

    def generate(
        self,
        contexts: Iterable[Item],
        batch_size: int | None = None,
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


load = Replier
