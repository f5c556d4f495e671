"""The comparison of a Transformer's file with its Keras model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import as_items
from kseq.export.plan import Agreement, CalibrationSet, CheckSet, time_each
from kseq.models.graphs import compile_graph
from kseq.search import Constraint, Sampling, Search
from kseq.tasks.language.data.lines import are_lines, as_lines, as_stream
from kseq.tasks.language.data.messages import as_messages
from kseq.tasks.language.data.passages import UnusableError
from kseq.tasks.language.model import TransformerLanguageModel

_ANSWERED = 4  # The inputs that are also continued. A large model takes seconds for each.
_PROMPT_TOKENS = 12
_NUM_PROBES, _PROBE_TOKENS, _PROBE_CHOICES = 12, 48, 50
_LONGEST_PROBE = 300  # It fills several pages.
# The mean error of a token's log-probability. These are above a translator's, whose check has only
# the likeliest tokens. The errors have both signs, so perplexity moves about a tenth as far.
_LIMITS = {"none": 0.001, "float16": 0.01, "int8": 0.3, "int4": 1.0}


def prepare(model: TransformerLanguageModel, texts: Any) -> list[np.ndarray]:
    """Returns the tokens of each conversation to check, or of each run of lines."""
    items, limit = as_items(texts, "check"), model.max_source_length
    if are_lines(items):
        lines = (as_stream(model.tokenizer, [line]) for line in as_lines(items))
        return [np.concatenate([ids[-1:], ids])[:limit] for ids in lines]
    encode, passages = model.conversation_encoder(), []
    for line, conversation in enumerate(items, 1):
        try:
            passages += encode(as_messages(conversation, line))
        except UnusableError as error:
            raise ValueError(f"Line {line} of check is among those that {error}.") from None
    return [passage.tokens[:limit] for passage in passages]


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
    search: Search,
    constraints: Sequence[Constraint],
    exported: Any,
    inputs: Sequence[np.ndarray],
    quantize: str,
    probed: bool,
) -> Agreement:
    """Compares the scores along each text, and the continuations of the first few tokens."""
    scores, _ = time_each(exported.scores_along, inputs)
    if isinstance(inputs, CalibrationSet):
        return Agreement(0, 0, {}, 0.0)
    prompts = [model.tokenizer.decode(tokens[:_PROMPT_TOKENS]) for tokens in inputs[:_ANSWERED]]

    def expect(inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[Any]]:
        options = {"search": search, "constraints": constraints}
        return model.token_scores_along(inputs), allow_incomplete(
            model.generate, prompts, **options
        )

    checked = inputs if isinstance(inputs, CheckSet) else CheckSet(inputs)
    expected, continuations = checked.expected(expect)
    pairs = zip(scores, expected, strict=True)
    gaps = np.concatenate([abs(ours - theirs) for ours, theirs in pairs])
    errors = {"token score error": (float(gaps.mean()), _LIMITS[quantize])}

    answers, milliseconds = time_each(
        lambda x: allow_incomplete(exported.generate, [x])[0], prompts
    )
    same = [
        ours[0].tokens == theirs[0].tokens
        for ours, theirs in zip(answers, continuations, strict=True)
    ]
    if quantize == "none":  # A near tie may tip one of them.
        errors["share of other continuations"] = (1 - float(np.mean(same)), 0.5)
    return Agreement(len(prompts), sum(same), errors, milliseconds)
