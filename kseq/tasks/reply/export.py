"""The `reply` signature of a `Replier`'s file, and the check of that file."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import Agreement, ExportPlan, Signature, time_each
from kseq.export.protocol import add_whole_text_protocol, vector
from kseq.layers.types import Tensor
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.model import Replier
from kseq.tasks.seq2seq.export import plan as seq2seq_export
from kseq.text.protocol import Table
from kseq.text.strings import StringTable

TOLERANCES = {"none": 0.001, "float16": 0.02, "int8": 0.15}
"""The limit on the scores' mean error, in nats. The worst error may be five times as large."""

_Sources = Sequence[list[int]]


def export_plan(model: Replier, num_results: int = 5) -> ExportPlan:
    """Returns the plan of a file that gives the `num_results` best replies."""
    codec, count, table = model.codec, model.result_count(num_results), model.reply_table()

    def reply(tokens: Tensor, length: Tensor) -> dict[str, Tensor]:
        context, status = seq2seq_export.checked_source(codec, tokens, length)
        valid_count = count * ops.cast(ops.equal(status, 0), "int32")
        return {**model.rank_ids(context, table, count), "count": valid_count, "status": status}

    plan = ExportPlan(
        task="reply",
        signatures={"reply": Signature(reply, seq2seq_export.source_input_specs(codec))},
        manifest={"codec": codec.get_config(), "num_results": count, "replies": model.replies},
        prepare=partial(seq2seq_export.prepare_sources, codec),
        probes=partial(seq2seq_export.source_probes, codec),
        compare=partial(_compare, model, count),
    )
    plan = seq2seq_export.add_source_tokenizer(plan, codec)
    texts = StringTable([text.encode() for text in model.replies])

    def answer(table: Table) -> Tensor:
        return texts.join(table["index"][:1])[0]

    def expected(file: ReplyPredictor, text: str) -> str:
        (replies,) = allow_incomplete(file.generate, [text])
        return replies[0].text if replies else ""

    buffers = {"index": vector(count), "output": vector(texts.longest)}
    return add_whole_text_protocol(plan, "reply", answer, buffers, expected)


def _compare(
    model: Replier, count: int, file: ReplyPredictor, encoded: _Sources, quantize: str, probed: bool
) -> Agreement:
    """Measures how far the file's replies and scores are from the Keras model's."""
    actual, milliseconds = time_each(lambda ids: file.generate([ids])[0], encoded)
    expected = model.generate(encoded, num_results=count)

    # Rounding may swap near ties, so the file's replies are judged by Keras's scores for them.
    texts = [reply.text for replies in actual for reply in replies]
    rescored = model.score([ids for ids in encoded for _ in range(count)], texts)
    gaps = abs(np.array([reply.score for replies in actual for reply in replies]) - rescored)
    shortfalls = np.array([reply.score for replies in expected for reply in replies]) - rescored
    limit = TOLERANCES[quantize]
    errors = {
        "score error": (float(gaps.mean()), limit),
        "worst score error": (float(gaps.max()), 5 * limit),
        "worst shortfall of a reply": (float(shortfalls.max()), 5 * limit),
    }
    identical = sum(a[0].index == b[0].index for a, b in zip(actual, expected, strict=True))
    return Agreement(len(encoded), identical, errors=errors, milliseconds=milliseconds)
