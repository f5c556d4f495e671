"""The ends of sentences.

A model that was trained on single sentences drops all but one of a paragraph's. So a missed
boundary can cost a whole sentence, and a false one only some fluency.
"""

from functools import cached_property

from kseq.tasks.seq2seq.data.steps.lexicon import Word, word_classes
from kseq.tasks.seq2seq.data.steps.markup import Kind, has_kind
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    indices_of,
    last_index,
    next_true,
    next_values,
    previous_true,
    previous_values,
    sum_between,
)

_MARKS, _WIDE_MARKS = ".!?…।؟", "。！？"
_CLOSERS = "\"'”“’»«)]」』）"
_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_WRAPPED_LINE = 50  # A line of so many bytes may well have been broken only for its length.


def sentence_ends(text: Characters, kinds: Tensor, column: Tensor = 0) -> Tensor:
    """Returns for each byte whether a sentence ends just before it.

    Args:
        text: The text.
        kinds: The `Kind` of markup at each byte.
        column: How many bytes of the first line come before `text`.
    """
    # Most texts are one sentence, and have no sign of an end before their last byte.
    is_sign = text.are_among(_MARKS + _WIDE_MARKS + _LINE_BREAKS + "\t") | (kinds > 0)
    may_end = ops.any(is_sign & (indices_of(kinds) < last_index(kinds) - 1))
    return ops.cond(
        may_end,
        lambda: _Boundaries(Characters(text.text), kinds, column).ends(),
        lambda: has_kind(kinds, Kind.BREAK),
    )


