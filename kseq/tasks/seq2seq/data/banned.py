"""Finds banned phrases by their spelling, since a search can only rule out their usual tokens."""

from collections.abc import Sequence
from dataclasses import replace

from kseq.data.results import Hypothesis
from kseq.tasks.seq2seq.data.glossary import Term, missing_terms


def first_banned_phrase(text: str, banned: Sequence[str]) -> str | None:
    """Returns the first of `banned` that stands in `text` as whole words, if any."""
    candidates = (phrase for phrase in banned if phrase in text)
    matches = (phrase for phrase in candidates if not missing_terms([Term(0, 0, phrase)], text))
    return next(matches, None)


def without_banned(
    hypotheses: list[Hypothesis], banned: Sequence[str], line: int
) -> list[Hypothesis]:
    """Returns the hypotheses with no banned phrase or, if none is left, the best without text."""
    phrases = [first_banned_phrase(hypothesis.text or "", banned) for hypothesis in hypotheses]
    if allowed := [hypotheses[rank] for rank, phrase in enumerate(phrases) if not phrase]:
        return allowed
    error = (
        f"The output of line {line} is withheld, as it spells the banned {phrases[0]!r} in other "
        "tokens. Ask for more results, or ban the start of that word too."
    )
    return [replace(hypotheses[0], text="", sentences=(), error=error)]
