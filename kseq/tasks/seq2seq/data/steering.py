"""Steer one sentence's output by searching again, each time from a prefix.

That needs nothing of a model but its prefixes, so it works with any search, and with a file.
"""

import functools
from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from kseq.data.results import Hypothesis
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.codec import Codec

Plan: TypeAlias = Generator[list[list[int]], list[list[Hypothesis]], tuple[list[Hypothesis], int]]
"""Yields prefixes, and is sent the hypotheses of each. It returns the final hypotheses, and how
many first tokens of the best one are settled."""

MOST_ENDINGS = 32  # Tokens that are tried, for each way to split a word that is half typed.


def starting_with(prefix: list[int]) -> Plan:
    (found,) = yield [prefix]
    return found, len(prefix)


def completing(codec: Codec, typed: str) -> Plan:
    """Outputs whose text starts with `typed`, which may stop in the middle of a word.

    That word's tokens would be none that the model writes, so they are not simply forced.
    """
    tokenizer, typed = codec.target_tokenizer, typed.lstrip()
    assert tokenizer is not None
    ids, whole = codec.encode_phrase(typed), codec.encode_phrase(typed.rpartition(" ")[0])
    typed = tokenizer.decode(ids) + " " * typed.endswith(" ")  # As the vocabulary spells it.
    (found,) = yield [whole]
    if not _text(found[0]).startswith(typed):
        prefixes = [ids]
        for cut in range(len(whole), min(len(ids) + 1, codec.max_target_length)):
            rest = typed[len(tokenizer.decode(ids[:cut])) :]
            if rest and typed.startswith(tokenizer.decode(ids[:cut])):
                fits = np.strings.startswith(spellings(tokenizer), rest if cut else f" {rest}")
                # A vocabulary lists its commoner tokens first.
                prefixes += [[*ids[:cut], int(n)] for n in np.flatnonzero(fits)[:MOST_ENDINGS]]
        distinct = {one.text: one for ones in (yield prefixes) for one in ones}.values()
        ranked = sorted(distinct, key=lambda one: -one.raw_score / len(one.token_scores))
        found = sorted(ranked, key=lambda one: not _text(one).startswith(typed))[: len(found)]
    best, *others = found
    kept = [best, *(one for one in others if _text(one).startswith(typed))]
    return kept, tokens_spelling(tokenizer, best.tokens, len(typed.rstrip()))


def tokens_spelling(tokenizer: Tokenizer, tokens: list[int], characters: int) -> int:
    """The fewest first `tokens` that spell so many characters."""
    counts = range(len(tokens))
    return next((n for n in counts if len(tokenizer.decode(tokens[:n])) >= characters), len(tokens))


@functools.lru_cache(maxsize=2)
def spellings(tokenizer: Tokenizer) -> np.ndarray:
    """What each token adds to a text."""
    before = tokenizer.encode("a")
    texts = (tokenizer.decode([*before, token]) for token in range(tokenizer.vocabulary_size))
    return np.array([text[1:] for text in texts])


def _text(hypothesis: Hypothesis) -> str:
    return hypothesis.text or ""
