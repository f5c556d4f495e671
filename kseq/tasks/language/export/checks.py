"""The comparison of a Transformer's file with its Keras model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete
from kseq.export.plan import Agreement, CalibrationSet, CheckSet, time_each
from kseq.models.graphs import compile_graph
from kseq.search import Sampling
from kseq.tasks.language.data.lines import are_lines, as_lines, as_numbered_items, as_stream
from kseq.tasks.language.model import TransformerLanguageModel
from kseq.tasks.language.model.cached_network import JobSearch

_CONTINUED, _PROMPT_TOKENS, _WRITTEN_TOKENS = 8, 12, 9
_NUM_PROBES, _PROBE_TOKENS, _PROBE_CHOICES = 12, 48, 50
_LONGEST_PROBE = 300  # It fills several pages.
# The mean error of a token's log-probability. These are above a translator's, whose check has only
# the likeliest tokens. The errors have both signs, so perplexity moves about a tenth as far.
_LIMITS = {"none": 0.001, "float16": 0.01, "int8": 0.3, "int4": 1.0}


def prepare(model: TransformerLanguageModel, texts: Any) -> list[np.ndarray]:
    """Returns the tokens of each conversation to check, or of each run of lines."""
    items = as_numbered_items(texts, "check")
    limit = model.max_source_length
    if are_lines(items):
        lines = (as_stream(model.tokenizer, [line]) for line in as_lines(items))
        return [np.concatenate([ids[-1:], ids])[:limit] for ids in lines]
    encoded = model.conversation_encoder().encode_all(items)
    return [passage.tokens[:limit] for _, passages in encoded for passage in passages]


def probes(model: TransformerLanguageModel) -> list[np.ndarray]:
    """Returns texts that the model writes after a random token, and a long one made of them.

    On random tokens alone, rounding moves a deep model's scores several times as far as on text.
    """
    ids, length = model.special_ids, min(_PROBE_TOKENS, model.max_target_length)
    is_text = [bool(piece) for piece in model.tokenizer.spellings()]
    firsts = np.random.default_rng(0).choice(np.flatnonzero(is_text), (_NUM_PROBES, 1))
    sampling = Sampling(top_k=_PROBE_CHOICES, min_length=length, max_length=length)
    graph = compile_graph(model, lambda source: model.search_ids(source, sampling)["tokens"])
    written = graph(np.pad(firsts, ((0, 0), (0, 1)), constant_values=ids.end).astype("int32"))
    texts = np.hstack([firsts, written[:, 0, :length]])
    return [*texts, texts.ravel()[: min(_LONGEST_PROBE, model.context_length + 1)]]


def compare(
    model: TransformerLanguageModel,
    chooser: JobSearch,
    exported: Any,
    inputs: Sequence[np.ndarray],
    quantize: str,
    probed: bool,
) -> Agreement:
    """Compares the scores along each text, and how the first few are continued."""
    scores = [exported.scores_along(tokens) for tokens in inputs]
    if isinstance(inputs, CalibrationSet):
        return Agreement(0, 0, {}, 0.0)
    prompt_size = min(_PROMPT_TOKENS, model.max_source_length // 4)  # A text may gain tokens.
    prompts = [model.tokenizer.decode(tokens[:prompt_size]) for tokens in inputs[:_CONTINUED]]
    search, count = chooser.search, chooser.search.length_limit(model.max_target_length)
    if chooser.is_stepwise:  # Its first tokens do not depend on the limit.
        count = min(count, _WRITTEN_TOKENS)
        search = replace(search, min_length=min(search.min_length, count), max_length=count)

    def expect(inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[list[int]]]:
        options = {"search": search, "constraints": chooser.constraints}
        answers = allow_incomplete(model.generate, prompts, **options)
        return model.token_scores_along(inputs), [best.tokens for best, *_ in answers]

    def continuation(prompt: str) -> list[int]:
        for table in exported.passes(prompt):
            if len(tokens := table["sequence"][table["prompt_size"] : table["size"]]) >= count:
                break
        return list(tokens[:count])

    checked = inputs if isinstance(inputs, CheckSet) else CheckSet(inputs)
    expected_scores, expected = checked.expected(expect)
    gaps = np.concatenate(scores) - np.concatenate(expected_scores)
    errors = {"token score error": (float(abs(gaps).mean()), _LIMITS[quantize])}
    written, milliseconds = time_each(continuation, prompts)
    identical = sum(ours == theirs for ours, theirs in zip(written, expected, strict=True))
    if quantize == "none":  # A near tie may tip one of them.
        errors["other continuations"] = (len(prompts) - identical, 1)
    return Agreement(len(prompts), identical, errors, milliseconds)
