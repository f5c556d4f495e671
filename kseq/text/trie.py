"""A trie that finds, inside a graph, which of many strings start at each position of a text."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.vectors import gather_clamped, indices_of, look_up

NO_LABEL = 0xFF  # No UTF-8 has this byte.
_BLOCK = 256
_SEARCH_SLOTS = 4 * _BLOCK  # Only so many last slots are searched, so building takes linear time.
_Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Trie:
    """A double-array trie of byte strings (Aoe 1989).

    The root is node 0. A node's child for a byte is `bases[node] ^ byte`, if the label of that node
    is the byte.

    Attributes:
        bases: For each node, the base from which the indices of its children are computed.
        labels: For each node, the byte that leads to it, or `NO_LABEL`.
        values: For each node, the value of the string that ends there, or -1.
    """

    bases: np.ndarray
    labels: np.ndarray
    values: np.ndarray

    @classmethod
    def from_entries(cls, entries: Mapping[bytes, int]) -> "Trie":
        """Builds a trie that maps each key of `entries` to its value."""
        nodes, slots = {}, _SlotAllocator()
        pending = [(0, NO_LABEL, b"", sorted(entries))]
        while pending:
            node, label, prefix, strings = pending.pop()
            longer = (string for string in strings if string != prefix)
            branches = itertools.groupby(longer, itemgetter(len(prefix)))
            children = {byte: list(group) for byte, group in branches}
            base = slots.allocate(list(children)) if children else 0
            nodes[node] = base, label, entries.get(prefix, -1)
            pending += [
                (base ^ byte, byte, prefix + bytes([byte]), group)
                for byte, group in children.items()
            ]
        return cls(*np.array([nodes.get(n, (0, NO_LABEL, -1)) for n in range(len(slots.taken))]).T)

    def longest_matches(
        self, text: Tensor, may_start: Tensor = True, may_end: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """Returns the size and value of the longest string at each position, or 0 and -1.

        A string counts only if `may_start` is true at its first byte, and `may_end` after its last.
        """

        def record(results: _Tensors, depth: Tensor, values: Tensor) -> _Tensors:
            """Replaces the size and the value wherever a string ends at this depth."""
            ends = values >= 0
            if may_end is not None:
                ends &= gather_clamped(may_end, indices_of(text) + depth + 1)
            return ops.where(ends, depth + 1, results[0]), ops.where(ends, values, results[1])

        nothing = (ops.zeros_like(text), ops.zeros_like(text) - 1)
        sizes, values = self._walk(text, nothing, record, may_start)
        return sizes, values

    def matches(self, text: Tensor, max_size: int) -> Tensor:
        """Returns the value of the string of each size at each position, or -1 if there is none.

        The shape is `(positions, max_size)`, and the first column is for size 1.
        """

        def record(results: _Tensors, depth: Tensor, values: Tensor) -> _Tensors:
            """Writes the values of the strings that end at this depth into their row."""
            return (ops.slice_update(results[0], ops.stack([depth, 0]), values[None]),)

        # The extra row is for the last step, which finds that no string continues.
        empty = ops.full((max_size + 1, *ops.shape(text)), -1, "int32")
        (results,) = self._walk(text, (empty,), record)
        return ops.transpose(results[:-1])

    def _walk(
        self,
        text: Tensor,
        results: _Tensors,
        record: Callable[..., _Tensors],
        may_start: Tensor = True,
    ) -> _Tensors:
        """Descends the trie from all positions at once, a byte at a time, until none matches.

        At each depth, `record(results, depth, values)` updates `results`, which are then returned.
        """

        def descend(depth: Tensor, alive: Tensor, nodes: Tensor, *results: Tensor) -> _Tensors:
            """Follows one more byte from each position, and records the strings that end there."""
            byte = gather_clamped(text, indices_of(text) + depth)
            nodes = ops.bitwise_xor(look_up(self.bases, nodes), byte)
            alive = alive & ops.equal(look_up(self.labels, nodes), byte)
            values = ops.where(alive, look_up(self.values, nodes), -1)
            return depth + 1, alive, nodes, *record(results, depth, values)

        start = (0, (text >= 0) & may_start, ops.zeros_like(text), *results)
        return tuple(ops.while_loop(lambda _, alive, *__: ops.any(alive), descend, start)[3:])


class _SlotAllocator:
    """The allocator of node slots in a double array."""

    def __init__(self) -> None:
        self.taken = bytearray([1]) + bytearray(_BLOCK - 1)
        self._bases = {0}  # All leaves share base 0.

    def allocate(self, labels: list[int]) -> int:
        """Reserves the slots of a node's children, and returns the node's own, unique base."""
        slot = max(0, len(self.taken) - _SEARCH_SLOTS)
        while True:
            slot = self.taken.find(0, slot + 1)
            if slot < 0:
                slot = len(self.taken)
                self.taken += bytes(_BLOCK)
            base = slot ^ labels[0]
            if base not in self._bases and not any(self.taken[base ^ byte] for byte in labels):
                break
        self._bases.add(base)
        for label in labels:
            self.taken[base ^ label] = 1
        return base
