"""Rewards, which score one output from 0 to 1. Sequence-level training and MBR maximise them."""

from collections.abc import Callable
from typing import TypeAlias

import jiwer
import sacrebleu

Reward: TypeAlias = str | Callable[[str, str], float]
"""A key of `REWARDS`, or a function of an output and its reference."""

# BLEU is smoothed as by Lin and Och (2004), or an output with no matching 4-gram would score zero.
_BLEU = sacrebleu.BLEU(smooth_method="add-k", effective_order=True)
_CHRF = sacrebleu.CHRF()


def _edit_similarity(output: str, reference: str) -> float:
    """Returns one minus the word edit distance divided by the longer text's number of words."""
    counts = jiwer.process_words(reference, output)
    edits = counts.substitutions + counts.deletions + counts.insertions
    return 1 - edits / max(1, len(output.split()), len(reference.split()))


REWARDS: dict[str, Callable[[str, str], float]] = {
    "bleu": lambda output, reference: _BLEU.sentence_score(output, [reference]).score / 100,
    "chrf": lambda output, reference: _CHRF.sentence_score(output, [reference]).score / 100,
    "edit": _edit_similarity,
}


def reward_function(reward: Reward) -> Callable[[str, str], float]:
    """Returns the function that `reward` names, or `reward` itself if it is a function.

    >>> reward_function("edit")("a b c d", "a x c d")
    0.75
    """
    if callable(reward):
        return reward
    if reward not in REWARDS:
        raise ValueError(f"A reward is one of {', '.join(REWARDS)}, or a function; got {reward!r}.")
    return REWARDS[reward]
