"""The file of a `TransformerLanguageModel`: the steps of its job, and its cache between calls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import keras
from keras import ops

from kseq.export.plan import Cached, ExportPlan, Signature
from kseq.export.protocol import job_signatures, with_steps
from kseq.layers.types import Tensor
from kseq.search import Constraint, Search
from kseq.tasks.language.data.steps.job import text_job
from kseq.tasks.language.data.steps.shared import FAULTS
from kseq.tasks.language.export import checks
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.model.cached_network import JobSearch, read_tokens
from kseq.tasks.seq2seq.export.plan import add_source_tokenizer


class _TracedNetwork:
    """The `Network` in a file. While `advance` is traced, it holds the cache's tensors."""

    def __init__(self, model: TransformerLanguageModel, search: JobSearch) -> None:
        self._model, self._search = model, search
        self.state_size, self.is_stepwise = search.state_size, search.is_stepwise
        self.cached: Tensor = None
        self.entries: Tensor = None  # No tensor may be empty, so the first entry is unused.

    def read(self, sequence: Tensor, start: Tensor, stop: Tensor, first: Tensor) -> Tensor:
        decoder, past = self._model.decoder, self.entries[:, :, : start + 1]
        is_past = ops.arange(start + 1) > 0
        features, entries = read_tokens(decoder, sequence[start:stop], start, past, is_past)
        self.entries = ops.concatenate([past, entries], axis=2)
        self.cached = ops.where(ops.arange(sequence.shape[0]) < stop, sequence, -1)
        return self._model.log_probabilities(decoder.logits(features[0, first - start :]))

    def search(self, *inputs: Tensor) -> Any:
        return self._search(inputs)


def export_plan(
    model: TransformerLanguageModel,
    search: Search | None = None,
    constraints: Sequence[Constraint] | None = None,
    prefixes: bool = False,
) -> ExportPlan:
    """Returns the model's export plan, with this search and these constraints."""
    if prefixes:
        raise ValueError("A Transformer's file takes no prefixes. Put the text in the prompt.")
    search, constraints = model.checked_settings(search, constraints, False)
    chooser = JobSearch(model, search, constraints)
    if getattr(search, "num_results", 1) > 1 or not (chooser.is_stepwise or search.exports):
        raise ValueError(
            f"A Transformer's file cannot hold {search}. It writes one answer, by greedy search, "
            "sampling or beam search."
        )
    settings, network = model.job_settings(search, constraints), _TracedNetwork(model, chooser)
    plan = ExportPlan(
        task="lm",
        signatures={},
        manifest={
            "codec": model.codec.get_config(),
            "context_length": model.context_length,
            "prompt_start": model.prompt_start,
            "chat_template": model.chat_template.get_config(),
            "search": {"name": type(search).__name__, **search.get_config()},
            "constraints": [type(constraint).__name__ for constraint in constraints],
            "banned": settings.banned,
            "scores": model.scores_kind,
        },
        prepare=partial(checks.prepare, model),
        probes=partial(checks.probes, model),
        compare=partial(checks.compare, model, search, constraints),
        format=2,
    )
    plan = add_source_tokenizer(plan, model.codec, prompts=True)
    if "tokenize" not in plan.signatures:
        raise ValueError("A file cannot hold this model's tokenizer. export/FORMAT.md lists those.")
    job = text_job(settings, network)
    steps = job_signatures(plan, job)
    steps["advance"] = _with_cache(steps["advance"], network, model, settings.capacity)
    return with_steps(plan, steps, "text", job.choices, faults=FAULTS)


def _with_cache(
    step: Signature, network: _TracedNetwork, model: TransformerLanguageModel, capacity: int
) -> Signature:
    """Returns `step` with the network's cache among its inputs and outputs."""

    def function(cached: Tensor, entries: Tensor, **arrays: Tensor) -> dict[str, Tensor]:
        network.cached, network.entries = cached, entries
        outputs = step.function(**arrays)
        return outputs | {"cached": network.cached, "entries": network.entries}

    parts, heads, units = model.decoder.entry_shape
    cache = {
        "cached": Cached(keras.InputSpec("int32", (capacity,)), -1),
        "entries": Cached(keras.InputSpec("float32", (parts, heads, None, units)), 0),
    }
    return replace(step, function=function, cache=cache)
