"""How good one output is, from 0 to 1: what sequence-level training and MBR maximise."""

from collections.abc import Callable
from typing import TypeAlias

import jiwer
import sacrebleu

Reward: TypeAlias = str | Callable[[str, str], float]
"""A name of `REWARDS`, or a function of an output and its reference."""

# Smoothed as by Lin and Och (2004), or one missing 4-gram would make it zero.
_BLEU = sacrebleu.BLEU(smooth_method="add-k", effective_order=True)
_CHRF = sacrebleu.CHRF()


def _edit(output: str, reference: str) -> float:
    """One less the word edits, over the longer's length."""
    counts = jiwer.process_words(reference, output)
    edits = counts.substitutions + counts.deletions + counts.insertions
    return 1 - edits / max(1, len(output.split()), len(reference.split()))


REWARDS: dict[str, Callable[[str, str], float]] = {
    "bleu": lambda output, reference: _BLEU.sentence_score(output, [reference]).score / 100,
    "chrf": lambda output, reference: _CHRF.sentence_score(output, [reference]).score / 100,
    "edit": _edit,
}


def reward_function(reward: Reward) -> Callable[[str, str], float]:
    """The function that `reward` names or is.

    >>> reward_function("edit")("a b c d", "a x c d")
    0.75
    """
    if callable(reward):
        return reward
    if reward not in REWARDS:
        raise ValueError(f"A reward is one of {', '.join(REWARDS)}, or a function; got {reward!r}.")
    return REWARDS[reward]
