"""Puts literals, an amount and a glossary's translations into a draft, each exactly once."""

from dataclasses import dataclass
from functools import cache

from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.steps.alignment import (
    MIN_SHARE,
    Alignment,
    Draft,
    Insertions,
    best_range,
)
from kseq.tasks.seq2seq.data.steps.amounts import find_amount
from kseq.tasks.seq2seq.data.steps.markup import ESCAPES, Kind, has_kind
from kseq.tasks.seq2seq.data.steps.spans import (
    ANY_AMOUNT,
    ANY_CURRENCY,
    FIRST_TERM,
    MAX_LITERALS,
    STAND_INS,
    Spans,
)
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.trie import Trie
from kseq.text.unicode import SPACE
from kseq.text.vectors import (
    argmax,
    argsort,
    as_int,
    count_before,
    first_true,
    fold,
    gather,
    greedy_starts,
    indices_of,
    last_index,
    mask_of,
    next_true,
    next_values,
    previous_values,
    sum_between,
    where_true,
)


@dataclass(frozen=True)
class LiteralRestorer:
    """The edit that replaces stand-ins by their literals, and adds what the network left out.

    Attributes:
        glossary: The glossary whose terms the spans refer to, if any.
        replaces_words: Whether the alignment is good enough to say which word a span replaces.
            Otherwise a missing span is only inserted.
        settled: How many tokens at the start must not change, as the user has typed them.
    """

    glossary: Glossary | None
    replaces_words: bool
    settled: Tensor = 0

    def __call__(
        self, draft: Draft, sentence: Tensor, alignment: Alignment, terms_only: bool = False
    ) -> tuple[Draft, Tensor]:
        """Returns the edited draft, and whether any span was missing from `draft`."""
        spans = alignment.spans
        is_term = has_kind(spans.kinds, Kind.TERM)
        is_other = has_kind(spans.kinds, Kind.LITERAL, Kind.CURRENCY, Kind.AMOUNT)
        is_wanted = is_term if terms_only else is_term | is_other
        starts, stops, values, is_wrong = self._occurrences(draft, sentence, spans)

        # The nth span with a value takes the nth occurrence of that value.
        wanted = ops.where(is_wanted, spans.values, -2)
        pairs = ops.equal(wanted[:, None], values)
        pairs &= ops.equal(_earlier_equals(wanted)[:, None], _earlier_equals(values))
        is_found, is_used = ops.any(pairs, axis=1), ops.any(pairs, axis=0)
        is_right = ops.any(pairs & ~is_wrong, axis=1)
        is_wanted &= ~(is_right & has_kind(spans.kinds, Kind.AMOUNT))  # It keeps its separators.
        is_stand_in = (values >= 0) & (values < MAX_LITERALS)
        is_stand_in &= ops.any(has_kind(spans.kinds, Kind.LITERAL))
        is_stand_in |= ops.equal(values, ANY_CURRENCY)
        found = [ops.sum(as_int(pairs) * bounds, axis=1) for bounds in (starts, stops)]
        word_starts, word_stops = draft.words
        overlaps = (word_starts[:, None] < stops) & (word_stops[:, None] > starts)
        is_free = ~ops.any(overlaps & (is_used | is_stand_in), axis=1)
        is_missing = is_wanted & ~is_found
        firsts, lasts = self._places(draft, sentence, alignment, is_missing, is_free, *found)

        pool, origins, sizes = sentence, spans.starts, spans.stops - spans.starts
        if self.glossary:
            ids = ops.where(is_term, spans.values - FIRST_TERM, 0)
            translations, sources = self.glossary.translations.join(ids)
            lengths = ops.sum(as_int(ops.equal(indices_of(ids)[:, None], sources)), axis=1)
            offset = last_index(pool) + 1
            pool = ops.concatenate([pool, translations, draft.text])
            # A translation that is there already stays as it is, with any capital.
            own = offset + last_index(translations) + 1 + firsts
            origins = ops.where(
                is_term, ops.where(is_right, own, offset + count_before(lengths)), origins
            )
            sizes = ops.where(is_term, lengths, sizes)

        # A stand-in that the network has repeated or invented is deleted.
        is_extra = is_stand_in & ~is_used & (not terms_only)
        applies = ops.concatenate([is_wanted, is_extra])
        firsts = ops.where(applies, ops.concatenate([firsts, starts]), last_index(draft.text))
        lasts = ops.where(applies, ops.concatenate([lasts, stops]), last_index(draft.text))
        order = argsort(firsts + lasts)
        firsts, lasts = gather(firsts, order), gather(lasts, order)
        span = ops.minimum(order, last_index(wanted))
        is_inserted = gather(is_wanted, span) & ops.equal(firsts, lasts)
        before_mark = gather(draft.characters.are_among(".,;:!?)"), lasts)
        sizes = gather(sizes * as_int(is_wanted), span)
        new = Insertions(
            pool, gather(origins, span), sizes, span, is_inserted, is_inserted & ~before_mark
        )
        return draft.edited(firsts, lasts, new), ops.any(is_wanted & ~is_right)

    def _occurrences(self, draft: Draft, sentence: Tensor, spans: Spans) -> tuple[Tensor, ...]:
        """Finds the stand-ins, the amount, translations and copied terms, and then the end.

        Returns:
            The start, the stop and the value of each, and whether it is wrong: a term that is only
                copied, or an amount with other digits.
        """
        text, is_currency = draft.characters, has_kind(spans.kinds, Kind.CURRENCY)
        sizes, values = _stand_ins().longest_matches(text.text, ~text.continues_word)

        def with_amount() -> tuple[Tensor, ...]:
            source = sentence[gather(spans.stops, first_true(is_currency)) :]
            currencies, numbers, is_wrong = find_amount(Characters(draft.text), source)
            found = ops.where(numbers > 0, ANY_AMOUNT, values)
            found = ops.where(currencies > 0, ANY_CURRENCY, found)
            return ops.maximum(sizes, currencies + numbers), found, is_wrong & (numbers > 0)

        sizes, values, is_wrong = ops.cond(
            ops.any(is_currency), with_amount, lambda: (sizes, values, sizes < 0)
        )
        if self.glossary:
            lengths, targets = self.glossary.find_translations(text)
            copy_lengths, copied = self.glossary.find_copies(text)
            is_copy = copy_lengths > lengths
            lengths = ops.maximum(lengths, copy_lengths)
            is_term = lengths > sizes
            values = ops.where(is_term, FIRST_TERM + ops.where(is_copy, copied, targets), values)
            sizes = ops.maximum(sizes, lengths)
            is_wrong = (is_term & is_copy) | (~is_term & is_wrong)
        starts = where_true(mask_of(greedy_starts(sizes), sizes) & (sizes > 0))
        return (
            starts,
            starts + gather(sizes, starts),
            gather(values, starts),
            gather(is_wrong, starts),
        )

    def _places(
        self,
        draft: Draft,
        sentence: Tensor,
        alignment: Alignment,
        is_missing: Tensor,
        is_free: Tensor,
        *bounds: Tensor,
    ) -> list[Tensor]:
        """Returns `bounds` with the words that each missing span replaces, or an empty range."""
        spans, (starts, stops) = alignment.spans, draft.words
        words = indices_of(starts)
        first_open = first_true(gather(draft.origins, starts) >= self.settled)
        is_free = is_free & (words >= first_open)
        text = draft.characters
        is_word = gather(text.is_wordy | text.are_among("-'’"), starts) & self.replaces_words
        # What a term replaces has at most as many spaces as the term.
        num_spaces = sum_between(ops.equal(sentence, SPACE), spans.starts, spans.stops)
        num_spaces *= as_int(has_kind(spans.kinds, Kind.TERM))
        spaces = sum_between(text.is_space, starts[:, None], previous_values(stops))

        def place(span: Tensor, is_free: Tensor, firsts: Tensor, lasts: Tensor) -> list[Tensor]:
            first, last = gather(spans.firsts, span), gather(spans.lasts, span)
            shares = alignment.shares(draft, first, last)
            fits = spaces <= gather(num_spaces, span)
            start, stop, gain = best_range(shares - MIN_SHARE, is_free & is_word, fits)
            replaces = (gain >= 0) & ~has_kind(gather(spans.kinds, span), Kind.CURRENCY)
            # Otherwise it goes before the word that attends most to it, but not into another span.
            before = argmax(ops.where(is_free | ops.equal(words, last_index(words)), shares, -1))
            before = ops.where(last >= spans.firsts[-1], last_index(words), before)
            start = ops.where(replaces, start, ops.where(first > 0, before, first_open))
            stop, is_this = ops.where(replaces, stop, start), ops.equal(indices_of(firsts), span)
            end = ops.where(
                replaces, gather(stops, ops.maximum(stop - 1, 0)), gather(starts, start)
            )
            is_free &= (words < start) | (words >= stop)
            return [
                is_free,
                ops.where(is_this, gather(starts, start), firsts),
                ops.where(is_this, end, lasts),
            ]

        return fold(where_true(is_missing), place, is_free, *bounds)[1:]


