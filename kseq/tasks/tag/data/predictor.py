"""The prediction methods that a tagger shares with its exported file."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from kseq.data.incomplete import require_complete
from kseq.data.results import Progress
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.predictor import Decision, LabelPredictor


class TagPredictor(LabelPredictor[list[Label]]):
    """The predictor of a tagger, which adds `tag`."""

    task: ClassVar[str] = "tag"

    def decision_method(self) -> Callable[..., list[Any]]:
        return self.tag

    def tag(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Decision]]:
        """Predicts the tag of each word, with its probabilities.

        Args:
            x: The sentences: lists of words, or texts that are split at spaces.
            batch_size: The most inputs in a batch. An exported file runs one input at a time.
            strict: As for `predict`.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each sentence, a `Decision` for each word. A sentence that cannot be read has none.
        """
        outputs, faults = self._run_all(x, batch_size, progress)
        decisions = [
            [self._decision(arrays["label"][n], arrays["probabilities"][n]) for n in range(length)]
            for length, arrays in outputs
        ]
        return require_complete(decisions, faults, strict)
