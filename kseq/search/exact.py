"""Find the output of highest score, and prove it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import keras

from kseq.search.base import Decode, HostSearch, Result, Run
from kseq.search.beam import MAX_WIDTH, Beam


class _ProvingBeam(Beam):
    proves: ClassVar[bool] = True


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class Exact(HostSearch):
    """Widens a beam until no prefix that it dropped could have led to a better output.

    A step only lowers a score, so a prefix below the best whole output is done with (Stahlberg
    and Byrne 2019). A result's `proven` says whether the budget sufficed.

    Attributes:
        nodes: The budget: the most prefixes of one length to expand.
        length_penalty: As for `Beam`. Above 0, a proof needs far more nodes.
        num_results: How many of the best outputs to find.

    >>> Exact(nodes=256).length_penalty
    0.0
    """

    nodes: int = MAX_WIDTH
    length_penalty: float = 0.0
    num_results: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.nodes <= MAX_WIDTH:
            raise ValueError(f"nodes must be 1 to {MAX_WIDTH}, not {self.nodes}.")
        self._beam(self.nodes)

    def _beam(self, width: int) -> Beam:
        limits: dict[str, Any] = {"min_length": self.min_length, "max_length": self.max_length}
        return _ProvingBeam(width, self.length_penalty, num_results=self.num_results, **limits)

    def drive(self, run: Run, sources: Sequence[Any], decode: Decode) -> Iterator[Result]:
        waiting, width = list(range(len(sources))), max(4, self.num_results)
        while waiting:
            width, asked, waiting = min(width, self.nodes), waiting, []
            for place, found in run(self._beam(width), [sources[index] for index in asked]):
                if found["proven"] or width == self.nodes:
                    yield asked[place], found
                else:
                    waiting.append(asked[place])
            width *= 4
