"""The `tag` signature of a file, and its protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import ExportPlan
from kseq.export.protocol import HOST_INPUTS, add_protocol, step_signature, vector
from kseq.export.text import add_check, add_tokenize, probe_texts
from kseq.export.token_graph import tokenizer_graph
from kseq.layers.types import Tensor
from kseq.tasks.labels.export import add_reader_tokenizer, labeller_plan
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.spans import as_json
from kseq.tasks.tag.data.subwords import SubwordReader
from kseq.tasks.tag.model import Tagger
from kseq.tasks.tag.steps import CHOICES, TagSteps
from kseq.tasks.tag.subword_graph import SubwordGraph

_CHECKED_TEXTS = ("", "Ann Smith, (Oslo)", "🐕 北京 Zürich")


def export_plan(model: Tagger) -> ExportPlan:
    """Returns the plan of a file with the signature `tag`."""

    def decide(inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs, size = model.decide(inputs), model.reader.max_length
        is_label = ops.equal(
            outputs["label"][..., None], np.arange(len(model.labels), dtype="int32")
        )
        outputs["label_probability"] = ops.sum(
            ops.where(is_label, outputs["probabilities"], 0.0), -1
        )
        padded = {name: _pad_time(rows, size) for name, rows in outputs.items()}
        return padded | {"length": ops.sum(ops.cast(model.word_mask(inputs), "int32"), axis=1)}

    plan = labeller_plan(model, decide)
    settings = {"calibration": asdict(model.calibration), "by_character": model.by_character}
    plan = replace(plan, manifest={**plan.manifest, **settings, "scheme": model.scheme})
    if isinstance(model.reader, SubwordReader):
        plan = _add_subword_tokenizer(replace(plan, format=2), model.reader)
    else:
        plan = add_reader_tokenizer(plan, model.reader)
    return _add_protocol(plan, model) if "tokenize" in plan.signatures else plan


def _pad_time(rows: Tensor, length: int) -> Tensor:
    """Pads the time axis of `rows`, shape `(1, time, ...)`, with zeros up to `length`."""
    padded = ops.zeros((1, length, *rows.shape[2:]), rows.dtype)
    return ops.slice_update(padded, ops.zeros(len(rows.shape), "int32"), rows)


def _add_subword_tokenizer(plan: ExportPlan, reader: SubwordReader) -> ExportPlan:
    """Returns `plan` with a `tokenize` signature, if a graph can reproduce the tokenizer."""
    if not (graph := tokenizer_graph(reader.subwords)):
        return plan
    graph, texts = SubwordGraph(reader, graph), probe_texts(reader.subwords)
    return add_tokenize(plan, graph, reader.max_length, texts, lambda text: reader.encode(text, 1))


def _add_protocol(plan: ExportPlan, model: Tagger) -> ExportPlan:
    """Returns `plan` with the steps that answer a text with its tags or its spans."""
    size, steps = model.reader.max_length, TagSteps(model)
    window = plan.signatures["tokenize"].inputs["bytes"]
    of_words = dict.fromkeys(["label", "starts", "ends"], vector(size))
    of_words["label_probability"] = keras.InputSpec("float32", (1, size))
    buffers = {"input": window, "bytes": window, "output": vector(steps.output_size), **of_words}
    state = ["answer", "is_read", "done", "fault", "status", "num_unknown", "length", *of_words]
    signatures = {
        "read": step_signature(steps.read, [*HOST_INPUTS, "answer"], buffers),
        **{name: plan.signatures[name] for name in ("tokenize", "tag")},
        "write": step_signature(steps.write, state, buffers),
    }

    def expected(file: TagPredictor, text: str) -> str:
        return " ".join(map(str, allow_incomplete(file.predict, [text])[0]))

    def check_spans(file: Any) -> Iterator[bool]:
        for text in _CHECKED_TEXTS:
            written = "".join(part for part, _ in file.file.answer(text, answer="spans"))
            yield written == as_json(allow_incomplete(file.find_spans, [text])[0])

    plan = add_protocol(plan, signatures, expected, choices=CHOICES)
    return add_check(plan, "the spans", check_spans)
