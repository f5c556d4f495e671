"""Lets a network translate a sentence's only amount, while its currency stays the same.

With a stand-in, "$2.5 million" would keep a decimal point that German reads otherwise. But a
network may change a currency, and with two amounts nothing tells which sign belongs to which.
"""

from functools import cache

from kseq.tasks.seq2seq.data.steps.markup import Kind, has_kind
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.strings import Phrases
from kseq.text.unicode import character_sizes
from kseq.text.vectors import as_int, gather, next_true, previous_true

_NAMES = """
    dollar dollars dolar dolari dólar dólares dollaro dollari us-dollar usd euro euros eur pound
    pounds pfund livre livres lire libra libras sterline gbp yen jpy
"""


def find_currencies(text: Characters) -> Tensor:
    """Returns the size of the currency's sign or name that starts at each byte, or 0."""
    sizes, _ = _names().longest_matches(text, text.lower)
    return ops.maximum(sizes, character_sizes(text.text) * as_int(text.are("Sc")))


def release_amount(text: Characters, kinds: Tensor, starts: Tensor, is_known: Tensor) -> Tensor:
    """Returns `kinds` with a lone amount, such as "$5", as a `CURRENCY` and plain text."""
    is_sign = text.are("Sc") & has_kind(kinds, Kind.LITERAL) & is_known
    is_sign &= gather(text.are("Nd"), next_true(~is_sign))

    def release() -> Tensor:
        is_alone = ops.equal(ops.sum(as_int(find_currencies(Characters(text.text)) > 0)), 1)
        is_amount = gather(is_sign, previous_true(starts)) & is_alone
        return ops.where(is_amount, int(Kind.CURRENCY) * as_int(is_sign), kinds)

    return ops.cond(ops.any(is_sign), release, lambda: kinds)


@cache
def _names() -> Phrases:
    return Phrases(dict.fromkeys(_NAMES.split(), 0))
