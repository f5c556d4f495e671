"""Score a model that chooses replies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kseq.data.incomplete import require_complete
from kseq.data.inputs import as_pairs
from kseq.evaluation.left_out import kept_inputs, scorable
from kseq.tasks.reply.data.replies import tidy_reply

LONG = 5
"""The fewest words in a long reply."""


@dataclass(frozen=True)
class Recall:
    """How often, in percent, the true reply was among those offered. NaN where there is none."""

    all: float
    short: float
    long: float

    @classmethod
    def of(cls, offered: Iterable[Sequence[str]], responses: Sequence[str]) -> "Recall":
        """
        >>> Recall.of([["No.", "Yes."], ["No."]], ["Yes.", "I do not think so."])
        Recall(all=50.0, short=100.0, long=0.0)
        """
        hits: dict[bool, list[bool]] = {False: [], True: []}
        for texts, response in zip(offered, responses, strict=True):
            hits[len(response.split()) >= LONG].append(response in texts)
        groups = hits[False] + hits[True], hits[False], hits[True]
        return cls(*(100 * sum(one) / len(one) if one else math.nan for one in groups))


@dataclass(frozen=True)
class ReplyScores:
    """How often a model offers the true response, in percent.

    Attributes:
        pairs, listed: How many pairs there were, and how many have a response that is in the list.
        recall: The model's, among the listed pairs. It judges the ranking alone.
        baseline: Of always offering the list's first, which `for_data` makes the most frequent.
        overall_recall: Among all pairs, so that a response which the list lacks is a miss.
    """

    pairs: int
    listed: int
    recall: Recall
    baseline: Recall
    overall_recall: float


def evaluate_replies(
    model: Any,
    contexts: Iterable[str],
    responses: Iterable[str],
    *,
    num_results: int = 5,
    strict: bool = True,
    **options: Any,
) -> ReplyScores:
    """The recall at `num_results` of a `kseq.Replier`, or of its file.

    The scores leave out a pair with one empty side, or a context over the limit. If `strict`,
    that raises `IncompleteError`.
    """
    given, known = as_pairs(contexts, responses), set(model.replies)
    kept, faults = scorable(
        given, lambda context, line: model.codec.sentence_ids(str(context), line)
    )
    pairs = [(str(context), tidy_reply(str(response))) for context, response in given]
    findable = [is_kept and pair[1] in known for pair, is_kept in zip(pairs, kept, strict=True)]
    asked = kept_inputs(pairs, findable)
    if not "".join(asked).strip():
        raise ValueError("No response is in the model's list of replies, so none could be found.")
    chosen = model.generate(asked, num_results=num_results, strict=False, **options)
    offered = [[reply.text for reply in replies] for replies in chosen if replies]
    listed = [response for (_, response), replies in zip(pairs, chosen, strict=True) if replies]
    always = [model.replies[:num_results]] * len(listed)
    count, recall = sum(kept), Recall.of(offered, listed)
    overall = recall.all * len(listed) / count
    scores = ReplyScores(count, len(listed), recall, Recall.of(always, listed), overall)
    return require_complete(scores, faults, strict)
