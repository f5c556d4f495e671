"""Plans that steer one sentence's output by searching repeatedly, each time from a prefix.

They need only a model that takes prefixes, so they work with any search, and with an exported file.
"""

import functools
from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from kseq.data.results import Hypothesis
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.passes import Pass, Passes

Ranked: TypeAlias = list[Hypothesis]  # The results of one search, best first.
SearchPlan: TypeAlias = Generator[list[list[int]], list[Ranked], tuple[Ranked, int]]
"""A coroutine that yields lists of prefixes to search from, and is sent the hypotheses of each. It
returns the final hypotheses, and how many leading tokens of the best one must not change."""

_MAX_ENDINGS = 32  # The tokens that are tried for each way to split a half-typed word.


def prefix_plan(prefix: list[int]) -> SearchPlan:
    """Searches once, for outputs that start with the ids `prefix`."""
    (hypotheses,) = yield [prefix]
    return hypotheses, len(prefix)


def glossary_plan(passes: Passes, sentence: Pass, first: SearchPlan, forces: bool) -> SearchPlan:
    """Runs the `first` plan and then, if a term is missing and it `forces`, a forced search."""
    beam, settled = yield from first
    sentence.table["settled"] = np.int32(settled)
    if forces and (prefix := passes.revise(sentence, beam[0])):
        (beam,) = yield [prefix]
    return beam, settled


def completion_plan(codec: Codec, typed: str) -> SearchPlan:
    """Searches for outputs whose text starts with `typed`, which may stop inside a word.

    The tokens of a half-typed word are not those that the model would write, so they are not simply
    forced.
    """
    tokenizer, typed = codec.target_tokenizer, typed.lstrip()
    assert tokenizer is not None
    ids, whole_words = codec.encode_phrase(typed), codec.encode_phrase(typed.rpartition(" ")[0])
    typed = tokenizer.decode(ids) + " " * typed.endswith(" ")  # As the vocabulary spells it.
    (beam,) = yield [whole_words]
    if not _text(beam[0]).startswith(typed):
        prefixes = [ids]
        for cut in range(len(whole_words), min(len(ids) + 1, codec.max_target_length)):
            rest = typed[len(tokenizer.decode(ids[:cut])) :]
            if rest and typed.startswith(tokenizer.decode(ids[:cut])):
                fits = np.strings.startswith(token_texts(tokenizer), rest if cut else f" {rest}")
                # A vocabulary lists its commoner tokens first.
                prefixes += [[*ids[:cut], int(n)] for n in np.flatnonzero(fits)[:_MAX_ENDINGS]]
        searches = yield prefixes
        distinct = {result.text: result for results in searches for result in results}.values()
        ranked = sorted(distinct, key=lambda result: -result.raw_score / len(result.token_scores))
        beam = sorted(ranked, key=lambda result: not _text(result).startswith(typed))[: len(beam)]
    best, *others = beam
    kept = [best, *(result for result in others if _text(result).startswith(typed))]
    return kept, _count_tokens(tokenizer, best.tokens, len(typed.rstrip()))


def _count_tokens(tokenizer: Tokenizer, tokens: list[int], characters: int) -> int:
    """Returns how many leading `tokens` are needed to spell this many characters."""
    counts = range(len(tokens))
    return next((n for n in counts if len(tokenizer.decode(tokens[:n])) >= characters), len(tokens))


@functools.lru_cache(maxsize=2)
def token_texts(tokenizer: Tokenizer) -> np.ndarray:
    """Returns the text that each token of the vocabulary adds when it follows another."""
    before = tokenizer.encode("a")
    texts = (tokenizer.decode([*before, token]) for token in range(tokenizer.vocabulary_size))
    return np.array([text[1:] for text in texts])


def _text(hypothesis: Hypothesis) -> str:
    return hypothesis.text or ""
