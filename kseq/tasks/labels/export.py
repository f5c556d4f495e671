"""The `classify` or `tag` signature of a file, and the check of that file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.export.plan import Agreement, ExportPlan, Signature, Status, time_each
from kseq.export.text import (
    TEXT_PROBES,
    add_tokenize,
    probe_texts,
)
from kseq.export.token_graph import TokenGraph
from kseq.layers.types import Tensor
from kseq.tasks.labels.data.readers import Reader, TextReader, WordReader
from kseq.tasks.labels.model.labeller import Labeller
from kseq.tasks.labels.word_graph import WordGraph

TOLERANCES = {"none": 0.0005, "float16": 0.005, "int8": 0.03}
"""For the mean share of probability that the file moves to other labels."""


def export_plan(model: Labeller) -> ExportPlan:
    reader = model.reader

    def label(length: Tensor, **given: Tensor) -> dict[str, Tensor]:
        steps, status = checked_steps(reader, given[reader.name], length)
        found = model.decide((steps, ops.clip(length, 1, reader.max_length)))
        if model.each_step:
            found = {name: _lengthened(rows, reader.max_length) for name, rows in found.items()}
        return {**found, "status": status}

    plan = ExportPlan(
        task=model.task,
        signatures={model.task: Signature(label, reader_inputs(reader))},
        manifest={"reader": reader.get_config(), "labels": list(model.labels)},
        prepare=partial(_prepare, reader),
        probes=partial(_probes, reader),
        compare=partial(_compare, model),
    )
    return add_reader_tokenizer(plan, reader)


def reader_inputs(reader: Reader) -> dict[str, keras.InputSpec]:
    shape = (1, reader.max_length, *reader.bounds.shape)
    return {
        reader.name: keras.InputSpec(reader.bounds.dtype.name, shape),
        "length": keras.InputSpec("int32", (1,)),
    }


def checked_steps(reader: Reader, steps: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """The real part of a host's buffer, with nothing that could crash the file; and a status."""
    steps = steps[:, : ops.clip(length[0], 1, reader.max_length)]
    lowest = 0 if reader.bounds.dtype.kind == "i" else -reader.bounds
    known = (steps >= lowest) & (steps < reader.bounds)  # NaN is neither.
    status = ops.where(
        (length < 1) | (length > reader.max_length),
        Status.BAD_LENGTH,
        Status.BAD_VALUE * ops.cast(ops.any(~known), "int32"),
    )
    return ops.where(known, steps, ops.zeros_like(steps)), status


def _lengthened(rows: Tensor, length: int) -> Tensor:
    whole = ops.zeros((1, length, *rows.shape[2:]), rows.dtype)
    return ops.slice_update(whole, ops.zeros(len(rows.shape), "int32"), rows)


def _prepare(reader: Reader, inputs: Any) -> list[np.ndarray]:
    if not (encoded := [steps for steps in reader.encode_all(inputs) if len(steps)]):
        raise ValueError("Every check input is blank, so nothing would be checked.")
    return encoded


def _probes(reader: Reader) -> list[np.ndarray]:
    random, lengths = np.random.default_rng(0), np.geomspace(1, reader.max_length, 24).round()
    return [reader.probe(int(length), random) for length in lengths]


def _compare(
    model: Labeller, file: Any, encoded: Sequence[np.ndarray], quantize: str, probed: bool
) -> Agreement:
    outputs, milliseconds = time_each(lambda steps: next(file.run_each([steps]))[1], encoded)
    moved, same = [], []
    for place, expected in model.run_each(encoded):
        found = outputs[place]
        real = slice(len(encoded[place])) if model.each_step else None
        gaps = found["probabilities"][real] - expected["probabilities"][real]
        moved.append(abs(gaps).sum(axis=-1) / 2)
        same.append(found["label"][real] == expected["label"][real])
    # Of at least twenty, or one near tie among a few inputs would refuse a sound file.
    others = float((~np.concatenate(same)).sum() / max(20, sum(map(len, same))))
    return Agreement(
        inputs=len(encoded),
        identical=sum(map(all, same)),
        errors={
            "probability error": (float(np.concatenate(moved).mean()), TOLERANCES[quantize]),
            "share of other labels": (others, 0.05 if quantize == "none" else 0.2),
        },
        milliseconds=milliseconds,
    )


def add_reader_tokenizer(
    plan: ExportPlan, reader: Reader, escapes: dict[str, str] | None = None
) -> ExportPlan:
    """With `tokenize` for `reader`, if it reads text in a way that a graph can."""

    def expected(text: str) -> Any:
        return reader.encode(text.translate(str.maketrans(escapes or {})), 1)

    if isinstance(reader, WordReader):
        texts = [
            " ".join(reader.words[place::TEXT_PROBES][:4]).title() for place in range(TEXT_PROBES)
        ]
        words = WordGraph(reader, escapes or {})
        return add_tokenize(plan, words, reader.max_length, texts, expected)
    if isinstance(reader, TextReader) and TokenGraph.can_run(reader.tokenizer):
        graph = TokenGraph(reader.tokenizer)
        return add_tokenize(plan, graph, reader.max_length, probe_texts(reader.tokenizer), expected)
    return plan
