"""Find by trial which inputs may vary in length, which must vary together, and how far."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kseq.export.report import ExportError
from kseq.tasks.plain.export.inputs import MAX_LENGTH, Caller
from kseq.tasks.plain.runtime import Arrays


@dataclass(frozen=True)
class Length:
    """A length input of the file, and the `inputs` whose steps it counts."""

    inputs: tuple[str, ...]
    min: int
    max: int


def find_lengths(caller: Caller, row: Arrays, max_source_length: int | None) -> dict[str, Length]:
    """By the name of the length input. `row` is an input that the model takes."""
    declared = [name for name, one in caller.inputs.items() if None in one.shape]
    if max_source_length is None:
        if declared:
            raise ExportError(
                f"The input {declared[0]} has any number of steps, but a file's buffers have "
                f"fixed sizes. Give the most that it should take as {MAX_LENGTH}."
            )
        return {}
    left = declared or [name for name, array in row.items() if array.ndim > 1]
    groups = []
    for size in range(1, len(left) + 1):
        for group in combinations(left, size):
            if set(group) <= set(left) and _varies(caller, row, group):
                groups.append(group)
                left = [name for name in left if name not in group]
    if not groups or (declared and left):
        raise ExportError(
            f"The model takes {(left or [*row])[0]} at one length only. Leave out {MAX_LENGTH} "
            "and give keras.Input that length; or build the model on keras.Input((None, ...))."
        )
    return {
        f"{group[0]}_length" if len(groups) > 1 else "length": Length(
            group, _shortest(caller, row, group, max_source_length), max_source_length
        )
        for group in groups
    }


def resized(arrays: Arrays, steps: dict[str, int]) -> Arrays:
    """With the named arrays cut, or repeated, to so many steps."""
    return arrays | {
        name: arrays[name][:, np.arange(count) % arrays[name].shape[1]]
        for name, count in steps.items()
    }


def _varies(caller: Caller, row: Arrays, group: tuple[str, ...]) -> bool:
    steps, *others = {row[name].shape[1] for name in group}
    trials = (steps - max(1, steps // 4), steps + 2)
    return not others and any(_takes(caller, row, group, count) for count in trials if count > 1)


def _shortest(caller: Caller, row: Arrays, group: tuple[str, ...], longest: int) -> int:
    """Convolutions and pooling without padding need several steps."""
    if _takes(caller, row, group, 1):
        return 1
    counts = range(1, longest + 1)
    return 1 + bisect_left(counts[:-1], True, key=lambda count: _takes(caller, row, group, count))


def _takes(caller: Caller, row: Arrays, group: tuple[str, ...], steps: int) -> bool:
    # From the largest value on, or a row that starts in padding would be cut to nothing else.
    row = row | {name: np.roll(row[name], -_fullest_step(row[name]), axis=1) for name in group}
    try:
        outputs = caller.run(resized(row, dict.fromkeys(group, steps)))
    except Exception:  # Each layer refuses in its own way.
        return False
    return all(output.size and np.isfinite(output).all() for output in outputs.values())


def _fullest_step(array: np.ndarray) -> int:
    return int(array.reshape(array.shape[1], -1).max(axis=1).argmax())
