"""The comparison of Sountsov and Sarawagi (2016): a reply model against an encoder-decoder.

The encoder-decoder searches the list with a trie, and ranks by `log P / tokens ** exponent`. Two
controls tell its search's faults from its model's: a bound on what any search could recall, and
lists so short that every reply is scored.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

import kseq
from benchmarks import reply_report
from kseq.search import Beam, OneOf

OFFERED = 5
EXPONENTS = [step / 10 for step in range(11)]
SHORT_LISTS, SHORT_LIST_SIZE, PRIOR_CONTEXTS = 5, 100, 20

Scored = dict[str, tuple[float, int]]
"""Each reply's log-probability, and its number of tokens with the end token."""


class Task(NamedTuple):
    """Pairs to score, and a list of replies that has all their responses."""

    contexts: list[str]
    responses: list[str]
    listed: list[str]


def compare(
    replier: kseq.Replier, model: kseq.Seq2Seq, valid: Task, test: Task, width: int, plot: Path
) -> None:
    """Prints and plots recall by the true reply's length, and the lengths of the best replies."""
    replier.replies = test.listed
    chosen = replier.generate(test.contexts, num_results=OFFERED)
    offered = {"reply model": [[reply.text for reply in replies] for replies in chosen]}

    valid_found, found = _search(model, valid, width), _search(model, test, width)
    tuned = _tune(valid_found, valid.responses)
    for exponent in sorted({0.0, tuned, 1.0}):
        offered[f"encoder-decoder, exponent {exponent:g}"] = _best(found, exponent)
    hits = {name: _hits(texts, test.responses) for name, texts in offered.items()}

    # A better search finds at most the true reply and more rivals, so none can beat this recall.
    valid_found, found = _with_truth(model, valid, valid_found), _with_truth(model, test, found)
    tuned_bound = _tune(valid_found, valid.responses)
    for exponent in sorted({0.0, tuned, tuned_bound, 1.0}):
        name = f"bound for any search, exponent {exponent:g}"
        hits[name] = _hits(_best(found, exponent), test.responses)

    print(f"\nValidation chose the exponent {tuned:g}, and {tuned_bound:g} for the bound.")
    print(f"\nRecall at {OFFERED} of {len(test.listed):,}")
    reply_report.print_recall(hits, test.responses)
    best = {name: [texts[0] for texts in lists] for name, lists in offered.items()}
    reply_report.print_lengths(best, test.responses)
    print(f"\nRecall at {OFFERED} of {SHORT_LIST_SIZE}, with no search")
    short_list_hits = _score_short_lists(replier, model, test, valid.contexts[:PRIOR_CONTEXTS])
    reply_report.print_recall(short_list_hits, test.responses[: SHORT_LISTS * SHORT_LIST_SIZE])
    drawn = [*offered, f"bound for any search, exponent {tuned_bound:g}"]
    reply_report.plot({name: hits[name] for name in drawn}, best, test.responses, plot)


def _search(model: kseq.Seq2Seq, task: Task, width: int) -> list[Scored]:
    """Returns the `width` best under a full length penalty, for each exponent to choose among."""
    search = Beam(width, length_penalty=1.0, num_results=width)
    found = model.generate(task.contexts, 8, search=search, constraints=[OneOf(task.listed)])
    texts = {tuple(model.codec.encode_phrase(text)): text for text in task.listed}
    return [
        {texts[tuple(reply.tokens)]: (reply.raw_score, len(reply.tokens) + 1) for reply in replies}
        for replies in found
    ]


def _with_truth(model: kseq.Seq2Seq, task: Task, found: list[Scored]) -> list[Scored]:
    """Adds each true response to what the search found."""
    rows = zip(found, task.responses, model.token_scores(*task[:2]), strict=True)
    return [scored | {text: (scores.sum(), len(scores))} for scored, text, scores in rows]


def _best(found: list[Scored], exponent: float) -> list[list[str]]:
    """Returns the replies that each context is offered, best first."""
    ranks = ({text: -score / n**exponent for text, (score, n) in row.items()} for row in found)
    return [sorted(row, key=row.get)[:OFFERED] for row in ranks]


def _hits(offered: list[list[str]], responses: list[str]) -> np.ndarray:
    return np.array([text in texts for texts, text in zip(offered, responses, strict=True)])


def _tune(found: list[Scored], responses: list[str]) -> float:
    """Returns the exponent with the highest recall."""
    return max(EXPONENTS, key=lambda exponent: _hits(_best(found, exponent), responses).sum())


def _score_short_lists(
    replier: kseq.Replier, model: kseq.Seq2Seq, task: Task, other_contexts: list[str]
) -> dict[str, np.ndarray]:
    """Returns each ranking's hits where a context chooses among the responses of its own group.

    Each of these is as likely as any other to be the true one, so the best ranking divides by the
    reply's prior (Li et al. 2016). That is estimated as its mean probability in `other_contexts`.
    """
    hits: dict[str, list[np.ndarray]] = {}
    for start in range(0, SHORT_LISTS * SHORT_LIST_SIZE, SHORT_LIST_SIZE):
        own_contexts, responses = (side[start : start + SHORT_LIST_SIZE] for side in task[:2])
        contexts, listed = own_contexts + other_contexts, list(dict.fromkeys(responses))
        pairs = [context for context in contexts for _ in listed], listed * len(contexts)
        local = model.score(*pairs).reshape(len(contexts), -1)
        tokens = np.array([len(model.codec.encode_phrase(text)) + 1 for text in listed])
        replier.replies = listed
        whole = np.zeros_like(local)
        for row, replies in enumerate(replier.generate(contexts, num_results=len(listed))):
            whole[row, [reply.index for reply in replies]] = [reply.score for reply in replies]
        others = slice(len(own_contexts), None)
        whole -= logsumexp(whole, axis=1, keepdims=True)
        rankings = {
            "reply model": whole,
            "encoder-decoder, exponent 0": local,
            "encoder-decoder, exponent 1": local / tokens,
            "reply model over its prior": whole - logsumexp(whole[others], axis=0),
            "encoder-decoder over its prior": local - logsumexp(local[others], axis=0),
        }
        for name, scores in rankings.items():
            best = np.argsort(-scores[: len(own_contexts)])[:, :OFFERED]
            hits.setdefault(name, []).append(_hits(np.array(listed)[best].tolist(), responses))
    return {name: np.concatenate(groups) for name, groups in hits.items()}
