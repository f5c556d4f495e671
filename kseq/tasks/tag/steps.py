"""The first and the last step of a tagger's protocol, which give tags or spans."""

import json
from dataclasses import dataclass
from functools import cached_property

from kseq.tasks.tag.data.confidence import LEVELS, as_levels
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.words import word_bounds
from kseq.text import ops
from kseq.text.code_points import BREAK, to_code_points, to_utf8
from kseq.text.ops import Tensor
from kseq.text.protocol import BYTES_PER_TOKEN, Table, input_text, read_whole, write_whole
from kseq.text.strings import StringTable, without_first_space
from kseq.text.unicode import SPACE, append_end, is_utf8
from kseq.text.vectors import (
    as_int,
    gather_clamped,
    indices_of,
    interleave,
    last_index,
    repeat,
)

CHOICES = {"answer": {"values": ["tags", "spans"], "default": "tags"}}
SPANS = 2
"""The value of the choice `answer` for spans."""

_LAST_STEP = 3
_DIGITS = 5  # An input has at most 65,536 bytes.
_PARTS = ("", "[", "]", '{"start": ', ', {"start": ', ', "end": ', *"0123456789")
_NOTHING, _OPEN, _CLOSE, _FIRST_START, _START, _END, _ZERO = range(7)


@dataclass(frozen=True)
class TagSteps:
    """The steps `read` and `write` of `model`, around `tokenize` and `tag`."""

    model: TagPredictor

    @property
    def output_size(self) -> int:
        """The most bytes in an answer."""
        labels = max(map(len, self._label_parts), default=0)
        span = len(f"{_PARTS[_START]}{_PARTS[_END]}0.999}}") + 2 * _DIGITS + labels
        return 2 + self.model.reader.max_length * max(span, self._tags.longest)

    def read(self, table: Table) -> dict[str, Tensor]:
        """Passes the text on to `tokenize`; for spans, with a space after each of its words."""
        entries = read_whole(BYTES_PER_TOKEN * self.model.reader.max_length, _LAST_STEP, table)
        text = input_text(table)
        splits = ops.equal(table["answer"], SPANS) & is_utf8(text)  # Else `tokenize` reports it.
        codes = to_code_points(append_end(text[: ops.where(splits, last_index(text), 0)]))
        starts, ends = word_bounds(codes, self.model.by_character)
        is_word = indices_of(starts) < last_index(starts)
        words, offsets = repeat(ops.where(is_word, ends - starts + 1, 1))
        places = gather_clamped(starts, words) + offsets
        spaced = ops.where(
            places < gather_clamped(ends, words), gather_clamped(codes, places), SPACE
        )
        text = _choose(splits, to_utf8(ops.where(words < last_index(starts), spaced, BREAK)), text)
        is_read = entries["is_read"] & (last_index(text) > 0)
        entries |= {"is_read": is_read, "next": ops.where(is_read, 1, _LAST_STEP)}
        return entries | {"bytes": text, "length": last_index(text), "starts": starts, "ends": ends}

    def write(self, table: Table) -> dict[str, Tensor]:
        """Writes the tags with spaces between them, or the spans as JSON."""
        entries = write_whole(self._spell_tags, table)
        count = table["length"] * as_int(entries["output_length"] > 0)
        spans, wants_spans = self._spell_spans(table, count), ops.equal(table["answer"], SPANS)
        length = ops.where(wants_spans, last_index(spans), entries["output_length"])
        output = _choose(wants_spans, spans, entries["output"])
        return entries | {"output": output, "output_length": length * table["done"]}

    def _spell_tags(self, table: Table) -> Tensor:
        return without_first_space(self._tags.join(table["label"][: table["length"]])[0])

    def _spell_spans(self, table: Table, count: Tensor) -> Tensor:
        """Returns the JSON list of the spans in the first `count` words."""
        scheme, levels = self.model.tag_scheme, as_levels(table["label_probability"])
        ids = ops.clip(table["label"], 0, len(self.model.labels) - 1)
        levels = ops.clip(levels, 0, LEVELS - 1)
        firsts, lasts, kinds, levels = scheme.find_spans(ids[:count], levels[:count])
        confidences = self.model.calibration.span_confidences(levels)
        parts = [
            ops.where(indices_of(firsts) > 0, _START, _FIRST_START),
            *_digits(gather_clamped(table["starts"], firsts)),
            ops.zeros_like(firsts) + _END,
            *_digits(gather_clamped(table["ends"], lasts)),
            len(_PARTS) + LEVELS + kinds,
            len(_PARTS) + confidences,
        ]
        listed = append_end(interleave(parts)[: len(parts) * last_index(firsts)], _CLOSE)
        strings = [*_PARTS, *(f"{level / LEVELS}}}" for level in range(LEVELS))]
        table_of_parts = StringTable([*map(str.encode, strings), *self._label_parts])
        return table_of_parts.join(ops.concatenate([ops.array([_OPEN], "int32"), listed]))[0]

    @cached_property
    def _tags(self) -> StringTable:
        return StringTable([f" {name}".encode() for name in self.model.labels])

    @cached_property
    def _label_parts(self) -> list[bytes]:
        names = (json.dumps(kind, ensure_ascii=False) for kind in self.model.tag_scheme.kinds)
        return [f', "label": {name}, "confidence": '.encode() for name in names]


def _digits(numbers: Tensor) -> list[Tensor]:
    """Returns the indices into `_PARTS` that spell each number, with nothing for a leading 0."""
    places = (10**power for power in reversed(range(1, _DIGITS)))
    leading = [ops.where(numbers >= n, _ZERO + numbers // n % 10, _NOTHING) for n in places]
    return [*leading, _ZERO + numbers % 10]


def _choose(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """Returns one of two texts, whose lengths may differ."""
    both, border = ops.concatenate([if_true, if_false]), ops.length(if_true)
    return both[ops.where(condition, 0, border) : ops.where(condition, border, ops.length(both))]