def reorders_fields(draft: Draft, sentence: Tensor, spans: Spans) -> Tensor:
    """Returns whether fields with no number or name, such as `%s` or `{}`, have changed places.

    A program would then give each of them another's value.
    """
    text, following = Characters(sentence), Characters(next_values(sentence))
    # Digits are a width in "%02d", but a number in "%1$s" and "%1".
    is_digit = text.are("Nd")
    has_type = gather(text.are("Ll") | text.are_among(".X@"), next_values(next_true(~is_digit)))
    is_named = following.are_among("%") | following.are("Lu", "Ps")
    is_field = text.are_among("%") & ~is_named & (has_type | ~next_values(is_digit))
    is_field |= text.are_among("{") & following.are_among("}")
    is_field = gather(is_field, spans.starts) & has_kind(spans.kinds, Kind.LITERAL)
    # The spans' last bytes in the draft, which must be in the order of the spans.
    own = indices_of(is_field)
    places = ops.max(
        as_int(ops.equal(draft.origins, -1 - own[:, None])) * indices_of(draft.text), axis=1
    )
    return ops.any(is_field & is_field[:, None] & (own[:, None] < own) & (places[:, None] > places))


def restore_escapes(draft: Draft, sentence: Tensor, spans: Spans) -> Draft:
    """Escapes each apostrophe, quotation mark and ampersand as the sentence did, if it had any."""
    span = ops.zeros_like(draft.text) - 1
    for kind, character in ESCAPES.items():
        is_kind = has_kind(spans.kinds, kind)
        is_escaped = ops.equal(draft.text, ord(character)) & (draft.origins >= 0) & ops.any(is_kind)
        span = ops.where(is_escaped, first_true(is_kind), span)
    places = where_true(span >= 0)
    is_real, span = gather(span >= 0, places), ops.maximum(gather(span, places), 0)
    sizes, no_space = gather(spans.stops - spans.starts, span) * as_int(is_real), places < 0
    new = Insertions(sentence, gather(spans.starts, span), sizes, span, no_space, no_space)
    return draft.edited(places, places + as_int(is_real), new)


def _earlier_equals(values: Tensor) -> Tensor:
    """Returns for each value how many equal ones come before it."""
    indices = indices_of(values)
    return ops.sum(
        as_int(ops.equal(values[:, None], values) & (indices < indices[:, None])), axis=1
    )


@cache
def _stand_ins() -> Trie:
    return Trie.from_entries({name.encode(): index for index, name in enumerate(STAND_INS)})
