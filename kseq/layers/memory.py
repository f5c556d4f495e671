"""A key-value memory, after Kaiser et al. (2017), "Learning to Remember Rare Events"."""

import base64
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from kseq.layers.types import Config, Tensor

MAX_SLOTS = 100_000
MAX_THRESHOLD = 0.98
"""The highest threshold. Above it, rounding in an exported file could miss the case itself."""

_MERGE_COSINE = 0.9999  # Keys with at least this cosine are the same case.
_RAMP = 0.01  # A slot's weight rises over this range of cosines, so rounding flips no result.
_MAX_WEIGHT = 0.999  # Below 1, so that every other label stays possible.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True, eq=False)
class Memory:
    """A memory of labelled cases that overrides a network's output only near those cases.

    Unlike the paper's memory, it grows instead of forgetting its oldest slot, and no loss trains
    its keys.

    Attributes:
        keys: The unit vector of each slot, shape `(slots, units)`.
        labels: The label of each slot, shape `(slots,)`.
        thresholds: For each slot, the cosine with a query above which the slot applies.
        cases: The arguments of each call of a model's `remember`. Keys depend on the weights, so
            the model recomputes them from these when its weights change. `None` stands for calls
            that a saved file did not record.

    >>> memory = Memory.empty(2).with_slots(np.array([[1.0, 0.0]]), [7], [0.9])
    >>> labels, weight = memory.recall(ops.array([[0.96, 0.28], [0.6, 0.8]]))
    >>> int(labels[0]), ops.convert_to_numpy(weight).round().tolist()
    (7, [1.0, 0.0])
    """

    keys: np.ndarray
    labels: np.ndarray
    thresholds: np.ndarray
    cases: tuple[Any, ...] = ()

    @classmethod
    def empty(cls, units: int) -> "Memory":
        """Returns a memory with no slots, for keys of width `units`."""
        return cls(np.zeros((0, units), "float32"), np.zeros(0, "int32"), np.zeros(0, "float32"))

    def with_slots(
        self,
        queries: np.ndarray,
        labels: ArrayLike,
        thresholds: ArrayLike,
        merge_cosine: float = _MERGE_COSINE,
    ) -> "Memory":
        """Returns a copy of this memory with a slot for each of the unit vectors `queries`.

        A slot whose cosine with a query is at least `merge_cosine` is reused: its key moves halfway
        to the query, and it takes the new label and threshold.
        """
        if len(self.keys) + len(queries) > MAX_SLOTS:
            raise ValueError(f"A memory has at most {MAX_SLOTS:,} slots. Train on the corrections.")
        new = Memory(
            np.concatenate([self.keys, queries], dtype="float32"),
            np.concatenate([self.labels, labels], dtype="int32"),
            np.concatenate([self.thresholds, thresholds], dtype="float32"),
        )
        kept = np.ones(len(new.keys), bool)
        for slot, query in enumerate(queries, len(self.keys)):
            cosines = np.where(kept[:slot], new.keys[:slot] @ query, -np.inf)
            if cosines.max(initial=-np.inf) >= merge_cosine:
                total = new.keys[cosines.argmax()] + query
                new.keys[slot], kept[cosines.argmax()] = total / np.linalg.norm(total), False
        return Memory(new.keys[kept], new.labels[kept], new.thresholds[kept], self.cases)

    def with_case(self, *arguments: object) -> "Memory":
        """Returns a copy of this memory with `arguments` added to `cases`, as JSON values."""
        case = [
            arg if isinstance(arg, str | dict) else np.asarray(arg).tolist() for arg in arguments
        ]
        return replace(self, cases=(*self.cases, case))

    def recall(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the label of the nearest slot that applies to each query, and its weight.

        `queries` are unit vectors, shape `(..., units)`. The weight is below 1, and is 0 if no slot
        applies.
        """
        cosines = ops.matmul(queries, self.keys.T)
        weights = ops.clip((cosines - self.thresholds) / _RAMP, 0, 1)
        nearest = ops.top_k(cosines + 2 * weights, 1)[1][..., 0]
        return ops.take(self.labels, nearest), _MAX_WEIGHT * ops.max(weights, axis=-1)

    def correct_scores(self, scores: Tensor, queries: Tensor) -> Tensor:
        """Mixes the recalled label into the log-probabilities `scores`, shape `(..., labels)`.

        The label gets its recall weight as extra probability, and `scores` share the remainder.
        """
        labels, weight = (part[..., None] for part in self.recall(queries))
        is_label = ops.equal(np.arange(scores.shape[-1], dtype="int32"), labels)
        share = weight * ops.cast(is_label, "float32")
        scaled = scores + ops.log(1 - weight)
        return ops.where(share > 0, ops.log(ops.exp(scaled) + share + 1e-30), scaled)

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 digest of the memory's contents, in hexadecimal."""
        return hashlib.sha256(str(self.get_config()).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"Memory({len(self.keys)} slots, {self.fingerprint[:16]})"

    def get_config(self) -> Config:
        return {
            "keys": base64.b64encode(self.keys.astype("<f4").tobytes()).decode(),
            "labels": self.labels.tolist(),
            "thresholds": self.thresholds.tolist(),
            "cases": list(self.cases),
        }

    @classmethod
    def from_config(cls, config: Config) -> "Memory":
        labels = np.array(config["labels"], "int32")
        keys = np.frombuffer(base64.b64decode(config["keys"]), "<f4").reshape(len(labels), -1)
        thresholds = np.array(config["thresholds"], "float32")
        return cls(keys, labels, thresholds, tuple(config.get("cases", [None])))


def make_query(*parts: Tensor) -> Tensor:
    """Normalises each of `parts`, and concatenates them into one unit vector.

    The cosine of two such vectors is the mean of the cosines of their parts.
    """
    floats = (ops.cast(part, "float32") for part in parts)
    units = [x * ops.rsqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-12) for x in floats]
    return ops.concatenate(units, axis=-1) * len(parts) ** -0.5


def masked_sum(vectors: Tensor, mask: Tensor) -> Tensor:
    """Sums `vectors` `(batch, time, units)` over the unmasked steps, in float32."""
    return ops.sum(ops.cast(vectors, "float32") * ops.cast(mask[..., None], "float32"), axis=1)


def check_similarity(similarity: float | None) -> None:
    """Raises `ValueError` unless `similarity` is `None` or a valid cosine threshold."""
    if similarity is not None and not 0 < similarity <= MAX_THRESHOLD:
        raise ValueError(f"similarity is a cosine above 0, to {MAX_THRESHOLD}; not {similarity}.")
