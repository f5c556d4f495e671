"""Lets a network translate a sentence's only amount, while its currency and digits stay the same.

With a stand-in, "$2.50" would keep a decimal point that German reads otherwise. But a network may
change a currency or drop a zero, and with two amounts nothing tells which is which.
"""

from functools import cache
from typing import NamedTuple

from kseq.tasks.seq2seq.data.steps.lexicon import Word, word_classes
from kseq.tasks.seq2seq.data.steps.markup import Kind, has_kind
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.strings import Phrases
from kseq.text.unicode import character_sizes
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    gather_clamped,
    indices_of,
    last_index,
    next_true,
    next_values,
    previous_true,
    previous_values,
    run_bounds,
    sum_between,
    where_true,
)

_SEPARATORS = ".,'’"
_NAMES = """
    dollar dollars dolar dolari dólar dólares dollaro dollari us-dollar usd euro euros eur pound
    pounds pfund livre livres lire libra libras sterline gbp yen jpy
"""


class WrittenAmount(NamedTuple):
    """What a network made of an amount.

    Attributes:
        currencies: The size of the currency's sign or name that starts at each byte, or 0.
        numbers: The same for the amount's number.
        is_wrong: Whether that number has other digits than the source's.
    """

    currencies: Tensor
    numbers: Tensor
    is_wrong: Tensor


def release_amount(text: Characters, kinds: Tensor, starts: Tensor, is_known: Tensor) -> Tensor:
    """Returns `kinds` with a lone amount, such as "$5", as a `CURRENCY` and an `AMOUNT`."""
    is_sign = text.are("Sc") & has_kind(kinds, Kind.LITERAL)
    is_sign &= gather(text.are("Nd"), next_true(~is_sign))

    def release() -> Tensor:
        own = Characters(text.text)
        is_amount = gather(is_sign, previous_true(starts))
        signs_and_separators = ops.sum(as_int(is_amount & own.is_first & ~own.are("Nd")))
        # With two separators, as in "1,250.50", a number reads the same in any language.
        is_amount &= (signs_and_separators <= 2) & ~ops.any(is_amount & ~is_known)
        is_amount &= ops.equal(ops.sum(as_int(_currency_sizes(own) > 0)), 1)
        # "$5k" and "$0.5 million" may rightly get other digits.
        is_scale = own.continues_word | Word.SCALE.among(word_classes(own))
        after = next_true(~is_amount & ~own.is_space)
        number = ops.where(gather(is_scale, after), 0, int(Kind.AMOUNT))
        return ops.where(is_amount, ops.where(is_sign, int(Kind.CURRENCY), number), kinds)

    return ops.cond(ops.any(is_sign), release, lambda: kinds)


def find_amount(text: Characters, source: Tensor) -> WrittenAmount:
    """Finds in a translation the amount with whose number `source` starts.

    A currency's name counts only beside that number, as French "livre" is also a book.
    """
    positions, in_number = indices_of(text.text), _in_number(text)
    start, stop = run_bounds(in_number & previous_values(in_number))
    in_number &= ~gather(text.continues_word, start)  # A stand-in's digits are no number.
    is_same = in_number & _has_digits_of(Characters(source), text, stop)
    is_wrong = ~ops.any(is_same)
    is_own = in_number & (is_wrong | (sum_between(is_same, start, stop) > 0))

    classes = word_classes(text)
    is_link = text.is_space | text.are_among("-'’") | Word.SCALE.among(classes)
    is_link |= Word.PARTITIVE.among(classes)  # As in "2 millions d'euros".
    before, after = previous_values(previous_true(~is_link)), next_true(~is_link)
    sizes, word_start = _currency_sizes(text), previous_true(~text.continues_word)
    is_currency = (sizes > 0) & (text.are("Sc") | gather(is_own, gather(word_start, before)))
    # If none follows the number, one may precede it, or the number may be in words.
    is_other = (sizes > 0) & (gather(is_own, gather(after, positions + sizes)) | ~ops.any(is_own))
    is_last_other = ops.equal(positions, ops.max(ops.where(is_other, positions, -1)))
    is_currency |= is_last_other & ~ops.any(is_currency)

    is_beside = gather(is_currency, gather(after, stop)) | gather(text.are("Sc"), before)
    is_number = is_same | (is_wrong & in_number & ops.equal(positions, start) & is_beside)
    numbers = (stop - positions) * as_int(is_number)
    return WrittenAmount(sizes * as_int(is_currency), numbers, is_wrong)


def _in_number(text: Characters) -> Tensor:
    """Returns whether each byte is a digit, or a separator between groups of digits."""
    is_digit = text.are("Nd")
    start, stop = run_bounds(is_digit & previous_values(is_digit))
    sizes = (stop - start) * as_int(is_digit)
    before = gather(previous_values(sizes), indices_of(sizes) - text.offsets)
    after = gather(sizes, next_values(next_true(text.is_first)))
    groups_thousands = text.is_space & (before <= 3) & ops.equal(after, 3)
    return is_digit | (
        (before > 0) & (after > 0) & (text.are_among(_SEPARATORS) | groups_thousands)
    )


def _has_digits_of(source: Characters, text: Characters, stop: Tensor) -> Tensor:
    """Returns whether the digits from each byte to `stop` are those of the source's first number.

    They may start after a space in a number, as "2 500 $" can be two things for $500.
    """
    is_wanted = source.are("Nd") & (indices_of(source.text) < first_true(~_in_number(source)))
    wanted = gather(source.text, where_true(is_wanted))
    is_digit, positions = text.are("Nd"), indices_of(stop)
    remaining = sum_between(is_digit, positions, stop)
    expected = gather_clamped(wanted, last_index(wanted) - remaining)
    differences = sum_between(is_digit & ops.not_equal(text.text, expected), positions, stop)
    is_inside = text.continues_word | previous_values(text.are_among(_SEPARATORS))
    return is_digit & ~is_inside & ops.equal(remaining, last_index(wanted)) & (differences < 1)


def _currency_sizes(text: Characters) -> Tensor:
    """Returns the size of the currency's sign or name that starts at each byte, or 0."""
    sizes, _ = _names().longest_matches(text, text.lower)
    return ops.maximum(sizes, character_sizes(text.text) * as_int(text.are("Sc")))


@cache
def _names() -> Phrases:
    return Phrases(dict.fromkeys(_NAMES.split(), 0))
