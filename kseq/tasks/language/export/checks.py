"""The comparison of a Transformer's file with its Keras model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import as_items
from kseq.export.plan import Agreement, CalibrationSet, CheckSet, time_each
from kseq.export.text import probe_texts
from kseq.search import Constraint, Search
from kseq.tasks.language.data.lines import as_lines, as_stream
from kseq.tasks.language.data.messages import as_messages
from kseq.tasks.language.data.passages import UnusableError
from kseq.tasks.language.model import TransformerLanguageModel

_ANSWERED = 4  # The inputs that are also continued. A large model takes seconds for each.
_PROMPT_TOKENS = 12
_LONGEST_PROBE = 300  # It fills several pages.
# The mean error of the next token's log-probability. Rounding the activations of a deep model
# moves each by more than a translator's, and leaves their sum nearly as it is.
_LIMITS = {"none": 0.001, "float16": 0.01, "int8": 0.3, "int4": 1.0}


def prepare(model: TransformerLanguageModel, texts: Any) -> list[np.ndarray]:
    """Returns the tokens of each conversation to check, or of each run of lines."""
    items, limit = as_items(texts, "check"), model.max_source_length
    if not items or isinstance(items[0], str):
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
    """Returns texts of random tokens, of which the longest is read in several chunks."""
    ids = np.array(
        [n for text in probe_texts(model.tokenizer) for n in model.tokenizer.encode(text)]
    )
    random, longest = (
        np.random.default_rng(0),
        min(model.max_source_length, _LONGEST_PROBE),
    )
    return [random.choice(ids, n) for n in np.geomspace(2, max(2, longest), 8).round().astype(int)]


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
