"""An exported `Replier`, which chooses replies without Keras."""

from collections.abc import Iterable
from functools import partial

from kseq.data.inputs import Item
from kseq.data.results import IndexedOutputs, Progress, Reply
from kseq.runtime.file import ModelFile
from kseq.tasks.embed.data.additions import Additions
from kseq.tasks.embed.runtime import ExportedVectors
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import RANKING_OUTPUTS, choose_replies


class Replier(ReplyPredictor, ExportedVectors):
    """An exported `kseq.Replier`. The file fixes its own list of replies, and the most results.

    Attributes:
        additions: The `Additions` through which replies are added, with no new export.
    """

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.additions = Additions(file, file.manifest["replies"])

    @property
    def replies(self) -> tuple[str, ...]:
        """The file's replies, followed by those that were added."""
        return self.additions.answers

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
        manifest = self.file.manifest
        most = manifest.get("additions", manifest)["num_results"]
        if num_results is not None and not 1 <= min(num_results, len(self.replies)) <= most:
            raise ValueError(
                f"This file gives 1 to {most} replies, not {num_results}. Export it with more."
            )
        rank = partial(self._rank, num_results)
        return choose_replies(self.codec, self.replies, contexts, rank, strict, progress)

    def _rank(self, count: int | None, encoded: list[list[int]]) -> IndexedOutputs:
        """Yields each context's index with the arrays of its `count` best replies."""
        for index, ids in enumerate(encoded):
            arrays = self.additions.merge(self.run_source("reply", ids))
            kept = slice(min(arrays["count"].item(), count or len(arrays["index"])))
            yield index, {name: arrays[name][kept] for name in RANKING_OUTPUTS}


load = Replier
