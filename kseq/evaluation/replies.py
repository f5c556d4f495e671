"""Score a model that chooses replies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kseq.data.codec import as_pairs
from kseq.data.replies import tidy_reply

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
    """Of the pairs whose response is in the list; no model could find the others.

    Attributes:
        pairs, listed: How many pairs there were, and how many of them count.
        recall: The model's.
        baseline: Of always offering the list's first, which `for_data` makes the most frequent.
    """

    pairs: int
    listed: int
    recall: Recall
    baseline: Recall


def evaluate_replies(
    model: Any,
    contexts: Iterable[str],
    responses: Iterable[str],
    *,
    num_results: int = 5,
    **options: Any,
) -> ReplyScores:
    """The recall at `num_results` of a `kseq.Replier`, or of its file."""
    pairs = [(str(one), tidy_reply(str(other))) for one, other in as_pairs(contexts, responses)]
    known = set(model.replies)
    # The others are blanked, not dropped, so that an error names the right line.
    asked = [context if response in known else "" for context, response in pairs]
    if not "".join(asked).strip():
        raise ValueError("No response is in the model's list of replies, so none could be found.")
    chosen = model.generate(asked, num_results=num_results, **options)
    offered = [[reply.text for reply in replies] for replies in chosen if replies]
    listed = [response for (_, response), replies in zip(pairs, chosen, strict=True) if replies]
    always = [model.replies[:num_results]] * len(listed)
    count = sum(bool(context.strip() and response) for context, response in pairs)
    return ReplyScores(count, len(listed), Recall.of(offered, listed), Recall.of(always, listed))
