"""Finds the spans of a sentence that a network would damage, and makes its source without them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.steps.amounts import release_amount
from kseq.tasks.seq2seq.data.steps.capitals import without_shouting
from kseq.tasks.seq2seq.data.steps.markup import ESCAPES, Kind, has_kind
from kseq.tasks.seq2seq.data.steps.window import is_visible
from kseq.text import ops
from kseq.text.characters import Characters, CodeTable
from kseq.text.ops import Tensor
from kseq.text.rewriting import collapse_spaces
from kseq.text.strings import without_first_space
from kseq.text.unicode import SPACE
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    indices_of,
    interleave,
    last_index,
    look_up,
    next_true,
    next_values,
    previous_true,
    previous_values,
    ranges,
    run_bounds,
    sum_between,
    where_true,
)

MAX_SPANS = 255
MAX_LITERALS = 99
STAND_INS = [f"X{number}" for number in range(1, MAX_LITERALS + 1)]
"""What a network sees in place of literals. Translators copy such codes, as they copy names."""

ANY_CURRENCY, ANY_AMOUNT, FIRST_TERM = range(MAX_LITERALS, MAX_LITERALS + 3)
_SUBSTITUTES = [*STAND_INS, *ESCAPES.values()]
_SUBSTITUTE_SIZES = np.array([*map(len, _SUBSTITUTES)])
_SUBSTITUTE_BYTES = np.frombuffer("".join(x.ljust(3) for x in _SUBSTITUTES).encode(), "uint8")


class Spans(NamedTuple):
    """A sentence's spans in their order, and then one of the kind 0 that lies at its end.

    Attributes:
        kinds: The `Kind` of each span.
        starts: Its first byte in the sentence.
        stops: The byte after its last.
        firsts: How many characters of the source come before it, white space aside.
        lasts: The same count at its end.
        values: What to look for in the translation: the index of a literal's stand-in,
            `ANY_CURRENCY`, `ANY_AMOUNT`, or `FIRST_TERM` plus the index of a term's translation.
            A span that the network does not see has 1 if it clings to what follows it, or else 0.
    """

    kinds: Tensor
    starts: Tensor
    stops: Tensor
    firsts: Tensor
    lasts: Tensor
    values: Tensor

    def packed(self) -> Tensor:
        """Returns all fields as one vector, span by span."""
        return interleave(self)

    @classmethod
    def unpacked(cls, values: Tensor, count: Tensor) -> "Spans":
        """Returns the `count` spans, and the one at the end, that `packed` stored in `values`."""
        firsts = len(cls._fields) * ops.arange(ops.clip(count, 0, MAX_SPANS) + 1, dtype="int32")
        return cls(*(gather(values, firsts + field) for field in range(len(cls._fields))))

    def fit(self) -> Tensor:
        """Returns whether there are few enough spans, and a stand-in for each literal."""
        literals = ops.sum(as_int(has_kind(self.kinds, Kind.LITERAL)))
        return (literals <= MAX_LITERALS) & (last_index(self.kinds) <= MAX_SPANS)


class Masked(NamedTuple):
    """A sentence as the network reads it.

    Attributes:
        source: The text for the network.
        spans: What has been taken out or changed.
        in_capitals: Whether the whole sentence is in capitals.
        has_words: Whether anything is left to translate.
    """

    source: Tensor
    spans: Spans
    in_capitals: Tensor
    has_words: Tensor


@dataclass(frozen=True)
class Masker:
    """The rules by which a sentence becomes a source.

    Attributes:
        alphabet: 1 for each character that the network knows, or None if it knows them all.
        glossary: The terms to find, if any.
        task: The task whose own terms to find too, if any.
    """

    alphabet: CodeTable | None
    glossary: Glossary | None
    task: Tensor = None

    def may_change(self, text: Characters, kinds: Tensor) -> Tensor:
        """Returns False for most sentences with no markup, capitals or unknown characters.

        It takes a tenth of the operators of masking. It does not look for the glossary's terms.
        """
        is_upper = text.are("Lu")
        may_shout = is_upper & ((text.is_first & text.continues_word) | ~ops.any(text.are("Ll")))
        is_suspect = (kinds > 0) | may_shout
        if self.alphabet:
            is_suspect |= (self.alphabet(text.codes) < 1) & is_visible(text)
        return ops.any(is_suspect)

    def __call__(
        self, text: Characters, kinds: Tensor, starts: Tensor, protects: Tensor, translates: Tensor
    ) -> Masked:
        """Masks a sentence.

        Args:
            text: The sentence.
            kinds: The `Kind` of markup at each byte.
            starts: Whether each byte starts a span of markup, or is in none.
            protects: Whether to keep markup and unknown characters from the network.
            translates: Whether capitals may be read as lower case.
        """
        kinds = ops.where(has_kind(kinds, Kind.BREAK), int(Kind.LOOSE), kinds) * as_int(protects)
        starts, values = starts | ops.equal(kinds, 0), ops.zeros_like(kinds)
        if self.glossary:
            is_term, starts_term, targets = find_terms(
                self.glossary, text, kinds, starts, self.task
            )
            kinds, starts = _overlay(kinds, starts, is_term, Kind.TERM, starts_term)
            values = ops.where(is_term, FIRST_TERM + targets, 0)
        is_read = ops.equal(kinds, 0) | has_kind(kinds, Kind.TERM)
        spelling, is_shouted, in_capitals = without_shouting(text, is_read & translates)
        is_known = self.alphabet(Characters(spelling).codes) > 0 if self.alphabet else kinds >= 0
        kinds = release_amount(text, kinds, starts, is_known & translates)
        starts |= ops.equal(kinds, 0) | ops.not_equal(kinds, previous_values(kinds))
        kinds, starts = _with_unknown(text, kinds, starts, ~is_known & protects)

        is_read = ops.equal(kinds, 0) | has_kind(kinds, Kind.TERM)
        is_capitals = is_shouted & ops.equal(kinds, 0) & ~in_capitals
        kinds, starts = _overlay(kinds, starts, is_capitals, Kind.CAPITALS)

        is_literal = has_kind(kinds, Kind.LITERAL)
        number = ops.minimum(count_before(is_literal & starts), MAX_LITERALS - 1)
        values = ops.where(is_literal, number, values)
        source, widths = _source(text, spelling, kinds, starts, number)
        values = ops.where(is_read | is_literal, values, as_int(_clings_to_next(text, widths)))

        firsts = where_true(starts & (kinds > 0))
        stops = gather(run_bounds(~starts)[1], firsts)
        offsets = count_before(widths)
        kinds, values = gather(kinds, firsts), gather(values, firsts)
        values = ops.where(has_kind(kinds, Kind.CURRENCY), ANY_CURRENCY, values)
        values = ops.where(has_kind(kinds, Kind.AMOUNT), ANY_AMOUNT, values)
        spans = Spans(kinds, firsts, stops, gather(offsets, firsts), gather(offsets, stops), values)
        return Masked(source, spans, in_capitals, ops.any(is_read & text.are("L", "N")))


def find_terms(
    glossary: Glossary, text: Characters, kinds: Tensor, starts: Tensor, task: Tensor = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `glossary.find_terms`. A term may hold a whole literal, as "C#" does, but no tag."""
    may_cover = ops.equal(kinds, 0) | has_kind(kinds, Kind.LITERAL)
    return glossary.find_terms(text, may_cover, starts, task)


