"""Finds banned phrases by their spelling, since a search can only rule out their usual tokens."""

from collections.abc import Sequence
from functools import lru_cache

from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.protocol import as_text
from kseq.text.strings import Phrases
from kseq.text.vectors import first_true, gather


def find_banned(banned: Sequence[str], text: Characters) -> Tensor:
    """Returns the index of the first of `banned` in `text` as whole words, or -1."""
    if not banned:
        return ops.array(-1, "int32")
    _, phrases = _phrases(tuple(banned)).longest_matches(text)
    return gather(phrases, first_true(phrases >= 0))


def first_banned_phrase(text: str, banned: Sequence[str]) -> str | None:
    """Returns the first of `banned` in `text` as whole words, if any."""
    index = find_banned(banned, Characters(as_text(text)))
    return banned[index] if index >= 0 else None


@lru_cache(maxsize=8)
def _phrases(banned: Sequence[str]) -> Phrases:
    return Phrases({phrase: index for index, phrase in enumerate(banned)})
