"""The `generate` signature of a parser's file."""

import numpy as np
from keras import ops

from kseq.data.array_predictor import ArrayPredictor
from kseq.data.incomplete import allow_incomplete
from kseq.export.generation import NUM_ARRAY_PROBES, array_to_sequence_plan, to_static_outputs
from kseq.export.plan import ExportPlan, Signature
from kseq.export.protocol import NUMBER, add_whole_text_protocol, vector
from kseq.layers.types import Tensor
from kseq.search import Search
from kseq.tasks.labels.export import add_reader_tokenizer, checked_steps, input_specs
from kseq.tasks.parse.data.trees import ESCAPES
from kseq.tasks.parse.model import Parser
from kseq.text.protocol import BYTES_PER_TOKEN, Table, input_text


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
    plan = add_reader_tokenizer(plan, reader, ESCAPES)
    codec, num_results = model.codec, getattr(search, "num_results", 1)
    steps = search.length_limit(codec.max_target_length) + 1

    def answer(table: Table) -> Tensor:
        return codec.brackets(input_text(table), table["tokens"][: table["length"][0]])

    def expected(file: ArrayPredictor, text: str) -> str:
        return allow_incomplete(file.predict, [text])[0]

    words_size = max(map(len, ESCAPES.values())) * BYTES_PER_TOKEN * reader.max_length
    buffers = {
        "tokens": vector(num_results * steps),
        "length": vector(num_results),
        "count": NUMBER,
    }
    buffers["output"] = vector(words_size + steps * (codec.step_strings.longest + 1))
    return add_whole_text_protocol(plan, "generate", answer, buffers, expected)
