"""Trials that find which inputs may vary in length, which must vary together, and how far."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kseq.export.report import ExportError
from kseq.tasks.plain.export.inputs import MAX_LENGTH_OPTION, ModelCaller
from kseq.tasks.plain.runtime import Arrays


@dataclass(frozen=True)
class Length:
    """A length input of the file.

    Attributes:
        inputs: The names of the model's inputs whose steps it counts.
        min: The smallest length that the model takes.
        max: The largest length that the file takes.
    """

    inputs: tuple[str, ...]
    min: int
    max: int


def find_lengths(caller: ModelCaller, row: Arrays, max_steps: int | None) -> dict[str, Length]:
    """Returns the file's length inputs by name. `row` is an input that the model accepts.

    Inputs that the model accepts only with equal lengths share one length input.
    """
    declared = [name for name, spec in caller.inputs.items() if None in spec.shape]
    if max_steps is None:
        if declared:
            raise ExportError(
                f"The input {declared[0]} has any number of steps, but a file's buffers have "
                f"fixed sizes. Give the most that it should take as {MAX_LENGTH_OPTION}."
            )
        return {}
    ungrouped = declared or [name for name, array in row.items() if array.ndim > 1]
    groups = []
    for size in range(1, len(ungrouped) + 1):
        for group in combinations(ungrouped, size):
            if set(group) <= set(ungrouped) and _can_vary(caller, row, group):
                groups.append(group)
                ungrouped = [name for name in ungrouped if name not in group]
    if not groups or (declared and ungrouped):
        raise ExportError(
            f"The model takes {(ungrouped or [*row])[0]} at one length only. Leave out "
            f"{MAX_LENGTH_OPTION} and give keras.Input that length; or build the model on "
            "keras.Input((None, ...))."
        )
    return {
        f"{group[0]}_length" if len(groups) > 1 else "length": Length(
            group, _min_length(caller, row, group, max_steps), max_steps
        )
        for group in groups
    }


def resized(arrays: Arrays, steps: dict[str, int]) -> Arrays:
    """Returns `arrays` with each one that `steps` names cut, or repeated, to that many steps."""
    return arrays | {
        name: arrays[name][:, np.arange(count) % arrays[name].shape[1]]
        for name, count in steps.items()
    }


def _can_vary(caller: ModelCaller, row: Arrays, group: tuple[str, ...]) -> bool:
    """Returns whether the inputs in `group` have one length, and the model accepts another."""
    steps, *others = {row[name].shape[1] for name in group}
    trials = (steps - max(1, steps // 4), steps + 2)
    return not others and any(_accepts_length(caller, row, group, n) for n in trials if n > 1)


def _min_length(caller: ModelCaller, row: Arrays, group: tuple[str, ...], longest: int) -> int:
    """Returns the fewest steps that the model accepts. Unpadded convolutions need several."""
    if _accepts_length(caller, row, group, 1):
        return 1
    lengths = range(1, longest + 1)
    return 1 + bisect_left(lengths[:-1], True, key=lambda n: _accepts_length(caller, row, group, n))


def _accepts_length(caller: ModelCaller, row: Arrays, group: tuple[str, ...], steps: int) -> bool:
    """Returns whether the outputs are finite and not empty when `group` has `steps` steps."""
    # Start at the largest value, or a row that starts with padding would be cut to only padding.
    row = row | {name: np.roll(row[name], -_step_of_max(row[name]), axis=1) for name in group}
    try:
        outputs = caller.run(resized(row, dict.fromkeys(group, steps)))
    except Exception:  # Each layer raises its own kind of error.
        return False
    return all(output.size and np.isfinite(output).all() for output in outputs.values())


def _step_of_max(array: np.ndarray) -> int:
    """Returns the step that holds the largest value of a batch with one row."""
    return int(array.reshape(array.shape[1], -1).max(axis=1).argmax())
