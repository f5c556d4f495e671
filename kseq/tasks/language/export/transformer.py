"""The file of a `TransformerLanguageModel`: the steps of its job, and its cache between calls."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from keras import ops

from kseq.export.plan import ExportPlan, OutputLayer
from kseq.export.protocol import job_signatures, with_steps
from kseq.search import Constraint, Search
from kseq.tasks.language.data.steps.job import text_job
from kseq.tasks.language.data.steps.shared import FAULTS
from kseq.tasks.language.export import checks
from kseq.tasks.language.export.pages import PagedNetwork
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.model.cached_network import JobSearch
from kseq.tasks.seq2seq.export.plan import add_source_tokenizer

_SAMPLE_TOKENS = 16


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
    settings = model.job_settings(search, constraints)
    network = PagedNetwork(model, chooser, settings.capacity)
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
        compare=partial(checks.compare, model, chooser),
        format=2,
        mixes_columns=True,
        output_layer=_output_layer(model),
    )
    plan = add_source_tokenizer(plan, model.codec, prompts=True)
    if "tokenize" not in plan.signatures:
        raise ValueError("A file cannot hold this model's tokenizer. export/FORMAT.md lists those.")
    job = text_job(settings, network)
    steps = job_signatures(plan, job)
    steps["advance"] = network.with_store(steps["advance"])
    return with_steps(plan, steps, "text", job.choices, faults=FAULTS)


def _output_layer(model: TransformerLanguageModel) -> OutputLayer:
    """Returns the output layer, with the features that it reads in texts of random tokens."""
    decoder, steps = model.decoder, np.arange(_SAMPLE_TOKENS)
    ids = np.random.default_rng(0).integers(decoder.vocabulary_size, size=(8, len(steps)))
    visible = (steps <= steps[:, None])[None]
    features, _ = decoder.extend(decoder.embed(ids), steps[None], visible)
    # A text's first token is like no other.
    rows = ops.convert_to_numpy(features)[:, 1:].reshape(-1, decoder.units).astype("float32")
    return OutputLayer(ops.convert_to_numpy(decoder.output_weights()[0]), rows, is_drafted=False)
