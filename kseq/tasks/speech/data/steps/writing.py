"""The step `write`, which spells timed tokens as text, words and segments."""

from collections.abc import Sequence

import numpy as np

from kseq.text import ops
from kseq.text.job import Entries, integers
from kseq.text.ops import Tensor
from kseq.text.strings import StringTable
from kseq.text.unicode import SPACE, append_end, is_non_space
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    indices_of,
    interleave,
    last_index,
    next_true,
    next_values,
    previous_values,
    where_true,
)

SPAN = 4
"""The numbers for a word or a segment: its first byte, the byte after it, its start and its end."""


class TimedDetokenizer:
    """Turns the table's `pieces`, with their `piece_starts` and `piece_ends`, into its results.

    Args:
        spellings: The bytes of each id. A higher id has no text, and ends a segment.
        capacity: The most pieces in a pass.
        has_words: Whether the pieces' times are their own, and not only their segment's.
        gap: The number of samples between two words from which they are in different segments.
    """

    def __init__(
        self, spellings: Sequence[bytes], capacity: int, has_words: bool, gap: int = 1 << 30
    ) -> None:
        self._spellings, self._break = StringTable([*spellings, b""]), len(spellings)
        self._max_words, self._gap = capacity * has_words, gap
        text = integers(capacity * self._spellings.longest + 2)
        pieces, spans = integers(capacity + 1), integers(SPAN * (capacity + 1))
        self.buffers = dict.fromkeys(("pieces", "piece_starts", "piece_ends"), pieces)
        self.buffers |= {"text": text, "output": text, "words": spans, "segments": spans}

    def write(
        self,
        pieces: Tensor,
        piece_count: Tensor,
        piece_starts: Tensor,
        piece_ends: Tensor,
        is_partial: Tensor,
        has_written: Tensor,
        shows_partial: Tensor,
    ) -> Entries:
        """Returns the results of a pass, as `export/FORMAT.md` lists them."""
        ids = ops.clip(append_end(pieces[:piece_count], 0), 0, self._break)
        text, sources = self._spellings.join(ids[:-1])
        is_visible = is_non_space(text)
        phrases = gather(ops.cumsum(as_int(ids >= self._break), axis=0), sources)
        opens_word = is_visible & (
            ~previous_values(is_visible)
            | _changes(phrases)
            | (_changes(sources) & _starts_unspaced_letter(text))
        )
        firsts = where_true(opens_word)
        stops = gather(next_values(next_true(opens_word | ~is_visible)), firsts)
        starts = gather(piece_starts, gather(sources, firsts))
        ends = ops.maximum(gather(piece_ends, gather(sources, ops.maximum(stops - 1, 0))), starts)

        is_far = starts - previous_values(ends) >= self._gap
        opening = where_true(_changes(gather(phrases, firsts)) | is_far | (indices_of(firsts) < 1))
        closing = ops.maximum(next_values(opening) - 1, 0)
        bounds = zip((firsts, stops, starts, ends), (opening, closing) * 2, strict=True)

        has_text, is_final = last_index(firsts) > 0, is_partial < 1
        first, stop = (
            first_true(is_visible),
            ops.max(ops.where(is_visible, indices_of(text) + 1, 0)),
        )
        space = as_int(has_written > 0)
        return {
            "text": text,
            "segments": interleave([gather(values, words) for values, words in bounds]),
            "segment_count": last_index(opening),
            "words": interleave([firsts, stops, starts, ends]),
            "word_count": ops.minimum(last_index(firsts), self._max_words),
            "output": ops.concatenate([np.array([SPACE], "int32"), text[first:]])[1 - space :],
            "output_length": ops.where(has_text & is_final, space + stop - first, 0),
            # An utterance that comes to nothing must still take back what was shown of it.
            "partial": (has_text & ~is_final) | (~has_text & (shows_partial > 0)),
            "shows_partial": has_text & ~is_final,
            "has_written": (has_written > 0) | (has_text & is_final),
        }


def _changes(values: Tensor) -> Tensor:
    return ops.not_equal(values, previous_values(values))


def _starts_unspaced_letter(text: Tensor) -> Tensor:
    """Returns where a letter of Chinese, Japanese, Thai or Lao starts, which have no spaces."""
    pairs = 256 * text + next_values(text)
    return ((pairs >= 0xE381) & (pairs <= 0xE9BF)) | ((pairs >= 0xE0B8) & (pairs <= 0xE0BB))
