"""Puts tags, emoji and capitals around the words of a draft that stand for what they marked."""

from typing import NamedTuple

from kseq.tasks.seq2seq.data.steps.alignment import (
    MIN_SHARE,
    WHOLE,
    Alignment,
    Draft,
    Insertions,
    best_range,
)
from kseq.tasks.seq2seq.data.steps.lexicon import Word, word_classes
from kseq.tasks.seq2seq.data.steps.markup import Kind, has_kind
from kseq.tasks.seq2seq.data.steps.spans import Spans
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.unicode import SPACE
from kseq.text.vectors import (
    argmax,
    argsort,
    as_int,
    count_before,
    fold,
    gather,
    gather_clamped,
    indices_of,
    last_index,
    previous_values,
    where_true,
)

_ROOT = -1
_MINOR_SHARE = 7 * WHOLE // 10  # An article attends to its noun too, so it needs a larger share.


def restore_capitals(draft: Draft, alignment: Alignment, in_capitals: Tensor) -> Draft:
    """Returns the draft with capitals for what was in capitals. Restored spans stay as they are."""
    spans, (starts, _) = alignment.spans, draft.words
    positions = indices_of(draft.text)

    def mark(span: Tensor, is_marked: Tensor) -> list[Tensor]:
        shares = alignment.shares(draft, gather(spans.firsts, span), gather(spans.lasts, span))
        start, stop, _ = best_range(shares - MIN_SHARE, shares >= 0)
        return [
            is_marked | ((positions >= gather(starts, start)) & (positions < gather(starts, stop)))
        ]

    shouted = where_true(has_kind(spans.kinds, Kind.CAPITALS))
    (is_marked,) = fold(shouted, mark, (positions >= 0) & in_capitals)
    text = ops.where(is_marked & (draft.origins >= 0), draft.characters.upper, draft.text)
    return Draft(text, draft.origins)


def restore_tags(draft: Draft, sentence: Tensor, alignment: Alignment) -> Draft:
    """Returns the draft with the sentence's tags, nested as they were, and its loose spans."""
    spans, end = alignment.spans, last_index(draft.text)
    elements = _Elements.of(spans)
    is_tag = has_kind(spans.kinds, Kind.OPEN, Kind.CLOSE)
    is_loose = has_kind(spans.kinds, Kind.LOOSE) | (is_tag & (elements.lasts <= elements.firsts))
    opens, closes = _place_elements(draft, alignment, elements, is_tag & ~is_loose)
    is_open = has_kind(spans.kinds, Kind.OPEN) & ~is_loose
    places = ops.where(is_open, opens, closes)
    places = _place_loose(draft, alignment, is_loose, ops.where(is_tag & ~is_loose, places, end))

    # A loose span stays within the elements that held it, and at their edge if it was there.
    own = indices_of(places)[:, None]
    holds = is_tag & ~is_loose & (elements.opens < own) & (elements.closes > own)
    first = ops.max(ops.where(holds, opens, 0), axis=1)
    last = ops.min(ops.where(holds, closes, end), axis=1)
    is_first, is_last = (
        ops.any(holds & ops.equal(edges, spans.firsts[:, None]), axis=1)
        for edges in (elements.firsts, elements.lasts)
    )
    within = ops.where(is_last, last, ops.minimum(ops.maximum(places, first), last))
    places = ops.where(is_loose, ops.where(is_first, first, within), places)

    # At one place, whatever ends there comes before whatever starts there.
    comes_later = (is_open & (opens < closes)) | (is_loose & (places <= first) & (first < last))
    is_inserted = is_tag | is_loose
    order = argsort(2 * places + as_int(comes_later | ~is_inserted))
    is_space = Characters(sentence).is_space
    sizes = (spans.stops - spans.starts) * as_int(is_inserted)
    space_before = is_loose & gather(previous_values(is_space), spans.starts)
    space_after = is_loose & gather(is_space, spans.stops)
    columns = spans.starts, sizes, indices_of(sizes), space_before, space_after
    new = Insertions(sentence, *(gather(column, order) for column in columns))
    # A span that alone parted two words, as `&nbsp;` does, takes the place of a space.
    is_wordy = Characters(sentence).is_wordy
    parts_words = gather(previous_values(is_wordy), spans.starts) & gather(is_wordy, spans.stops)
    stops = places + as_int(is_loose & parts_words & ops.equal(gather(draft.text, places), SPACE))
    return draft.edited(gather(places, order), gather(stops, order), new)


