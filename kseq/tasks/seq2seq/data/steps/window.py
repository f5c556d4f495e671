"""Finds the first sentence in a window of the input, which may stop anywhere."""

from kseq.tasks.seq2seq.data.steps.markup import Kind, has_kind
from kseq.tasks.seq2seq.data.steps.sentences import sentence_ends
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.protocol import Table
from kseq.text.vectors import as_int, first_true, indices_of, last_index

LOOKAHEAD = 512
"""How many bytes after a sentence's end are read before that end is trusted."""


def next_sentence(
    text: Characters,
    kinds: Tensor | None,
    splits: Tensor,
    protects: Tensor,
    fills_window: Tensor,
    table: Table,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the start and the stop of the first sentence, and whether it outruns the window.

    If its end is not certain yet, the sentence is empty, and the next pass reads it again.

    Args:
        text: The window.
        kinds: The `Kind` of markup at each byte, or None if the model never splits a text.
        splits: Whether to split this text. Otherwise all of it is one sentence.
        protects: Whether markup such as `<p>` ends a sentence, and is part of the gap before one.
        fills_window: Whether no later pass can see more of the sentence.
        table: The host's `final`, and the `column` at which the window starts.
    """
    visible, positions = is_visible(text), indices_of(text.text)
    start, size = ops.array(0, "int32"), last_index(positions)
    end, is_certain = size, table["final"] > 0
    if kinds is not None:
        kinds = ops.where(has_kind(kinds, Kind.BREAK) & ~protects, 0, kinds)
        start = first_true(visible & ~has_kind(kinds, Kind.BREAK)) * as_int(splits)
        rest, column = Characters(text.text[start:]), column_at(text, start, table["column"])
        ends = sentence_ends(rest, kinds[start:], column) & (indices_of(rest.text) > 0) & splits
        end = start + first_true(ends)
        is_certain = is_certain | (ops.any(ends) & (end <= size - LOOKAHEAD))
    stop = ops.max(ops.where(visible & (positions < end), positions + 1, 0))
    start = ops.where(table["final"] > 0, ops.minimum(start, stop), start)  # No gap comes last.

    # What follows the cut is read anew, so the cut is at a space, or else between characters.
    is_overlong = ~is_certain & fills_window & (start < 1)
    may_cut = text.is_first & (positions <= size - LOOKAHEAD)
    is_gap = may_cut & text.is_space & (True if kinds is None else ops.equal(kinds, 0))
    cut = ops.max(positions * as_int(is_gap))
    cut = ops.where(cut > 0, cut, ops.max(positions * as_int(may_cut)))
    return start, ops.where(is_certain, stop, ops.where(is_overlong, cut, start)), is_overlong


def column_at(text: Characters, position: Tensor, first_column: Tensor) -> Tensor:
    """Returns how many bytes of its line precede `position`, if `first_column` precede `text`."""
    is_break = text.are_among("\n") & (indices_of(text.text) < position)
    return position - ops.max(ops.where(is_break, indices_of(is_break) + 1, -first_column))


def is_visible(text: Characters) -> Tensor:
    """Returns whether each byte is neither white space nor the end."""
    return ~text.is_space & (indices_of(text.text) < last_index(text.text))
