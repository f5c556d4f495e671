"""The `generate` signature of a parser's or captioner's file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from kseq.data.codec import as_items
from kseq.layers.types import Tensor
from kseq.models.export_plan import ExportPlan, Signature, Status
from kseq.models.labeller_export import checked_steps, reader_inputs
from kseq.models.seq2seq_export import compare_outputs, for_hosts, search_manifest
from kseq.models.text_export import reading_steps, writing
from kseq.search import Search

if TYPE_CHECKING:
    from kseq.models.captioner import Captioner
    from kseq.models.parser import Parser
    from kseq.models.writer import Writer

_PROBES = 12


def parsing_plan(model: "Parser", search: Search) -> ExportPlan:
    reader = model.codec.reader

    def generate(words: Tensor, length: Tensor) -> dict[str, Tensor]:
        words, status = checked_steps(reader, words, length)
        found = model.search_ids(search, words=words, length=ops.clip(length, 1, reader.max_length))
        return for_hosts(found, status, reader.max_length)

    def probes() -> list[list[str]]:
        random, known = np.random.default_rng(0), [*reader.words, "unknown"]
        lengths = np.geomspace(1, reader.max_length, _PROBES).round().astype(int)
        return [random.choice(known, length).tolist() for length in lengths]

    plan = _plan(model, search, Signature(generate, reader_inputs(reader)), probes)
    return reading_steps(plan, reader, for_trees=True)


def captioning_plan(model: "Captioner", search: Search) -> ExportPlan:
    side = model.codec.image_size

    def generate(pixels: Tensor) -> dict[str, Tensor]:
        known = (pixels >= 0) & (pixels <= 255)  # NaN is neither.
        status = ops.reshape(Status.BAD_VALUE * ops.cast(ops.any(~known), "int32"), (1,))
        found = model.search_ids(search, pixels=ops.where(known, pixels, 0.0))
        return for_hosts(found, status, found["attention"].shape[-1] if "attention" in found else 0)

    def probes() -> list[np.ndarray]:
        """Patches of colour, from coarse to fine."""
        random = np.random.default_rng(0)
        return [random.integers(256, size=(n, n, 3), dtype="uint8") for n in range(2, 2 + _PROBES)]

    inputs = {"pixels": keras.InputSpec("float32", (1, side, side, 3))}
    plan, codec = _plan(model, search, Signature(generate, inputs), probes), model.codec
    steps = search.length_limit(codec.max_target_length) + 1
    return writing(plan, codec.tokenizer, steps, codec.vocabulary_size)


def _plan(
    model: "Writer", search: Search, signature: Signature, probes: Callable[[], Sequence[Any]]
) -> ExportPlan:
    def prepare(inputs: Any) -> list[Any]:
        items = enumerate(as_items(inputs, "check"), 1)
        if not (real := [item for line, item in items if len(model.codec.encode(item, line))]):
            raise ValueError("Every check input is blank, so nothing would be checked.")
        return real

    search = model.checked(search)
    return ExportPlan(
        task=model.task,
        signatures={"generate": signature},
        manifest={"codec": model.codec.get_config(), "search": search_manifest(search)},
        prepare=prepare,
        probes=probes,
        compare=partial(compare_outputs, model, {"search": search}, False),
    )