class _Boundaries:
    """The context of each position at which a sentence could end."""

    def __init__(self, text: Characters, kinds: Tensor, column: Tensor) -> None:
        self.text, self.kinds, self.column = text, kinds, column
        self.positions, self.is_plain = indices_of(kinds), ops.equal(kinds, 0)
        self.is_word = (text.is_wordy & self.is_plain) | has_kind(kinds, Kind.LITERAL)
        self.is_space = text.is_space & self.is_plain
        self.is_newline = text.are_among(_LINE_BREAKS) & self.is_plain
        self.is_mark = text.are_among(_MARKS + _WIDE_MARKS) & self.is_plain
        self.classes = word_classes(text)

        # An emoji belongs to the sentence before it. So does a mark that stands apart, as in
        # ". . .", or French's closing quotation mark.
        self.is_loose = has_kind(kinds, Kind.LOOSE)
        self.is_quote = (text.are_among(_CLOSERS) & self.is_plain) | has_kind(kinds, Kind.QUOTE)
        is_sign = self.is_mark | text.are_among("»),")
        is_apart = is_sign & ~gather(self.is_word, next_true(~is_sign))
        trails = self.is_space & gather(self.is_loose | is_apart, next_true(~self.is_space))
        self.is_closer = self.is_quote | self.is_loose | trails | has_kind(kinds, Kind.CLOSE)
        self.mark = previous_values(previous_true(~self.is_closer))
        self.next_word = next_true(self.is_word)
        self.next_is_lower = gather(text.are("Ll") & self.is_plain, self.next_word)
        self.next_classes = gather(self.classes, self.next_word)
        self.before_opener = Word.OPENER.among(self.next_classes) & ~self.next_is_lower

    def ends(self) -> Tensor:
        """Returns whether a sentence ends before each byte."""
        opens_gap = self.is_space & ~previous_values(self.is_space)
        is_wide = gather(self.text.are_among(_WIDE_MARKS), self.mark) & ~self.is_mark
        after_mark = gather(self.is_mark, self.mark) & ~self.is_closer
        # People in a hurry leave out the space, as in "Thanks!See you".
        is_capitalised = self.text.are("Lu") & self.is_plain & ~self.text.continues_word
        is_capitalised &= gather(self.text.are("Ll"), next_values(next_true(self.text.is_first)))
        after_strong_mark = gather(self.text.are_among("!?"), self.mark)
        lacks_gap = is_capitalised & (self.before_opener | after_strong_mark)
        by_mark = after_mark & (is_wide | ((opens_gap | lacks_gap) & self._mark_ends_sentence()))
        # People who end a sentence with an emoji often leave out the full stop.
        by_mark |= (
            (opens_gap | lacks_gap)
            & previous_values(self.is_loose & ~self.text.are_among(";>}"))
            & self.before_opener
            & ~self.is_closer
        )
        by_line = opens_gap & self._line_ends_sentence(after_mark)
        has_words = (count_before(self.is_word) > 0) & gather(self.is_word, self.next_word)
        return (by_mark & has_words) | by_line | has_kind(self.kinds, Kind.BREAK)

    def _mark_ends_sentence(self) -> Tensor:
        """Returns whether the punctuation before each position ends a sentence."""
        is_dot = self.text.are_among(".")
        is_ellipsis = gather(
            (is_dot & previous_values(is_dot)) | self.text.are_among("…"), self.mark
        )
        is_quoted = previous_values(self.is_quote)  # "Why?" she asked.
        has_capitals = count_before(self.text.are("Lu")) > 0
        runs_on = (is_ellipsis | is_quoted) & has_capitals & self.next_is_lower
        return ~runs_on & (~gather(is_dot, self.mark) | is_ellipsis | self._is_full_stop())

    def _is_full_stop(self) -> Tensor:
        """Returns whether the dot before each position ends a sentence, and not just a word."""
        text, last = self.text, ops.maximum(self.mark - 1, 0)
        start = gather(previous_true(~text.continues_word), last)
        size, before = sum_between(text.is_first, start, self.mark), ops.maximum(start - 1, 0)
        previous_word = gather(previous_values(previous_true(self.is_word)), start)
        word, previous = (gather(self.classes, at) for at in (last, previous_word))
        following = self.next_classes
        is_plain, is_digit = gather(self.is_plain, last), text.are("Nd")
        is_joined = gather(text.are_among(".,:"), before) & (start > 0)

        # "1." starts an item of a list, and German writes "the 3rd" as "der 3.".
        is_number = gather(is_digit, start) & (size <= 2) & ~is_joined
        starts_line = ops.equal(sum_between(self.is_word, gather(self.line_start, start), start), 0)
        is_ordinal = Word.ARTICLE.among(previous) | Word.MONTH.among(following)
        numbers_something = is_number & (starts_line | (is_ordinal & ~Word.OPENER.among(following)))

        is_initial = gather(text.are("Ll", "Lu"), start) & (size <= 1 + as_int(is_joined))
        is_initial &= ~gather(text.are_among("'’/-&"), before) & ~Word.OPENER.among(word)
        is_abbreviation = is_initial | Word.ABBREVIATION.among(word)
        is_abbreviation |= Word.BEFORE_NUMBER.among(word) & gather(is_digit, self.next_word)
        is_abbreviation |= Word.AFTER_NAME.among(word) & ~(
            gather(text.are("Lu"), self.next_word) | Word.OPENER.among(following)
        )
        opens_sentence = self.before_opener & ~Word.NEVER_LAST.among(word)
        is_abbreviation = (is_abbreviation | Word.NEVER_LAST.among(word)) & ~opens_sentence
        return ~(is_plain & (numbers_something | is_abbreviation))

    @cached_property
    def line_start(self) -> Tensor:
        """The index at which each byte's line starts, or 0."""
        return previous_true(previous_values(self.is_newline))

    def _line_ends_sentence(self, after_mark: Tensor) -> Tensor:
        """Returns whether the space at each position is a tab, or a line break that is no wrap."""
        text, gap_stop = self.text, next_true(~self.is_space)
        is_break = self.is_newline & text.is_first
        is_break &= ~(text.are_among("\n") & previous_values(text.are_among("\r")))
        breaks = sum_between(is_break, self.positions, gap_stop)
        paragraph_end = next_true(breaks > 1)
        next_mark = gather(next_true(self.is_mark), gap_stop)
        is_finished = next_mark < paragraph_end

        start = self.line_start
        is_long = self.positions - start + ops.where(start > 0, 0, self.column) >= _WRAPPED_LINE
        has_space = sum_between(self.is_space, start, self.positions) > 0
        after_word = previous_values(self.is_word)
        is_dangling = after_word & Word.FUNCTION.among(previous_values(self.classes))
        goes_on = self.next_is_lower & ((has_space & after_word) | is_dangling)
        # Before a capital, a long line may be an item of a list, so a wrap needs one more sign.
        next_break = gather(next_true(is_break), gap_stop)
        among_wraps = gather(self.next_is_lower, next_break) & (next_break < paragraph_end)
        among_wraps |= (start > 0) | (self.column > 0) | previous_values(text.are_among(","))
        before_name = ~(self.before_opener | Word.COMMON.among(self.next_classes))
        goes_on |= is_long & (among_wraps | (before_name & (next_mark < next_break)))
        goes_on |= is_dangling & (is_long | before_name)
        is_wrap = (is_long & self.next_is_lower) | (is_finished & goes_on)

        # An item of a list starts with a bullet, or with a number and a dot or a bracket.
        after_digits = gather(next_true(~text.are("Nd")), gap_stop)
        is_item = gather(text.are_among("-–—*•+>#"), gap_stop)
        is_item |= gather(text.are_among(".)") & next_values(self.is_space), after_digits)
        is_item |= previous_values(text.are_among(":"))
        # After a mark that is no full stop, as in "Dr.", the sentence goes on.
        is_wrap = (is_wrap | (after_mark & is_finished)) & ~is_item
        has_tab = sum_between(text.are_among("\t"), self.positions, gap_stop) > 0
        return (breaks > 1) | ((breaks > 0) & ~is_wrap) | ((breaks < 1) & has_tab)
