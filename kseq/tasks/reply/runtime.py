"""An exported `Replier`, which chooses replies without Keras."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from kseq.data.batching.batcher import pad
from kseq.data.inputs import Item
from kseq.data.results import IndexedOutputs, Progress
from kseq.runtime.file import ModelFile
from kseq.runtime.model import ExportedModel
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import RANKING_OUTPUTS, Reply, choose_replies
from kseq.tasks.seq2seq.data.codec import Codec


class Replier(ReplyPredictor, ExportedModel):
    """An exported `kseq.Replier`. The file fixes the list of replies and the most results."""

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
        """Chooses the best replies to each context.

        Args:
            contexts: The contexts.
            batch_size: Unused, as the file runs one context at a time.
            num_results: The most replies for each context; by default all that the file gives.
            strict: Whether to raise `IncompleteError` if a context cannot be read in full.
                Otherwise a warning names those lines.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each context its replies, best first.
        """
        most = self.file.manifest["num_results"]
        if num_results is not None and not 1 <= min(num_results, len(self.replies)) <= most:
            raise ValueError(
                f"This file gives 1 to {most} replies, not {num_results}. Export it with more."
            )
        rank = partial(self._rank, num_results)
        return choose_replies(self.codec, self.replies, contexts, rank, strict, progress)

    def _rank(self, count: int | None, encoded: list[list[int]]) -> IndexedOutputs:
        """Yields each context's index with the arrays of its `count` best replies."""
        for index, ids in enumerate(encoded):
            tokens = pad([ids], self.codec.special_ids.pad, (1, self.codec.max_source_length))
            arrays = self.file.run("reply", tokens=tokens, length=np.array([len(ids)], np.int32))
            yield index, {name: arrays[name][0, :count] for name in RANKING_OUTPUTS}


load = Replier
