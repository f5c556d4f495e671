"""The signature `merge`, through which a file takes what a host has added to its list."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import ops

from kseq.export.plan import ExportPlan
from kseq.export.protocol import Buffers, step_signature, vector
from kseq.export.text import add_check
from kseq.layers.types import Tensor
from kseq.tasks.embed.data.additions import BLOCK
from kseq.text.protocol import Table


@dataclass(frozen=True)
class Block:
    """Some of a host's additions.

    Attributes:
        vectors: The vector of each example, shape `(BLOCK, width)`.
        index: The position of its answer: in the file's list, or past that list for a new one.
        is_real: Whether the row holds an addition.
    """

    vectors: Tensor
    index: Tensor
    is_real: Tensor


def floats(size: int) -> keras.InputSpec:
    """Returns the spec of a float32 buffer."""
    return keras.InputSpec("float32", (1, size))


def add_merge(
    plan: ExportPlan,
    model: keras.Model,
    signature: str,
    width: int,
    merge: Callable[[Table, Block], dict[str, Tensor]],
    inputs: Buffers,
    outputs: Buffers,
    check: Callable[[Any], Iterator[bool]],
    **settings: Any,
) -> ExportPlan:
    """Returns `plan` with a checked signature `merge`, and the manifest's key `additions`.

    Args:
        plan: The plan to extend. Without the signature `tokenize`, it is returned as it is.
        model: The model, whose weights the saved vectors are tied to.
        signature: The signature that gives an example's `vector`.
        width: The number of values in that vector.
        merge: Returns `index`, `confidence` and `count` once a block is taken into account, and
            whatever it needs with the next block.
        inputs: What `merge` reads of the network's outputs, and of its own.
        outputs: The arrays that it returns, apart from int32 numbers and those in `inputs`.
        check: Yields whether the exported model treats some additions as it should.
        **settings: More entries for the manifest's `additions`.
    """
    if "tokenize" not in plan.signatures:
        return plan

    def step(table: Table) -> dict[str, Tensor]:
        is_real = ops.arange(BLOCK) < table["added_count"]
        vectors = ops.where(is_real[:, None], ops.reshape(table["added"], (BLOCK, width)), 0.0)
        return merge(table, Block(vectors, table["added_index"], is_real))

    added = {"added": floats(BLOCK * width), "added_index": vector(BLOCK)}
    merging = step_signature(step, [*inputs, *added, "added_count"], {**inputs, **added, **outputs})
    settings |= {"signature": signature, "width": width, "fingerprint": weights_digest(model)}
    plan = replace(
        plan,
        signatures={**plan.signatures, "merge": merging},
        manifest={**plan.manifest, "additions": settings},
    )
    return add_check(plan, "additions", check)


def weights_digest(model: keras.Model) -> str:
    """Returns a text that changes whenever one of the model's weights does."""
    digest = hashlib.sha1(usedforsecurity=False)
    for weights in model.get_weights():
        digest.update(weights.tobytes())
    return digest.hexdigest()
