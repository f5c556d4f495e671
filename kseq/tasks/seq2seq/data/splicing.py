"""Put a glossary's terms into an output, in place of the words that stand for them."""

import itertools
from dataclasses import replace

import numpy as np

from kseq.data.results import Hypothesis
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import UNSPACED, Glossary, Term, missing_terms
from kseq.tasks.seq2seq.data.steering import Plan, spellings

_LEAST_SHARE = 0.2  # Of a word's attention, for it to stand for a term.
_STOPS = list(".,;:!?")  # At the end of a word that is replaced, these stay.


def with_terms(glossary: Glossary, codec: Codec, text: str, source: list[int], first: Plan) -> Plan:
    """After the `first` plan, splice in each missing term, from left to right.

    The rest of the output is forced, as a model that goes on freely after a word that it did not
    choose tends to add its own, or to lose its way. The search still scores and checks the result.
    """
    tokenizer, terms = codec.target_tokenizer, glossary.terms_in(text)
    placed: set[Term] = set()
    assert tokenizer is not None
    found, settled = yield from first
    while missing := missing_terms(terms, found[0].text or ""):
        best = found[0]
        spans = {
            term: _span_of(term, text, source, best, settled, codec)
            for term in [one for one in missing if one not in placed] or missing
        }
        term = min(spans, key=spans.__getitem__)
        kept, rest = best.tokens[: spans[term][0]], best.tokens[spans[term][1] :]
        ids = codec.encode_phrase(term.target)
        if len(kept + ids) >= codec.max_target_length:  # An output that ran away.
            kept, rest = best.tokens[:settled], best.tokens[settled:]
        if kept and not tokenizer.decode(kept + ids).endswith(f" {tokenizer.decode(ids)}"):
            ids = tokenizer.encode(f" {term.target}")
        if missing_terms([term], tokenizer.decode(ids)):
            raise ValueError(f"the vocabulary cannot spell {term.target!r}.")
        if not kept and missing_terms([term], tokenizer.decode(ids + rest)):
            # A first word of characters has no space before it.
            rest = tokenizer.encode(" ") + rest
        if len(kept + ids) > codec.max_target_length:
            raise ValueError(f"the output has no room for {term.target!r}.")
        spliced = [*kept, *ids, *rest]
        (found,) = yield [[*spliced, codec.special_ids.end][: codec.max_target_length]]
        # At the limit the rest gives way. And a shorter term does not restore what was cut before.
        if best.cut_short or len(spliced) > codec.max_target_length:
            found = [replace(hypothesis, truncated=True, cut_short=True) for hypothesis in found]
        placed, settled = placed | {term}, len(kept + ids)
    return [one for one in found if not missing_terms(terms, one.text or "")], settled


def _span_of(
    term: Term, text: str, source: list[int], best: Hypothesis, settled: int, codec: Codec
) -> tuple[int, int]:
    """The tokens of the whole words that stand for `term`, or an empty span where it belongs."""
    assert codec.target_tokenizer is not None
    spelt = spellings(codec.target_tokenizer)[best.tokens].tolist()
    starts = [n for n, one in enumerate(spelt) if not n or one[:1] == " " or UNSPACED.match(one)]
    starts = [n for n in [*starts, len(spelt)] if n >= settled]
    if best.attention is None or best.attention.shape[1] != len(source):
        step = len(spelt) * term.start / len(text)
        return (min(starts, key=lambda start: abs(start - step)),) * 2

    shares = _shares(term, text, best.attention, codec)
    words = [shares[start:stop].mean() for start, stop in itertools.pairwise(starts)]
    if not words:
        return starts[0], starts[0]
    first = last = int(np.argmax(words))
    if words[first] < _LEAST_SHARE:  # The model left it out.
        return starts[first], starts[first]
    for _ in text[term.start : term.stop].split()[1:]:  # At most as many words as the term has.
        if last + 1 < len(words) and words[last + 1] >= _LEAST_SHARE:
            last += 1
        elif first and words[first - 1] >= _LEAST_SHARE:
            first -= 1
    stop = starts[last + 1]
    while stop - 1 > starts[last] and spelt[stop - 1] in _STOPS:
        stop -= 1
    return starts[first], stop


def _shares(term: Term, text: str, attention: np.ndarray, codec: Codec) -> np.ndarray:
    """Of each step's attention on the source's text, the share that lies on `term`."""
    assert codec.source_tokenizer is not None
    encode = codec.source_tokenizer.encode
    # Without a task's prefix, and without the end token, where attention rests when it has no use.
    weights = attention[:, -1 - len(encode(text)) : -1]
    first, last = len(encode(text[: term.start].rstrip())), len(encode(text[: term.stop]))
    return np.asarray(weights[:, first:last].sum(axis=1) / (weights.sum(axis=1) + 1e-9))
