"""The steps of a job on sound or on rows, with the arrays that they share."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.protocol import Table, fitted

Entries: TypeAlias = dict[str, Any]
"""What a step returns. Its `next` maps the names of steps to conditions for going there."""

NUMBER, FLOAT = np.zeros((), "int32"), np.zeros((), "float32")


def integers(size: int) -> np.ndarray:
    """Returns the empty buffer of an int32 vector."""
    return np.zeros(size, "int32")


def floats(size: int) -> np.ndarray:
    """Returns the empty buffer of a float32 vector."""
    return np.zeros(size, "float32")


@dataclass(frozen=True)
class Job:
    """The description of a job, from which both Python and export run its steps.

    Attributes:
        steps: The steps of a pass, by name and in order. In a file, a network's signature takes the
            place of the step that has its name.
        buffers: Zeros in the type and the shape of each array. Any other is one int32 number.
        choices: The protocol's `choices`.
    """

    steps: Mapping[str, Callable[..., Entries]]
    buffers: Mapping[str, np.ndarray]
    choices: Mapping[str, Any]

    def inputs(self, name: str) -> list[str]:
        """Returns the names of the arrays that a step reads."""
        return list(inspect.signature(self.steps[name]).parameters)

    def call(self, name: str, arrays: Table) -> dict[str, Tensor]:
        """Runs a step on exactly its inputs, and turns its `next` into the index of a step."""
        entries, names = self.steps[name](**arrays), list(self.steps)
        if "next" not in entries:
            return entries
        following = names.index(name) + 1
        for target, condition in reversed(entries["next"].items()):  # The first one wins.
            following = ops.where(condition, names.index(target), following)
        return entries | {"next": following}

    def run(self, name: str, table: Table) -> dict[str, Tensor]:
        """Runs a step in NumPy, on the arrays that a host would give to its signature."""
        buffers = {key: self.buffers.get(key, NUMBER) for key in self.inputs(name)}
        arrays = {key: fitted(table.get(key, 0), x.shape, x.dtype) for key, x in buffers.items()}
        return self.call(name, arrays)
