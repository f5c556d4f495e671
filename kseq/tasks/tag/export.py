"""The `tag` signature of a file, and its protocol."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import ExportPlan
from kseq.export.protocol import NUMBER, add_whole_text_protocol, vector
from kseq.layers.types import Tensor
from kseq.tasks.labels.export import add_reader_tokenizer, labeller_plan
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.model import Tagger
from kseq.text.protocol import Table
from kseq.text.strings import StringTable, without_first_space


def export_plan(model: Tagger) -> ExportPlan:
    """Returns the plan of a file with the signature `tag`."""
    size = model.reader.max_length
    names = StringTable([f" {name}".encode() for name in model.labels])

    def decide(inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {name: _pad_time(rows, size) for name, rows in model.decide(inputs).items()}

    def answer(table: Table) -> Tensor:
        return without_first_space(names.join(table["label"][: table["length"]])[0])

    def expected(file: TagPredictor, text: str) -> str:
        answers: Any = allow_incomplete(file.predict, [text])
        return " ".join(map(str, answers[0]))

    plan = add_reader_tokenizer(labeller_plan(model, decide), model.reader)
    buffers = {"label": vector(size), "output": vector(size * names.longest), "length": NUMBER}
    return add_whole_text_protocol(plan, model.task, answer, buffers, expected)


def _pad_time(rows: Tensor, length: int) -> Tensor:
    """Pads the time axis of `rows`, shape `(1, time, ...)`, with zeros up to `length`."""
    padded = ops.zeros((1, length, *rows.shape[2:]), rows.dtype)
    return ops.slice_update(padded, ops.zeros(len(rows.shape), "int32"), rows)
