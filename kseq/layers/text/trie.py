"""Find which of many strings start at each place of a text."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from keras import ops

from kseq.layers.text.vectors import look_up, near, places
from kseq.layers.types import Tensor

NO_LABEL = 0xFF  # No UTF-8 has this byte.
_BLOCK = 256
_OPEN_SLOTS = 4 * _BLOCK  # Gaps further back are given up, so that building takes linear time.


@dataclass(frozen=True)
class Trie:
    """A double array (Aoe 1989): a node's child for a byte is `bases[node] ^ byte`, if that
    node's label is the byte. The root is node 0.

    Attributes:
        values: For each node, that of the string that ends there, or -1.
    """

    bases: np.ndarray
    labels: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, entries: Mapping[bytes, int]) -> "Trie":
        nodes, layout = {}, _Layout()
        waiting = [(0, NO_LABEL, b"", sorted(entries))]
        while waiting:
            node, label, spelt, strings = waiting.pop()
            longer = (one for one in strings if one != spelt)
            branches = itertools.groupby(longer, itemgetter(len(spelt)))
            children = {byte: list(group) for byte, group in branches}
            base = layout.place(list(children)) if children else 0
            nodes[node] = base, label, entries.get(spelt, -1)
            waiting += [
                (base ^ byte, byte, spelt + bytes([byte]), group)
                for byte, group in children.items()
            ]
        return cls(*np.array([nodes.get(n, (0, NO_LABEL, -1)) for n in range(len(layout.taken))]).T)

    def longest(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """For each place the size and the value of the longest string there, or 0 and -1."""

        def record(found: Any, depth: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            ends = values >= 0
            return ops.where(ends, depth + 1, found[0]), ops.where(ends, values, found[1])

        sizes, values = self._walk(text, (ops.zeros_like(text), ops.zeros_like(text) - 1), record)
        return sizes, values

    def matches(self, text: Tensor, longest: int) -> Tensor:
        """`(places, longest)`: the value of the string of each size from 1, or -1."""

        def record(found: Any, depth: Tensor, values: Tensor) -> tuple[Tensor]:
            return (ops.slice_update(found[0], ops.stack([depth, 0]), values[None]),)

        # One more row, for the step that finds that no string goes on.
        (found,) = self._walk(
            text, (ops.full((longest + 1, *ops.shape(text)), -1, "int32"),), record
        )
        return ops.transpose(found[:-1])

    def _walk(self, text: Tensor, found: tuple[Tensor, ...], record: Callable[..., Any]) -> Any:
        """Go down from all places at once, a byte at a time, while any has a way on."""

        def descend(depth: Tensor, alive: Tensor, nodes: Tensor, *found: Tensor) -> Any:
            byte = near(text, places(text) + depth)
            nodes = ops.bitwise_xor(look_up(self.bases, nodes), byte)
            alive = alive & ops.equal(look_up(self.labels, nodes), byte)
            values = ops.where(alive, look_up(self.values, nodes), -1)
            return depth + 1, alive, nodes, *record(found, depth, values)

        start = (0, text >= 0, ops.zeros_like(text), *found)
        return ops.while_loop(lambda _, alive, *__: ops.any(alive), descend, start)[3:]


class _Layout:
    """Finds each node a base of its own, at which its children's slots are free."""

    def __init__(self) -> None:
        self.taken = bytearray([1]) + bytearray(_BLOCK - 1)
        self._bases = {0}  # That of all leaves.

    def place(self, labels: list[int]) -> int:
        slot = max(0, len(self.taken) - _OPEN_SLOTS)
        while True:
            slot = self.taken.find(0, slot + 1)
            if slot < 0:
                slot = len(self.taken)
                self.taken += bytes(_BLOCK)
            base = slot ^ labels[0]
            if base not in self._bases and not any(self.taken[base ^ one] for one in labels):
                break
        self._bases.add(base)
        for label in labels:
            self.taken[base ^ label] = 1
        return base
