"""Kaiser et al. (2017), "Learning to Remember Rare Events"."""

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
NEAR_COPY = 0.98
"""The highest threshold. With more, a rounded file might miss the case itself."""

_SAME = 0.9999  # The cosine of two keys that are one case.
_RAMP = 0.01  # A slot's say grows over this range of cosines, so that rounding flips nothing.
_FULL_SAY = 0.999  # The rest keeps every other label possible.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True, eq=False)
class Memory:
    """Cases and their labels, which overrule a network near those cases and nowhere else.

    Unlike the paper's, it grows rather than forget its oldest slot, and no loss shapes its keys.

    Attributes:
        keys: Unit vectors `(slots, units)`.
        labels: `(slots,)`.
        thresholds: For each slot, the cosine with a query above which it answers.
        cases: The arguments of each call of a model's `remember`. Keys follow from the weights,
            so the model writes them anew from these when its weights change. None stands for calls
            that a file did not record.

    >>> memory = Memory.empty(2).written(np.array([[1.0, 0.0]]), [7], [0.9])
    >>> labels, say = memory.recall(ops.array([[0.96, 0.28], [0.6, 0.8]]))
    >>> int(labels[0]), ops.convert_to_numpy(say).round().tolist()
    (7, [1.0, 0.0])
    """

    keys: np.ndarray
    labels: np.ndarray
    thresholds: np.ndarray
    cases: tuple[Any, ...] = ()

    @classmethod
    def empty(cls, units: int) -> "Memory":
        return cls(np.zeros((0, units), "float32"), np.zeros(0, "int32"), np.zeros(0, "float32"))

    def written(
        self,
        queries: np.ndarray,
        labels: ArrayLike,
        thresholds: ArrayLike,
        same: float = _SAME,
    ) -> "Memory":
        """With a slot for each of the unit `queries`.

        A slot whose cosine with one is at least `same` is reused: its key moves halfway to the
        query, and it takes the new label.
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
            if cosines.max(initial=-np.inf) >= same:
                total = new.keys[cosines.argmax()] + query
                new.keys[slot], kept[cosines.argmax()] = total / np.linalg.norm(total), False
        return Memory(new.keys[kept], new.labels[kept], new.thresholds[kept], self.cases)

    def with_case(self, *arguments: Any) -> "Memory":
        """Returns this memory with one more of its `cases`, in a form that a file can store."""
        plain = [one if isinstance(one, str) else np.asarray(one).tolist() for one in arguments]
        return replace(self, cases=(*self.cases, plain))

    def recall(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """For unit `queries` `(..., units)`, the nearest answering slot's label, and its say."""
        cosines = ops.matmul(queries, self.keys.T)
        says = ops.clip((cosines - self.thresholds) / _RAMP, 0, 1)
        nearest = ops.top_k(cosines + 2 * says, 1)[1][..., 0]
        return ops.take(self.labels, nearest), _FULL_SAY * ops.max(says, axis=-1)

    def corrected(self, scores: Tensor, queries: Tensor) -> Tensor:
        """Log-probabilities `(..., labels)`, of which a slot's label takes its say."""
        labels, say = (one[..., None] for one in self.recall(queries))
        is_label = ops.equal(np.arange(scores.shape[-1], dtype="int32"), labels)
        share = say * ops.cast(is_label, "float32")
        scaled = scores + ops.log(1 - say)
        return ops.where(share > 0, ops.log(ops.exp(scaled) + share + 1e-30), scaled)

    @cached_property
    def fingerprint(self) -> str:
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


def as_query(*parts: Tensor) -> Tensor:
    """A unit vector whose cosine with another such is the mean of their parts' cosines."""
    wide = (ops.cast(part, "float32") for part in parts)
    units = [one * ops.rsqrt(ops.sum(one * one, axis=-1, keepdims=True) + 1e-12) for one in wide]
    return ops.concatenate(units, axis=-1) * len(parts) ** -0.5


def real_sum(vectors: Tensor, mask: Tensor) -> Tensor:
    """`(batch, time, units)` to `(batch, units)`."""
    return ops.sum(ops.cast(vectors, "float32") * ops.cast(mask[..., None], "float32"), axis=1)


def check_similarity(similarity: float | None) -> None:
    if similarity is not None and not 0 < similarity <= NEAR_COPY:
        raise ValueError(f"similarity is a cosine above 0, to {NEAR_COPY}; not {similarity}.")