def _with_unknown(
    text: Characters, kinds: Tensor, starts: Tensor, is_unknown: Tensor
) -> tuple[Tensor, Tensor]:
    """Adds the characters that the network does not know, and widens literals to words."""
    is_plain, is_literal = ops.equal(kinds, 0), has_kind(kinds, Kind.LITERAL)
    is_unknown = is_unknown & is_plain & is_visible(text)
    is_letter = text.are("L", "M", "Nd") & is_plain

    # A symbol within a word is part of it, and one between spaces is a word of its own.
    is_symbol = is_unknown & ~is_letter
    first, stop = run_bounds(is_symbol & previous_values(is_symbol))

    def on_both_sides(mask: Tensor) -> Tensor:
        return gather(previous_values(mask), first) & gather(mask, stop)

    is_wordlike = on_both_sides(is_letter | is_literal) | on_both_sides(text.is_space)
    is_literal |= is_unknown & (is_letter | is_wordlike)

    is_solid = is_literal | (is_letter & ~text.are("Lx"))
    word_bounds = run_bounds(is_solid & previous_values(is_solid))
    is_literal = is_solid & (sum_between(is_literal, *word_bounds) > 0)
    kinds, starts = _overlay(kinds, starts, is_symbol, Kind.LOOSE)
    return _overlay(kinds, starts, is_literal, Kind.LITERAL)


