"""The examples that `fit` and `evaluate` are given: their weights, and those that are skipped."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kseq.data.incomplete import IncompleteError

Encoded = TypeVar("Encoded")

TRAINING_TOLERANCE = 0.01
"""The share of the training examples that may be skipped."""

VALIDATION_TOLERANCE = 0.1
"""Larger, because a model's limits and labels were not made to fit its validation data."""

_NAMES_SHOWN = 5


class Row(NamedTuple):
    """One example as the user gave it. `line` counts from 1."""

    line: int
    x: Any
    y: Any
    weight: float | None = None


class Part(list[Any]):
    """Some of the user's inputs, with their `lines` in the whole, by which messages name them."""

    def __init__(self, inputs: Iterable[Any], lines: Sequence[int]) -> None:
        super().__init__(inputs)
        self.lines = lines


def numbered(
    examples: Iterable[Sequence[Any]], lines: Sequence[int] | None = None
) -> Iterator[Row]:
    """Turns `(x, y)` or `(x, y, weight)` into rows, and checks the weights."""
    for line, (x, y, *weight) in zip(lines or itertools.count(1), examples, strict=False):
        yield Row(line, x, y, _checked_weight(weight[0], line) if weight else None)


def _checked_weight(weight: Any, line: int) -> float:
    number = np.asarray(weight)
    if number.size != 1 or number.dtype.kind not in "biuf" or not 0 <= number.item() < 1e30:
        raise ValueError(
            "sample_weight has one number of at least 0 for each example, "
            f"but line {line} has {weight!r:.60}."
        )
    return float(number.item())


class Skipped:
    """Counts the examples that a model cannot use, and refuses to lose too many.

    Args:
        noun: What the messages call an example, such as "validation pair".
        tolerance: The share that may be skipped.
        quiet: Whether to leave out the warning, because an earlier pass has given it.
        advice: What the error ends with.
    """

    def __init__(
        self,
        noun: str = "example",
        tolerance: float = 0.0,
        quiet: bool = False,
        advice: str = "Mend or drop them.",
    ) -> None:
        self.noun, self.tolerance, self.quiet, self.advice = noun, tolerance, quiet, advice
        self.used = self.count = 0
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, cause: str) -> None:
        """Notes an example, such as "line 3". `cause` follows "that", as in "are empty"."""
        self.count += 1
        if len(self._names[cause]) <= _NAMES_SHOWN:
            self._names[cause].append(name)

    def counting(self, usable: Iterable[Encoded]) -> Iterator[Encoded]:
        """Passes on the usable examples, and calls `finish` after the last."""
        for example in usable:
            self.used += 1
            yield example
        self.finish()

    def finish(self) -> None:
        """Raises an error if too many examples were skipped so far, and warns if a few were."""
        total = self.used + self.count
        causes = "; ".join(f"that {cause} ({_some(names)})" for cause, names in self._names.items())
        if not self.used:
            others = f", only those {causes}" if causes else ""
            raise ValueError(f"There is no {self.noun} to use{others}.")
        if self.count > self.tolerance * total:
            raise IncompleteError(
                f"Cannot use {self.count} of {total} {self.noun}s: those {causes}. {self.advice}"
            )
        if self.count and not self.quiet:
            warnings.warn(
                f"Skipped {self.count} of {total} {self.noun}s: those {causes}.", stacklevel=3
            )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