class _Elements(NamedTuple):
    """For each span that is a tag, its element. An element may reach beyond the sentence.

    Attributes:
        opens: The index of the start tag. If it has none, the number is below 0.
        closes: The index of the end tag. If it has none, the number is above all indices.
        firsts: The first character of the source that it encloses.
        lasts: The character after its last.
    """

    opens: Tensor
    closes: Tensor
    firsts: Tensor
    lasts: Tensor

    @classmethod
    def of(cls, spans: Spans) -> "_Elements":
        """Pairs the tags by their depth."""
        is_open, is_close = (has_kind(spans.kinds, kind) for kind in (Kind.OPEN, Kind.CLOSE))
        depths = count_before(is_open) - count_before(is_close) - as_int(is_close)
        own, count = indices_of(depths), last_index(depths) + 1
        is_level, is_later = ops.equal(depths[:, None], depths), own[:, None] < own
        # The missing tags get numbers that nest as those tags must.
        closes = ops.min(
            ops.where(is_level & is_later & is_close, own, 2 * count - own[:, None]), axis=1
        )
        opens = ops.max(ops.where(is_level & ~is_later & is_open, own, -1 - own[:, None]), axis=1)
        opens, closes = ops.where(is_close, opens, own), ops.where(is_open, closes, own)
        firsts = ops.where(opens < 0, 0, gather(spans.firsts, ops.maximum(opens, 0)))
        return cls(opens, closes, firsts, gather_clamped(spans.firsts, closes))


def _place_elements(
    draft: Draft, alignment: Alignment, elements: _Elements, has_content: Tensor
) -> list[Tensor]:
    """Returns for each tag the bytes of `draft` at which its element starts and stops.

    From the outside in, each element takes the best range of the words that its parent has left.
    """
    (starts, stops), (opens, closes, firsts, lasts) = draft.words, elements
    words, own = indices_of(starts), indices_of(opens)
    # An element is known by its first tag in the sentence.
    is_head = has_content & (ops.equal(opens, own) | (opens < 0))
    order = argsort(ops.where(is_head, opens, last_index(own) + 1))
    order = order[: ops.sum(as_int(is_head)) + 1]

    classes = gather(word_classes(draft.characters), starts)
    is_minor = Word.FUNCTION.among(classes) | Word.MINOR.among(classes)
    thresholds = ops.where(is_minor, _MINOR_SHARE, MIN_SHARE)

    def place(head: Tensor, owners: Tensor, begins: Tensor, ends: Tensor) -> list[Tensor]:
        opener, closer = gather(opens, head), gather(closes, head)
        encloses = is_head & (opens < opener) & (closes > closer)
        innermost = argmax(ops.where(encloses, -closes, -3 * (last_index(own) + 1)))
        parent = ops.where(ops.any(encloses), innermost, _ROOT)
        allowed = (opener >= 0) | ops.equal(words, 0)[:, None]
        allowed = allowed & ((closer <= last_index(own)) | ops.equal(words, last_index(words)))
        shares = alignment.shares(draft, gather(firsts, head), gather(lasts, head))
        start, stop, _ = best_range(shares - thresholds, ops.equal(owners, parent), allowed)

        # If no word is left, the element is empty, at its parent's end.
        fallback = ops.where(parent >= 0, gather(ends, innermost), last_index(draft.text))
        begin = ops.where(stop > 0, gather(starts, start), fallback)
        end = ops.where(stop > 0, gather(stops, ops.maximum(stop - 1, 0)), fallback)
        is_its_tag = ops.equal(opens, opener)
        owners = ops.where((words >= start) & (words < stop), head, owners)
        return [owners, ops.where(is_its_tag, begin, begins), ops.where(is_its_tag, end, ends)]

    unplaced = ops.zeros_like(own)
    return fold(order, place, ops.zeros_like(words) + _ROOT, unplaced, unplaced)[1:]


def _place_loose(draft: Draft, alignment: Alignment, is_loose: Tensor, places: Tensor) -> Tensor:
    """Returns `places` with each loose span beside the word that stands for its neighbour."""
    spans, (starts, stops) = alignment.spans, draft.words

    def place(span: Tensor, places: Tensor) -> list[Tensor]:
        offset, clings = gather(spans.firsts, span), gather(spans.values, span)
        word = argmax(alignment.shares(draft, offset - 1 + clings, offset + clings))
        beside = ops.where(clings > 0, gather(starts, word), gather(stops, word))
        byte = ops.where(offset < spans.firsts[-1], beside, last_index(draft.text))
        return [
            ops.where(ops.equal(indices_of(places), span), ops.where(offset > 0, byte, 0), places)
        ]

    return fold(where_true(is_loose), place, places)[0]
