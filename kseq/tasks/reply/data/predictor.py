"""The methods that a `Replier` and its exported file share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from kseq.data.incomplete import map_result
from kseq.data.inputs import Item
from kseq.data.results import Progress, Reply
from kseq.tasks.seq2seq.data.codec import Codec


class ReplyPredictor:
    """A mixin that gives `predict` to a model that has `codec`, `replies` and `generate`."""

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
        """Chooses the best reply to each context.

        Args:
            x: The contexts.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            verbose: Unused. It is accepted for compatibility with Keras.
            strict: As for `generate`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            The text of each best reply, or "" for a blank context.
        """
        generate = partial(self.generate, num_results=1, strict=strict, progress=progress)
        return map_result(_best_texts, generate, x, batch_size)

    def facts(self) -> dict[str, str]:
        """Returns what `kseq inspect` shows about the replies and the inputs."""
        return {"replies": f"{len(self.replies):,}"} | self.codec.facts()


def _best_texts(chosen: list[list[Reply]]) -> list[str]:
    return [replies[0].text if replies else "" for replies in chosen]
