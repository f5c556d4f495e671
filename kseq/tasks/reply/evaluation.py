"""Scoring of a model that chooses replies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.scorable_pairs import find_scorable, kept_inputs
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import tidy_reply

_LONG_REPLY_WORDS = 5
"""The fewest words in a long reply."""


@dataclass(frozen=True)
class Recall:
    """How often, in percent, the true reply was among those offered. NaN for an empty group.

    Attributes:
        all: The recall over all the pairs.
        short: The recall over the responses of fewer than 5 words.
        long: The recall over the responses of 5 words or more.
    """

    all: float
    short: float
    long: float

    @classmethod
    def of(cls, offered: Iterable[Sequence[str]], responses: Sequence[str]) -> "Recall":
        """Returns the recall of `responses`, given the texts that were offered for each.

        >>> Recall.of([["No.", "Yes."], ["No."]], ["Yes.", "I do not think so."])
        Recall(all=50.0, short=100.0, long=0.0)
        """
        hits: dict[bool, list[bool]] = {False: [], True: []}
        for texts, response in zip(offered, responses, strict=True):
            hits[len(response.split()) >= _LONG_REPLY_WORDS].append(response in texts)
        groups = hits[False] + hits[True], hits[False], hits[True]
        return cls(*(100 * sum(group) / len(group) if group else math.nan for group in groups))


@dataclass(frozen=True)
class ReplyScores:
    """How often a model offers the true response, in percent.

    Attributes:
        pairs: The number of pairs that were scored.
        listed: The number of those whose response is in the model's list.
        recall: The model's recall over the listed pairs. It judges the ranking alone.
        baseline: The recall of always offering the list's first replies, which `for_data` makes the
            most frequent ones.
        overall_recall: The recall over all pairs, so that a response that the list lacks is a miss.
    """

    pairs: int
    listed: int
    recall: Recall
    baseline: Recall
    overall_recall: float


def evaluate_replies(
    model: ReplyPredictor,
    contexts: Iterable[str],
    responses: Iterable[str],
    *,
    num_results: int = 5,
    strict: bool = True,
    **options: Any,
) -> ReplyScores:
    """Measures how often the true response is among the replies that the model offers.

    The scores leave out a pair that has one empty side, or whose context is over the limit.

    Args:
        model: A `kseq.Replier`, in Keras or exported.
        contexts: The contexts.
        responses: The true response to each context.
        num_results: The number of replies to offer for each context.
        strict: Whether to raise `IncompleteError` if a pair is left out. Otherwise a warning names
            those lines.
        **options: Options of the model's `generate`.

    Returns:
        The recall at `num_results`, and that of a baseline.
    """
    raw_pairs, known = as_pairs(contexts, responses), set(model.replies)
    kept, faults = find_scorable(raw_pairs, lambda x, line: model.codec.source_ids(str(x), line))
    pairs = [(str(context), tidy_reply(str(response))) for context, response in raw_pairs]
    findable = [is_kept and pair[1] in known for pair, is_kept in zip(pairs, kept, strict=True)]
    inputs = kept_inputs(pairs, findable)
    if not "".join(inputs).strip():
        raise ValueError("No response is in the model's list of replies, so none could be found.")
    chosen = model.generate(inputs, num_results=num_results, strict=False, **options)
    offered = [[reply.text for reply in replies] for replies in chosen if replies]
    listed = [response for (_, response), replies in zip(pairs, chosen, strict=True) if replies]
    baseline = [model.replies[:num_results]] * len(listed)
    count, recall = sum(kept), Recall.of(offered, listed)
    overall = recall.all * len(listed) / count
    scores = ReplyScores(count, len(listed), recall, Recall.of(baseline, listed), overall)
    return require_complete(scores, faults, strict)
