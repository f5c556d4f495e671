"""Which words of a translation stand for which part of its source, by the search's attention."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kseq.tasks.seq2seq.data.steps.spans import Spans
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.unicode import END, SPACE, append_end
from kseq.text.vectors import (
    argmax,
    as_int,
    count_before,
    gather,
    gather_clamped,
    indices_of,
    interleave,
    last_index,
    next_values,
    previous_values,
    repeat,
    run_bounds,
    sum_between,
    where_true,
)

WHOLE = 1000
"""The share of a word that stands wholly for a span. Integers round alike on every host."""

MIN_SHARE = WHOLE // 5
"""A word stands for a span if it has this share."""

_IDLE = WHOLE // 10  # A token with hardly any attention on the text stands for nothing.
_NEVER = -(1 << 30)


@dataclass(frozen=True)
class Draft:
    """A translation that is being edited.

    Attributes:
        text: Its bytes.
        origins: For each byte, the index of the token that wrote it; or `-1 - n` if it is part of
            the restored span `n`.
    """

    text: Tensor
    origins: Tensor

    @cached_property
    def characters(self) -> Characters:
        return Characters(self.text)

    @cached_property
    def words(self) -> tuple[Tensor, Tensor]:
        """The start and the stop of each word, mark and restored span, and then of the end."""
        is_restored, before = self.origins < 0, previous_values(self.origins)
        continues = self.characters.continues_word & ~is_restored & (before >= 0)
        continues |= is_restored & ops.equal(self.origins, before)
        starts = where_true(~continues & (is_restored | ~self.characters.is_space))
        return starts, gather(run_bounds(continues)[1], starts)

    def only(self, keep: Tensor) -> "Draft":
        """Returns the bytes where `keep` is true, and the end."""
        kept = where_true(keep)
        return Draft(gather(self.text, kept), gather(self.origins, kept))

    def edited(self, starts: Tensor, stops: Tensor, new: "Insertions") -> "Draft":
        """Returns the draft with each range replaced by one of `new`, and no white space doubled.

        The ranges must be in order and must not overlap. The last one must lie at the end.
        """
        size = last_index(self.text) + 1
        pool = ops.concatenate([self.text, ops.array([SPACE], "int32"), new.pool])
        kept, space = previous_values(stops), ops.zeros_like(starts) + size
        firsts = [kept, space, size + 1 + new.starts, space]
        sizes = [starts - kept, as_int(new.space_before), new.sizes, as_int(new.space_after)]
        firsts, sizes = interleave(firsts), interleave(sizes)
        pieces, offsets = repeat(append_end(ops.maximum(sizes, 0), 1))
        indices = gather(append_end(firsts, 0), pieces) + offsets
        indices = ops.where(indices_of(indices) < last_index(indices), indices, size - 1)
        restored = -1 - gather_clamped(new.spans, pieces // 4)
        origins = ops.where(indices > size, restored, gather_clamped(self.origins, indices))
        text = gather_clamped(pool, indices)

        is_space = ops.equal(text, SPACE) & (origins >= 0)
        is_extra = next_values(is_space | ops.equal(text, END)) | (count_before(~is_space) < 1)
        return Draft(text, origins).only(~(is_space & is_extra))


class Insertions(NamedTuple):
    """The strings that `Draft.edited` puts in: ranges of a `pool` of bytes, each for a span."""

    pool: Tensor
    starts: Tensor
    sizes: Tensor
    spans: Tensor
    space_before: Tensor
    space_after: Tensor


@dataclass(frozen=True)
class Alignment:
    """The attention of each output token on the source.

    Attributes:
        weights: The share of each source token in each output token, shape `(output, source)`.
        widths: The number of characters in each source token, white space aside.
        spans: The source's spans.
    """

    weights: Tensor
    widths: Tensor
    spans: Spans

    @classmethod
    def of(
        cls, attention: Tensor | None, steps: Tensor, widths: Tensor, spans: Spans
    ) -> "Alignment":
        """Aligns the first `steps` output tokens. With no attention, words keep their order."""
        # This leaves out the task's prefix, and the end token, on which idle attention rests.
        stops = ops.cumsum(widths, axis=0) - ops.sum(widths) + spans.firsts[-1]
        widths = ops.minimum(ops.maximum(stops, 0), widths)
        if attention is None:
            centres = (2 * ops.arange(steps + 1, dtype="int32") + 1) * spans.firsts[-1]
            centres = (centres // ops.maximum(2 * steps, 1))[:, None]
            weights = 100 * WHOLE * as_int((centres < stops) & (centres >= stops - widths))
        else:
            weights = as_int(attention[: steps + 1, : last_index(widths) + 1] * 100 * WHOLE)
        weights *= as_int(widths > 0)
        weights = weights * WHOLE // (ops.sum(weights, axis=1, keepdims=True) + _IDLE * 100)
        # An article attends to its noun too, but less than the noun's own translation does.
        is_output = as_int(indices_of(weights) < steps)[:, None]
        peaks = ops.maximum(ops.max(weights * is_output, axis=0), 1)
        weights = weights * weights // peaks * weights // peaks
        return cls(weights, widths, spans)

    def shares(self, draft: Draft, first: Tensor, last: Tensor) -> Tensor:
        """Returns how much each word of `draft` stands for the source's characters in a range."""
        starts = count_before(self.widths)
        overlaps = as_int((starts < last) & (starts + self.widths > first))
        is_all = (first < 1) & (last >= self.spans.firsts[-1])
        of_tokens = ops.where(is_all, WHOLE, ops.sum(self.weights * overlaps, axis=1))
        of_spans = WHOLE * as_int((self.spans.firsts < last) & (self.spans.lasts > first))
        origins = draft.origins
        of_bytes = ops.where(
            origins < 0,
            gather(of_spans, ops.maximum(-1 - origins, 0)),
            gather_clamped(of_tokens, ops.maximum(origins, 0)),
        )
        word_starts, word_stops = draft.words
        sizes = ops.maximum(word_stops - word_starts, 1)
        return sum_between(of_bytes, word_starts, word_stops) // sizes


def best_range(gains: Tensor, is_free: Tensor, allowed: Tensor = True) -> tuple[Tensor, ...]:
    """Returns the start, the stop and the sum of the range of free words with the most `gains`.

    `allowed[start, stop]` rules out more ranges. If none is left, both bounds are 0.
    """
    indices, sums, taken = indices_of(gains), count_before(gains), count_before(~is_free)
    is_valid = (indices[:, None] < indices) & ops.equal(taken[:, None], taken) & allowed
    scores = ops.reshape(ops.where(is_valid, sums - sums[:, None], _NEVER), (-1,))
    best, count = argmax(scores), last_index(gains) + 1
    return best // count, best % count, ops.max(scores)