def _overlay(
    kinds: Tensor, starts: Tensor, mask: Tensor, kind: Kind, mask_starts: Tensor = None
) -> tuple[Tensor, Tensor]:
    """Returns `kinds` and `starts` with spans of `kind` under `mask`, by default one a run."""
    mask_starts = ~previous_values(mask) if mask_starts is None else mask_starts
    starts = (mask & mask_starts) | (~mask & (starts | previous_values(mask)))
    return ops.where(mask, int(kind), kinds), starts


def _source(
    text: Characters, spelling: Tensor, kinds: Tensor, starts: Tensor, numbers: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the network's source, and how many of its visible characters each byte gives."""
    is_literal = has_kind(kinds, Kind.LITERAL)
    is_hidden = has_kind(kinds, Kind.LOOSE, Kind.OPEN, Kind.CLOSE)
    is_escape = has_kind(kinds, *ESCAPES)
    is_kept = ~(is_literal | is_hidden | is_escape)

    # What is hidden still parts two words, unless it is one tag inside a word.
    first, stop = run_bounds(is_hidden & previous_values(is_hidden))
    is_letter = text.is_wordy & is_kept
    is_inside = gather(previous_values(is_letter), first) & gather(is_letter, stop)
    is_inside &= ops.equal(sum_between(starts, first, stop), 1) & ~has_kind(kinds, Kind.LOOSE)
    is_word = is_letter | is_literal
    is_gap = (
        is_hidden & gather(previous_values(is_word), first) & gather(is_word, stop) & ~is_inside
    )
    is_space = is_gap | (text.is_space & is_kept)

    numbers = ops.where(is_escape, MAX_LITERALS + kinds - int(min(ESCAPES)), numbers)
    is_substitute = is_literal | is_escape
    stand_in_sizes = as_int(is_substitute & starts) * look_up(_SUBSTITUTE_SIZES, numbers)
    pool = ops.concatenate([ops.where(is_space, SPACE, spelling), as_int(_SUBSTITUTE_BYTES)])
    origins = ops.where(is_substitute, last_index(kinds) + 1 + 3 * numbers, indices_of(kinds))
    source = gather(pool, ranges(origins, stand_in_sizes + as_int(is_kept | is_gap)))
    source = without_first_space(collapse_spaces(source))
    return source, stand_in_sizes + as_int(is_kept & text.is_first & ~is_space)


def _clings_to_next(text: Characters, widths: Tensor) -> Tensor:
    """Returns whether white space parts each hidden byte from the source before it, but not after.

    All the spans between two characters get one answer, so that a pair of tags stays together.
    """
    in_source = gather(widths, indices_of(widths) - text.offsets) > 0
    is_apart = gather(next_values(text.is_space), previous_true(in_source))
    return is_apart & ~gather(previous_values(text.is_space), next_true(in_source))
