"""Finds text that is in capitals only for emphasis, which a network reads best in lower case."""

from kseq.tasks.seq2seq.data.steps.lexicon import Word, word_classes
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    indices_of,
    next_true,
    previous_true,
    previous_values,
    run_bounds,
    sum_between,
)

_LONGEST_ACRONYM = 3  # Among lower-case words, a word so short is read as it is, unless common.


def without_shouting(text: Characters, is_read: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Puts what is shouted in lower case, where `is_read` is true.

    Returns:
        The new text, which has the same size; whether each byte was shouted; and whether the whole
            sentence was.
    """
    is_upper, is_lower = text.are("Lu") & is_read, text.are("Ll") & is_read
    is_capital = is_upper & text.is_first

    word = run_bounds(text.continues_word)
    capitals = sum_between(is_capital, *word)
    is_loud = (capitals > 0) & ops.equal(sum_between(is_lower | text.are("N"), *word), 0)
    is_link = (text.is_space | text.are_among("'’")) & is_read
    joins = gather(is_loud, previous_true(~is_link)) & gather(is_loud, next_true(~is_link))
    run = run_bounds(joins & previous_values(joins))
    starts_word = is_loud & (capitals > 1) & ~text.continues_word
    is_common = ops.cond(
        ops.any(starts_word),
        lambda: starts_word & Word.COMMON.among(word_classes(Characters(text.text))),
        lambda: starts_word,
    )
    is_long = capitals > _LONGEST_ACRONYM
    # A short word alone, such as "US", is an acronym too.
    total = ops.sum(as_int(is_capital))
    is_one_acronym = ops.equal(ops.max(capitals), total) & ~ops.any(is_long | is_common)
    in_capitals = ~ops.any(is_lower) & (total > 1) & ~is_one_acronym
    is_shouted = (sum_between(starts_word & is_long, *run) > 1) | in_capitals
    is_shouted = (is_shouted | (sum_between(is_common, *run) > 0)) & is_read
    is_acronym = (capitals > 1) & ~is_long & ~gather(is_common, word[0]) & ~in_capitals

    # A sentence keeps its first capital, and English its "I".
    is_first = ops.equal(indices_of(is_read) - text.offsets, first_true(text.is_wordy & is_read))
    stays = is_first | is_acronym | (text.are_among("I") & ops.equal(capitals, 1))
    return ops.where(is_shouted & ~stays, text.lower, text.text), is_shouted, in_capitals
