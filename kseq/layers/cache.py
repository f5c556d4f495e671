"""The keys and values that self-attention keeps between decoding steps."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.layers.masking import MASKED
from kseq.layers.types import Tensor

MAX_TREE_WIDTH = 8
"""The most hypotheses that share a tree. A step's work grows with the square of their number."""


class KeysAndValues(NamedTuple):
    """The projected keys and values of multi-head attention."""

    keys: Tensor  # (batch, heads, time, head_units)
    values: Tensor  # (batch, heads, time, head_units)


class Pages(NamedTuple):
    """One layer's keys and values of a text, in pages, of which the last has room for more.

    An entry's place follows from its position alone. So sums run in one order, and give the same
    bits, however the tokens were grouped when they were read.
    """

    earlier: Sequence[KeysAndValues]
    last: KeysAndValues
    places: Tensor  # (1, 1, entries in the last page, new tokens) 1 where each token goes.

    def write(self, new: KeysAndValues) -> tuple[KeysAndValues, KeysAndValues]:
        """Returns all entries with the `new` ones in their places, and the last page of them."""
        # XNNPACK cannot write at an index, but a product with ones and zeros is exact.
        kept = 1 - ops.sum(self.places, axis=3, keepdims=True)
        pairs = zip(self.last, new, strict=True)
        last = KeysAndValues(*(old * kept + ops.matmul(self.places, x) for old, x in pairs))
        parts = zip(*self.earlier, last, strict=True)
        return KeysAndValues(*(ops.concatenate(pages, axis=2) for pages in parts)), last


class Past(NamedTuple):
    """One layer's keys and values of earlier steps, newest first, with a row for each tree.

    It has two parts, because LiteRT copies every tensor that a loop changes. A step changes only
    the short `recent` part.
    """

    recent: KeysAndValues
    settled: KeysAndValues

    def push(self, step: KeysAndValues) -> "Past":
        """Returns the past with one step's entries in front, and as many unused ones dropped."""
        # XNNPACK can shift, but cannot write at an index.
        pairs = zip(step, self.recent, strict=True)
        shifted = (ops.concatenate([new, old], axis=2)[:, :, : old.shape[2]] for new, old in pairs)
        return self._replace(recent=KeysAndValues(*shifted))


class Cache(NamedTuple):
    """The key-value cache of all of a decoder's layers.

    The hypotheses of a source form a tree, and share one list of entries. Each attends only to its
    ancestors among them, so a search reorders a mask and no keys or values. In a search that is
    wider than `MAX_TREE_WIDTH`, each hypothesis is a tree of its own.
    """

    layers: tuple[Past, ...]
    mask: Tensor  # (trees, width, entries) 0 at a hypothesis's ancestors, and MASKED elsewhere.
    settled_positions: Tensor  # (settled entries,)

    @classmethod
    def empty(cls, like: Tensor, beams: int, layers: int) -> "Cache":
        """Returns a cache for `beams` hypotheses of each source. Call `grow` on it first.

        It takes its type, and the number of sources, heads and units, from the keys `like`.
        """
        batch, heads, _, units = ops.shape(like)
        width = beams if beams <= MAX_TREE_WIDTH else 1
        trees = batch * (beams // width)
        # A tensor may not be empty, so each part starts with a masked entry.
        unused = KeysAndValues(*[ops.zeros((trees, heads, 1, units), like.dtype)] * 2)
        mask = ops.full((trees, width, 2), MASKED, "float32")
        return cls((Past(unused, unused),) * layers, mask, ops.zeros((1,), "int32"))

    @classmethod
    def after(cls, prompts: Sequence[KeysAndValues], is_real: Tensor, beams: int) -> "Cache":
        """Returns a cache whose hypotheses all descend from their source's prompt.

        `prompts` has each layer's entries, and `is_real`, `(batch, time)`, is false at padding.
        """
        empty = cls.empty(prompts[0].keys, beams, len(prompts))
        width = empty.mask.shape[1]
        mask = ops.repeat(ops.where(is_real, 0.0, MASKED)[:, None], width, axis=1)
        if width < beams:
            repeat = partial(ops.repeat, repeats=beams, axis=0)
            prompts, mask = keras.tree.map_structure(repeat, (prompts, mask))
        layers = tuple(Past(empty.layers[0].recent, prompt) for prompt in prompts)
        mask = ops.concatenate([empty.mask[:, :, :1], mask], axis=2)
        return cls(layers, mask, ops.zeros(ops.shape(is_real)[1:], "int32"))

    def grow(self, position: Tensor, count: int) -> "Cache":
        """Returns a cache with room for `count` steps from `position`, and earlier ones settled.

        Entries with no live descendant are dropped, so a beam holds little more than one output.
        """
        trees, width, entries = ops.shape(self.mask)
        if isinstance(position, int):  # Under XLA, a shape cannot follow the data.
            kept = np.arange(entries, dtype="int32")
        else:
            most_seen = ops.max(self.mask, axis=(0, 1))
            ancestors = ops.sum(ops.cast(most_seen > MASKED, "int32"))
            # At first there may be no ancestor. Using `position` also hides the count from tracing.
            kept = ops.top_k(most_seen, ancestors + ops.cast(ops.equal(position, 0), "int32"))[1]

        def settle(past: Past) -> Past:
            parts = (ops.concatenate(pair, axis=2) for pair in zip(*past, strict=True))
            _, heads, _, units = past.recent.keys.shape
            room = ops.zeros((trees, heads, count * width, units), past.recent.keys.dtype)
            settled = KeysAndValues(*(ops.take(part, kept, axis=2) for part in parts))
            return Past(KeysAndValues(room, room), settled)

        masked = ops.full((trees, width, count * width), MASKED, "float32")
        mask = ops.concatenate([masked, ops.take(self.mask, kept, axis=2)], axis=2)
        positions = ops.take(self.positions(position - 1), kept)
        return Cache(tuple(map(settle, self.layers)), mask, positions)

    def next_mask(self) -> Tensor:
        """Returns the mask that goes with `Past.push`: each hypothesis also sees its new entry."""
        trees, width, _ = ops.shape(self.mask)
        own = ops.broadcast_to((1 - np.eye(width, dtype="float32")) * MASKED, (trees, width, width))
        recent = self._recent_entries
        shifted = ops.concatenate([own, self.mask], axis=2)[:, :, :recent]
        return ops.concatenate([shifted, self.mask[:, :, recent:]], axis=2)

    def take_rows(self, rows: Tensor) -> "Cache":
        """Returns the cache of the hypotheses that continue `rows`, each within its source."""
        trees, width, entries = ops.shape(self.mask)
        if width > 1 or self.mask.shape[0] == 1:
            mask = ops.take(ops.reshape(self.mask, (-1, entries)), rows, axis=0)
            return self._replace(mask=ops.reshape(mask, (trees, width, entries)))
        layers, mask = keras.tree.map_structure(lambda x: ops.take(x, rows, axis=0), self[:2])
        return self._replace(layers=layers, mask=mask)

    def positions(self, newest: Tensor) -> Tensor:
        """Returns each entry's position in its output, given that of the `newest` step."""
        ages = np.arange(self._recent_entries, dtype="int32") // self.mask.shape[1]
        return ops.concatenate([newest - ages, self.settled_positions])

    @property
    def _recent_entries(self) -> int:
        return int(self.layers[0].recent.keys.shape[2])
