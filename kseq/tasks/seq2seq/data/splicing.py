"""Puts a glossary's terms into an output, in place of the words that stand for them."""

import itertools
from dataclasses import replace

import numpy as np

from kseq.data.results import Hypothesis
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import UNSPACED, Glossary, Term, missing_terms
from kseq.tasks.seq2seq.data.steering import SearchPlan, token_texts

_MIN_SHARE = 0.2  # A word stands for a term if this much of its attention is on it.
_PUNCTUATION = list(".,;:!?")  # These are kept at the end of a word that is replaced.


def glossary_plan(
    glossary: Glossary, codec: Codec, text: str, source: list[int], first: SearchPlan
) -> SearchPlan:
    """Runs the `first` plan, and then splices in each missing term, from left to right.

    The rest of the output is forced, as a model that goes on freely after a word that it did not
    choose tends to add its own, or to lose its way. The search still scores and checks the result.
    """
    tokenizer, terms = codec.target_tokenizer, glossary.terms_in(text)
    placed: set[Term] = set()
    assert tokenizer is not None
    beam, settled = yield from first
    while missing := missing_terms(terms, beam[0].text or ""):
        best = beam[0]
        spans = {
            term: _term_span(term, text, source, best, settled, codec)
            for term in [term for term in missing if term not in placed] or missing
        }
        term = min(spans, key=spans.__getitem__)
        kept, rest = best.tokens[: spans[term][0]], best.tokens[spans[term][1] :]
        ids = codec.encode_phrase(term.target)
        if len(kept + ids) >= codec.max_target_length:  # The output is a runaway.
            kept, rest = best.tokens[:settled], best.tokens[settled:]
        if kept and not tokenizer.decode(kept + ids).endswith(f" {tokenizer.decode(ids)}"):
            ids = tokenizer.encode(f" {term.target}")
        if missing_terms([term], tokenizer.decode(ids)):
            raise ValueError(f"the vocabulary cannot spell {term.target!r}.")
        if not kept and missing_terms([term], tokenizer.decode(ids + rest)):
            # With a character tokenizer, the former first word has no space before it.
            rest = tokenizer.encode(" ") + rest
        if len(kept + ids) > codec.max_target_length:
            raise ValueError(f"the output has no room for {term.target!r}.")
        spliced = [*kept, *ids, *rest]
        (beam,) = yield [[*spliced, codec.special_ids.end][: codec.max_target_length]]
        # At the limit the rest is cut off, and a shorter term does not restore an earlier cut.
        if best.cut_short or len(spliced) > codec.max_target_length:
            beam = [replace(hypothesis, truncated=True, cut_short=True) for hypothesis in beam]
        placed, settled = placed | {term}, len(kept + ids)
    return [result for result in beam if not missing_terms(terms, result.text or "")], settled


def _term_span(
    term: Term, text: str, source: list[int], best: Hypothesis, settled: int, codec: Codec
) -> tuple[int, int]:
    """Returns the token span of the whole words that translate `term`.

    If no word does, it is an empty span at the place where the term belongs.
    """
    assert codec.target_tokenizer is not None
    spelt = token_texts(codec.target_tokenizer)[best.tokens].tolist()
    starts = [n for n, s in enumerate(spelt) if not n or s[:1] == " " or UNSPACED.match(s)]
    starts = [n for n in [*starts, len(spelt)] if n >= settled]
    if best.attention is None or best.attention.shape[1] != len(source):
        step = len(spelt) * term.start / len(text)
        return (min(starts, key=lambda start: abs(start - step)),) * 2

    shares = _attention_shares(term, text, best.attention, codec)
    words = [shares[start:stop].mean() for start, stop in itertools.pairwise(starts)]
    if not words:
        return starts[0], starts[0]
    first = last = int(np.argmax(words))
    if words[first] < _MIN_SHARE:  # The model left it out.
        return starts[first], starts[first]
    for _ in text[term.start : term.stop].split()[1:]:  # At most as many words as the term has.
        if last + 1 < len(words) and words[last + 1] >= _MIN_SHARE:
            last += 1
        elif first and words[first - 1] >= _MIN_SHARE:
            first -= 1
    stop = starts[last + 1]
    while stop - 1 > starts[last] and spelt[stop - 1] in _PUNCTUATION:
        stop -= 1
    return starts[first], stop


def _attention_shares(term: Term, text: str, attention: np.ndarray, codec: Codec) -> np.ndarray:
    """Returns for each output step the share of its attention on the text that lies on `term`."""
    assert codec.source_tokenizer is not None
    encode = codec.source_tokenizer.encode
    # This skips a task's prefix, and the end token, on which idle attention rests.
    weights = attention[:, -1 - len(encode(text)) : -1]
    first, last = len(encode(text[: term.start].rstrip())), len(encode(text[: term.stop]))
    return np.asarray(weights[:, first:last].sum(axis=1) / (weights.sum(axis=1) + 1e-9))
