"""How a model's arrays become answers. Keras models and files share this code."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from kseq.data.labelling.label_set import Label
from kseq.data.labelling.readers import Reader
from kseq.data.results import Progress


@dataclass(frozen=True, eq=False)
class Decision:
    """The label of a text, of a sequence of numbers, or of a word.

    Attributes:
        confidence: Its probability.
        probabilities: Those of all the model's `labels`, in their order.
    """

    label: Label
    confidence: float
    probabilities: np.ndarray = field(repr=False)


class Deciding:
    """Has `reader` and `labels`, and writes `run_each`."""

    reader: Reader
    labels: Sequence[Label]

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        """Each input's place, with its `label` and `probabilities`; in any order."""
        raise NotImplementedError

    def _outputs(
        self, x: Iterable[Any], batch_size: int | None, progress: Progress | None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        """For each input in turn its length, and the network's arrays unless that is 0."""
        encoded = self.reader.encode_all(x)
        waiting = [place for place, steps in enumerate(encoded) if len(steps)]
        found = {}
        for index, arrays in self.run_each([encoded[n] for n in waiting], batch_size):
            if not np.isfinite(arrays["probabilities"]).all():
                raise ValueError(f"Line {waiting[index] + 1} has no finite score. Train again.")
            found[waiting[index]] = arrays
            if progress:
                progress(len(found), len(waiting))
        return ((len(steps), found.get(place, {})) for place, steps in enumerate(encoded))

    def _decision(self, label: np.ndarray, probabilities: np.ndarray) -> Decision:
        return Decision(self.labels[int(label)], float(probabilities[label]), probabilities.copy())


class Classifying(Deciding):
    task: ClassVar[str] = "classify"

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        progress: Progress | None = None,
    ) -> list[Label | None]:
        """The label of each input; None for an empty one."""
        return [
            one.label if one else None for one in self.classify(x, batch_size, progress=progress)
        ]

    def classify(
        self, x: Iterable[Any], batch_size: int | None = None, *, progress: Progress | None = None
    ) -> list[Decision | None]:
        """As `predict`, with probabilities. An input over the length limit is refused."""
        return [
            self._decision(found["label"], found["probabilities"]) if length else None
            for length, found in self._outputs(x, batch_size, progress)
        ]


class Tagging(Deciding):
    task: ClassVar[str] = "tag"

    def predict(
        self,
        x: Iterable[Any],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        progress: Progress | None = None,
    ) -> list[list[Label]]:
        """A tag for each word of each sentence, which is a list of words or is split at spaces."""
        return [[one.label for one in row] for row in self.tag(x, batch_size, progress=progress)]

    def tag(
        self, x: Iterable[Any], batch_size: int | None = None, *, progress: Progress | None = None
    ) -> list[list[Decision]]:
        """As `predict`, with probabilities. A sentence over the length limit is refused."""
        return [
            [self._decision(found["label"][n], found["probabilities"][n]) for n in range(length)]
            for length, found in self._outputs(x, batch_size, progress)
        ]
