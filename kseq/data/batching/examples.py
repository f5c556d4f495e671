"""The examples given to `fit` and `evaluate`: their line numbers, weights and skip counts."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kseq.data.incomplete import IncompleteError
from kseq.data.results import join_first

Encoded = TypeVar("Encoded")

TRAINING_TOLERANCE = 0.01
"""The share of the training examples that may be skipped."""

VALIDATION_TOLERANCE = 0.1
"""The share for validation. It is larger, as limits and labels come from the training data."""

_NAMES_SHOWN = 5


class Row(NamedTuple):
    """One example as the user gave it. `line` counts from 1."""

    line: int
    x: Any
    y: Any
    weight: float | None = None


class InputSubset(list[Any]):
    """A subset of the user's inputs that keeps their original `lines`, for use in messages."""

    def __init__(self, inputs: Iterable[Any], lines: Sequence[int]) -> None:
        super().__init__(inputs)
        self.lines = lines


def lines_of(inputs: object, count: int) -> Sequence[int]:
    """Returns the line of each of `count` inputs in the user's data."""
    return inputs.lines if isinstance(inputs, InputSubset) else range(1, count + 1)


def number_examples(
    examples: Iterable[Sequence[Any]], lines: Sequence[int] | None = None
) -> Iterator[Row]:
    """Yields a `Row` for each `(x, y)` or `(x, y, weight)`, and checks the weights."""
    for line, (x, y, *weight) in zip(lines or itertools.count(1), examples, strict=False):
        yield Row(line, x, y, _checked_weight(weight[0], line) if weight else None)


def _checked_weight(weight: object, line: int) -> float:
    """Returns `weight` as a float. Raises `ValueError` unless it is one non-negative number."""
    number = np.asarray(weight)
    if number.size != 1 or number.dtype.kind not in "biuf" or not 0 <= number.item() < 1e30:
        raise ValueError(
            "sample_weight has one number of at least 0 for each example, "
            f"but line {line} has {weight!r:.60}."
        )
    return float(number.item())


class Skipped:
    """A count of the examples that a model cannot use, which raises an error if there are many.

    Args:
        noun: The word for an example in messages, such as "validation pair".
        tolerance: The share that may be skipped.
        quiet: Whether to leave out the warning, because an earlier pass has given it.
        advice: The last sentence of the error.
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
        """Records a skipped example, such as "line 3". `cause` is a plural, as "are empty"."""
        self.count += 1
        if len(self._names[cause]) <= _NAMES_SHOWN:
            self._names[cause].append(name)

    def count_usable(self, usable: Iterable[Encoded]) -> Iterator[Encoded]:
        """Yields and counts the usable examples, and calls `finish` after the last."""
        for example in usable:
            self.used += 1
            yield example
        self.finish()

    def finish(self) -> None:
        """Raises an error if too many examples were skipped so far, and warns if a few were."""
        total = self.used + self.count
        shown = {cause: join_first(names, _NAMES_SHOWN) for cause, names in self._names.items()}
        causes = "; ".join(f"that {cause} ({names})" for cause, names in shown.items())
        if not self.used:
            detail = f", only those {causes}" if causes else ""
            raise ValueError(f"There is no {self.noun} to use{detail}.")
        summary = f"{self.count} of {total} {self.noun}s: those {causes}."
        if self.count > self.tolerance * total:
            raise IncompleteError(f"Cannot use {summary} {self.advice}")
        if self.count and not self.quiet:
            warnings.warn(f"Skipped {summary}", stacklevel=3)
