"""The `classify` signature of a file, and the parts of an export that taggers share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import Agreement, ExportPlan, Signature, time_each
from kseq.export.protocol import NUMBER, add_whole_text_protocol, vector
from kseq.export.text import NUM_TEXT_PROBES, add_tokenize, probe_texts
from kseq.export.token_graph import tokenizer_graph
from kseq.layers.types import Tensor
from kseq.tasks.labels.data.predictor import LabelPredictor
from kseq.tasks.labels.data.readers import Reader, TextReader, WordReader
from kseq.tasks.labels.model.labeller import Labeller
from kseq.tasks.labels.word_graph import WordGraph
from kseq.text.protocol import Status, Table
from kseq.text.strings import StringTable, without_first_space

TOLERANCES = {"none": 0.0005, "float16": 0.005, "int8": 0.03}
"""The limit, by quantisation, on the mean probability that the file moves to other labels."""


def export_plan(model: Labeller) -> ExportPlan:
    """Returns the plan of a file with the signature `classify`."""
    names = StringTable([f" {name}".encode() for name in model.labels])

    def answer(table: Table) -> Tensor:
        return without_first_space(names.join(table["label"][:1])[0])

    def expected(file: LabelPredictor[Any], text: str) -> str:
        labels: Any = allow_incomplete(file.predict, [text])
        return " ".join(str(label) for label in labels if label is not None)

    plan = add_reader_tokenizer(labeller_plan(model, model.decide), model.reader)
    buffers = {"label": vector(1), "output": vector(names.longest), "length": NUMBER}
    return add_whole_text_protocol(plan, model.task, answer, buffers, expected)


def labeller_plan(
    model: Labeller, decide: Callable[[Sequence[Tensor]], dict[str, Tensor]]
) -> ExportPlan:
    """Returns a plan whose one signature, named after the task, runs `decide` on checked input."""
    reader = model.reader

    def label(length: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        steps, status = checked_steps(reader, inputs[reader.name], length)
        return {**decide((steps, ops.clip(length, 1, reader.max_length))), "status": status}

    return ExportPlan(
        task=model.task,
        signatures={model.task: Signature(label, input_specs(reader))},
        manifest={"reader": reader.get_config(), "labels": list(model.labels)},
        prepare=partial(_prepare, reader),
        probes=partial(_probes, reader),
        compare=partial(_compare, model),
    )


def input_specs(reader: Reader) -> dict[str, keras.InputSpec]:
    """Returns the specs of a signature's inputs: one padded sequence, and its length."""
    shape = (1, reader.max_length, *reader.bounds.shape)
    return {
        reader.name: keras.InputSpec(reader.bounds.dtype.name, shape),
        "length": keras.InputSpec("int32", (1,)),
    }


def checked_steps(reader: Reader, steps: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the unpadded part of a host's buffer, and a status that says if it was valid.

    Values that are out of range become 0, as they could crash the file.
    """
    steps = steps[:, : ops.clip(length[0], 1, reader.max_length)]
    lowest = 0 if reader.bounds.dtype.kind == "i" else -reader.bounds
    valid = (steps >= lowest) & (steps < reader.bounds)  # NaN is neither.
    bad_value = Status.BAD_VALUE * ops.cast(ops.any(~valid), "int32")
    status = ops.where((length < 1) | (length > reader.max_length), Status.BAD_LENGTH, bad_value)
    return ops.where(valid, steps, ops.zeros_like(steps)), status


def _prepare(reader: Reader, inputs: Any) -> list[np.ndarray]:
    """Returns the encoded check inputs, without the blank ones."""
    if not (encoded := [steps for steps in reader.encode_all(inputs) if len(steps)]):
        raise ValueError("Every check input is blank, so nothing would be checked.")
    return encoded


def _probes(reader: Reader) -> list[np.ndarray]:
    """Returns random inputs whose lengths range from 1 to the reader's limit."""
    random, lengths = np.random.default_rng(0), np.geomspace(1, reader.max_length, 24).round()
    return [reader.probe(int(length), random) for length in lengths]


def _compare(
    model: Labeller,
    file: LabelPredictor[Any],
    encoded: Sequence[np.ndarray],
    quantize: str,
    probed: bool,
) -> Agreement:
    """Measures how far the file's labels and probabilities are from the Keras model's."""
    outputs, milliseconds = time_each(lambda steps: next(file.run_each([steps]))[1], encoded)
    moved, same = [], []
    for index, expected in model.run_each(encoded):
        actual = outputs[index]
        real = slice(len(encoded[index])) if expected["label"].ndim else None  # Tags are padded.
        gaps = actual["probabilities"][real] - expected["probabilities"][real]
        moved.append(abs(gaps).sum(axis=-1) / 2)
        same.append(actual["label"][real] == expected["label"][real])
    # The divisor is at least 20, or one near tie among a few inputs would refuse a sound file.
    changed = float((~np.concatenate(same)).sum() / max(20, sum(map(len, same))))
    errors = {
        "probability error": (float(np.concatenate(moved).mean()), TOLERANCES[quantize]),
        "share of other labels": (changed, 0.05 if quantize == "none" else 0.2),
    }
    identical = sum(map(all, same))
    return Agreement(len(encoded), identical, errors=errors, milliseconds=milliseconds)


def add_reader_tokenizer(
    plan: ExportPlan, reader: Reader, escapes: dict[str, str] | None = None
) -> ExportPlan:
    """Returns `plan` with a `tokenize` signature, if a graph can encode text as `reader` does."""

    def expected(text: str) -> Any:
        return reader.encode(text.translate(str.maketrans(escapes or {})), 1)

    if isinstance(reader, WordReader):
        texts = [
            " ".join(reader.words[i::NUM_TEXT_PROBES][:4]).title() for i in range(NUM_TEXT_PROBES)
        ]
        word_graph = WordGraph(reader, escapes or {})
        return add_tokenize(plan, word_graph, reader.max_length, texts, expected)
    if isinstance(reader, TextReader) and (graph := tokenizer_graph(reader.tokenizer)):
        texts = probe_texts(reader.tokenizer)
        return add_tokenize(plan, graph, reader.max_length, texts, expected, reader.tokenizer)
    return plan
