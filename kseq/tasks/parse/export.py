"""The `generate` signature of a parser's file."""

import numpy as np
from keras import ops

from kseq.export.generation import NUM_ARRAY_PROBES, array_to_sequence_plan, to_static_outputs
from kseq.export.plan import ExportPlan, Signature
from kseq.layers.types import Tensor
from kseq.search import Search
from kseq.tasks.labels.export import add_reader_tokenizer, checked_steps, input_specs
from kseq.tasks.parse.data.trees import ESCAPES
from kseq.tasks.parse.model import Parser


def export_plan(model: Parser, search: Search | None = None) -> ExportPlan:
    """Returns the plan of a parser's file, with `search` in place of the model's own."""
    search, reader = model.resolve_search(search), model.codec.reader

    def generate(words: Tensor, length: Tensor) -> dict[str, Tensor]:
        words, status = checked_steps(reader, words, length)
        results = model.search_batch(search, words, ops.clip(length, 1, reader.max_length))
        return to_static_outputs(results, status, reader.max_length)

    def probes() -> list[list[str]]:
        random, vocabulary = np.random.default_rng(0), [*reader.words, "unknown"]
        lengths = np.geomspace(1, reader.max_length, NUM_ARRAY_PROBES).round().astype(int)
        return [random.choice(vocabulary, length).tolist() for length in lengths]

    plan = array_to_sequence_plan(model, search, Signature(generate, input_specs(reader)), probes)
    return add_reader_tokenizer(plan, reader, ESCAPES)
