"""The steps around the search as signatures, so that a file does the whole job for text."""

import copy
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.data.prefixes import add_prefix
from kseq.export.plan import ExportPlan
from kseq.export.protocol import HOST_INPUTS, Buffers, add_protocol, step_signature, vector
from kseq.export.token_graph import tokenizer_graph
from kseq.layers.types import Tensor
from kseq.tasks.seq2seq import runtime
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.steps.spans import MAX_SPANS, Spans
from kseq.tasks.seq2seq.data.steps.writing import SentenceWriter
from kseq.text.protocol import BYTES_PER_TOKEN, Table
from kseq.text.vectors import argmax, as_int, indices_of

_READ_INPUTS = (*HOST_INPUTS, "task")
_CARRIED = ("started", "column", "after_wide_mark", "runs_over")
_SENTENCE = ("input", "input_length", "gap_start", "start", "stop", "is_read", "fault", "status")
_FLAGS = ("copies_failures", "lacks_space", "num_unknown", "task")
_SPANS = ("spans", "num_spans", "in_capitals", "widths", "num_tokens")
_RESULTS = ("count", "tokens", "length", "truncated", "token_scores")
_CHECKED_TEXTS = ("It runs. 12 do.\n\nSTOP <b>{name}</b> 🎉", "-")


def add_text_steps(
    plan: ExportPlan, writer: SentenceWriter, results: tuple[int, int], aligns: bool, forces: bool
) -> ExportPlan:
    """Returns `plan` with the protocol, if the model reads and writes text.

    Args:
        plan: The plan with `generate`, and with `tokenize` if the model reads text.
        writer: The steps.
        results: The number of results that `generate` returns, and the most tokens in each.
        aligns: Whether `generate` returns attention on the source's tokens.
        forces: Whether a missing term gets a second, forced search.
    """
    codec, glossary = writer.reader.codec, writer.reader.glossary
    if not ("tokenize" in plan.signatures and codec.target_tokenizer):
        if glossary:
            raise ValueError("A glossary needs a model that reads and writes text.")
        return plan
    names = ["read", "tokenize", "generate", *["revise"] * forces, "write"]
    reader = replace(writer.reader, last_step=len(names) - 1)
    buffers = _buffers(writer, *results)
    inputs = [*_SENTENCE, *_FLAGS, *_RESULTS]
    if reader.masks:
        inputs += [*_SPANS, *["attention"] * aligns]

    def write(table: Table) -> dict[str, Tensor]:
        if not writer.banned or results[0] == 1:
            return writer.write(_with_result(table, results, 0))
        choices = [_with_result(table, results, rank) for rank in range(results[0])]
        is_allowed = ops.stack([~writer.is_banned(choice) for choice in choices])
        rank = argmax(as_int(is_allowed & (indices_of(is_allowed) < table["count"])))
        return writer.write(_with_result(table, results, rank)) | {"rank": rank}

    def revise(table: Table) -> dict[str, Tensor]:
        graph = tokenizer_graph(codec.target_tokenizer)
        assert graph is not None

        def encode(text: Tensor) -> tuple[Tensor, Tensor]:
            outputs, count = graph(text)
            return outputs["tokens"], count

        outputs = writer.revise(encode, _with_result(table, results, 0))
        repeats = outputs["is_revised"]
        # `tokenize` gives the source's ids again, as the search has overwritten them.
        return outputs | {
            "length": ops.where(repeats, table["source_size"], table["length"]),
            "next": ops.where(repeats, names.index("tokenize"), names.index("write")),
        }

    # For `read`, `length` is that of its source. After the search there is one for each result.
    read_buffers = {name: spec for name, spec in buffers.items() if name != "length"}
    signatures = plan.signatures | {
        "read": step_signature(reader, [*_READ_INPUTS, *_CARRIED], read_buffers),
        "revise": step_signature(revise, [*inputs, "is_revised", "source_size"], buffers),
        "write": step_signature(write, inputs, buffers),
    }
    texts = list(_CHECKED_TEXTS)
    if glossary:  # An older runtime would ignore it, so the file's format is newer.
        config = glossary.get_config()
        plan = replace(plan, manifest={**plan.manifest, "glossary": config}, format=2)
        texts += list(config["terms"])[:2]
    for prefix, taught in (codec.corrected_terms or {}).items():
        plan = replace(plan, format=2)
        texts.append(add_prefix(prefix, next(iter(taught["terms"]))))
    steps = {name: signatures[name] for name in names}
    return add_protocol(plan, steps, _answer_in_python, texts, _choices(codec))


def _buffers(writer: SentenceWriter, num_results: int, steps: int) -> Buffers:
    """Returns the specs of the vectors in the table."""
    reader, codec = writer.reader, writer.reader.codec
    size = codec.max_source_length
    return {
        "input": vector(reader.window),
        "bytes": vector(BYTES_PER_TOKEN * size),
        "widths": vector(size),
        "spans": vector(len(Spans._fields) * (MAX_SPANS + 1)),
        "prefix": vector(codec.max_target_length),
        "output": vector(writer.max_output_size(steps)),
        # If the search is skipped, the table still holds the source's ids under this name.
        "tokens": vector(max(size, num_results * steps)),
        "length": vector(num_results),
        "truncated": vector(num_results),
        "token_scores": keras.InputSpec("float32", (1, num_results, steps)),
        "attention": keras.InputSpec("float32", (1, num_results, steps, size)),
    }


def _with_result(table: Table, results: tuple[int, int], rank: Tensor) -> Table:
    """Returns the table with only one of the search's results."""
    tokens = ops.reshape(table["tokens"][: results[0] * results[1]], results)
    names = table.keys() & {"length", "truncated", "token_scores", "attention"}
    return {**table, "tokens": tokens[rank], **{name: table[name][rank] for name in names}}


def _choices(codec: Codec) -> dict[str, Any]:
    """Returns the protocol's `choices`."""
    if not codec.translation_prefixes:
        return {}
    default = codec.task_prefix if codec.task_prefix in codec.translation_prefixes else None
    return {"task": {"values": list(codec.translation_prefixes), "default": default}}


def _answer_in_python(model: runtime.Seq2Seq, text: str) -> str:
    """Returns the answer from the file's search, with NumPy for the other steps."""
    model = copy.copy(model)
    model.codec = replace(model.codec)
    return str(allow_incomplete(model.predict, [text])[0])
