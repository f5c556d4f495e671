"""The `reply` signature of a `Replier`'s file, and the check of that file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from kseq.export.plan import Agreement, ExportPlan, Signature, time_each
from kseq.layers.types import Tensor
from kseq.tasks.reply.model import Replier
from kseq.tasks.seq2seq.export import (
    add_source_tokenizer,
    checked_source,
    prepare_sources,
    source_inputs,
    source_probes,
)

TOLERANCES = {"none": 0.001, "float16": 0.02, "int8": 0.15}
"""In nats, for the mean error of the scores. The worst may be five times that."""


def export_plan(model: Replier, num_results: int = 5) -> ExportPlan:
    """Returns the plan of a file that gives the `num_results` best replies."""
    codec, count, table = model.codec, model.result_count(num_results), model.reply_table()

    def reply(tokens: Tensor, length: Tensor) -> dict[str, Tensor]:
        context, status = checked_source(codec, tokens, length)
        found = count * ops.cast(ops.equal(status, 0), "int32")
        return {**model.rank_ids(context, table, count), "count": found, "status": status}

    plan = ExportPlan(
        task="reply",
        signatures={"reply": Signature(reply, source_inputs(codec))},
        manifest={"codec": codec.get_config(), "num_results": count, "replies": model.replies},
        prepare=partial(prepare_sources, codec),
        probes=partial(source_probes, codec),
        compare=partial(_compare, model, count),
    )
    return add_source_tokenizer(plan, codec)


def _compare(
    model: Replier,
    count: int,
    file: Any,
    encoded: Sequence[list[int]],
    quantize: str,
    probed: bool,
) -> Agreement:
    found, milliseconds = time_each(lambda ids: file.generate([ids])[0], encoded)
    expected = model.generate(encoded, num_results=count)

    # Rounding may swap near ties, so the file's replies are judged by Keras's scores for them.
    texts = [reply.text for replies in found for reply in replies]
    rescored = model.score([ids for ids in encoded for _ in range(count)], texts)
    ours, theirs = (
        np.ravel([[one.score for one in row] for row in side]) for side in (found, expected)
    )
    errors, limit = abs(ours - rescored), TOLERANCES[quantize]
    return Agreement(
        inputs=len(encoded),
        identical=sum(a[0].index == b[0].index for a, b in zip(found, expected, strict=True)),
        errors={
            "score error": (float(errors.mean()), limit),
            "worst score error": (float(errors.max()), 5 * limit),
            "worst shortfall of a reply": (float((theirs - rescored).max()), 5 * limit),
        },
        milliseconds=milliseconds,
    )
