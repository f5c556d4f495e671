"""The part of a classifier's file that takes the examples which a host has added."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from keras import ops

from kseq.export.plan import ExportPlan
from kseq.export.protocol import NUMBER, vector
from kseq.layers.types import Tensor
from kseq.search.top_k import argmax_by_top_k
from kseq.tasks.embed.merging import Block, add_merge, floats
from kseq.tasks.labels import runtime
from kseq.tasks.labels.data.readers import PairReader
from kseq.tasks.labels.model import Classifier
from kseq.text.protocol import Table

_RAMP = 0.03  # The lead in cosine that makes an added example e times as likely to be right.
_OFFSET = 2.0  # It is added to a cosine, so that the zero with which a table starts is below all.


def takes_additions(model: object) -> bool:
    """Returns whether `model` classifies single texts, and knows where its own examples lie."""
    if not isinstance(model, Classifier) or isinstance(model.reader, PairReader):
        return False
    return bool(model.reads_ids and np.any(model.prototypes.numpy()))


def decide_with_vector(model: Classifier, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    """Returns the decision and the `vector`. The converter runs their encoder only once."""
    vectors = ops.reshape(model.embed_steps(inputs), (1, model.vector_units))
    return {**model.decide(inputs), "vector": vectors}


def take_additions(plan: ExportPlan, model: Classifier) -> ExportPlan:
    """Returns `plan` with the signature `merge`. It needs the outputs of `decide_with_vector`."""
    classes, width = len(model.labels), model.vector_units
    inputs = {"vector": floats(width), "label": NUMBER, "probabilities": floats(classes)}
    inputs |= {"nearest": floats(1), "nearest_index": NUMBER}
    outputs = {"index": vector(classes + 1), "confidence": floats(classes + 1)}
    return add_merge(plan, model, "embed", width, partial(_merge, model), inputs, outputs, _check)


def _merge(model: Classifier, table: Table, block: Block) -> dict[str, Tensor]:
    """Ranks the labels. The nearest added example wins if it is nearer than every prototype."""
    classes, query = len(model.labels), table["vector"][None]
    cosines = ops.where(block.is_real, ops.sum(block.vectors * query, axis=1) + _OFFSET, 0.0)
    cosines = ops.concatenate([table["nearest"], cosines])
    indices = ops.concatenate([table["nearest_index"][None], block.index])
    nearest, added = ops.max(cosines), ops.take(indices, argmax_by_top_k(cosines))

    known = ops.max(ops.matmul(query, ops.transpose(model.prototypes)))
    if model.other_label is not None:  # A text that is far from the examples too stays out.
        known = ops.maximum(known, model.scope_threshold)
    weight = ops.sigmoid((nearest - _OFFSET - known) / _RAMP) * ops.cast(nearest > 0, "float32")

    # The last slot is for a new label.
    slots, added_slot = ops.arange(classes + 1, dtype="int32"), ops.minimum(added, classes)
    probabilities = (1 - weight) * ops.pad(table["probabilities"], ((0, 1),))
    probabilities += weight * ops.cast(ops.equal(slots, added_slot), "float32")
    is_chosen = ops.equal(slots, ops.where(weight > 0.5, added_slot, table["label"]))
    order = ops.top_k(ops.where(is_chosen, 2.0, probabilities), classes + 1)[1]
    return {
        "index": ops.where(order < classes, order, added),
        "confidence": ops.take(probabilities, order),
        "count": classes + ops.cast(added >= classes, "int32"),
        "nearest": nearest,
        "nearest_index": added,
    }


def _check(file: runtime.Classifier) -> Iterator[bool]:
    """Yields whether an added example gets a text that points its way, and no other."""
    new, unit = len(file.labels), np.eye(1, file.vector_units, dtype="float32")[0]
    table = {"vector": unit, "label": 0, "probabilities": 1, "added_index": new, "added_count": 1}
    for scale, expected in [(1.5, new), (-1.5, 0)]:
        merged = file.file.run_step("merge", table | {"added": scale * unit})
        yield bool(merged["index"][0] == expected)
