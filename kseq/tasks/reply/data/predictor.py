"""The methods that a `Replier` and its exported file share."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from kseq.data.incomplete import map_result
from kseq.data.inputs import Item
from kseq.data.results import Progress
from kseq.tasks.reply.data.replies import Reply, best_texts
from kseq.tasks.seq2seq.data.codec import Codec


class ReplyPredictor:
    """Provides `predict` to a model that has `codec`, `replies` and `generate`."""

    task: ClassVar[str] = "reply"

    codec: Codec
    replies: Any
    generate: Callable[..., list[list[Reply]]]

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
        return map_result(
            best_texts,
            self.generate,
            x,
            batch_size,
            num_results=1,
            strict=strict,
            progress=progress,
        )

    def facts(self) -> dict[str, str]:
        return {"replies": f"{len(self.replies):,}"} | self.codec.facts()
