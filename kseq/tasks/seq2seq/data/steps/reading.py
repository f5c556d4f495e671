"""The step `read`, which makes a source of the next sentence of a host's input."""

from dataclasses import dataclass

from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.steps.alphabet import known_characters
from kseq.tasks.seq2seq.data.steps.markup import Kind, find_markup, has_kind
from kseq.tasks.seq2seq.data.steps.sentences import sentence_ends
from kseq.tasks.seq2seq.data.steps.spans import Masker
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.prefixes import add_task_prefix, find_prefix
from kseq.text.protocol import BYTES_PER_TOKEN, Fault, Table, first_fault, input_text
from kseq.text.rewriting import collapse_spaces
from kseq.text.unicode import SPACE, append_end, is_non_space
from kseq.text.vectors import (
    as_int,
    first_true,
    gather,
    gather_clamped,
    indices_of,
    last_index,
    next_true,
    previous_true,
)

LOOKAHEAD = 512
"""How many bytes after a sentence's end are read before that end is trusted."""


@dataclass(frozen=True)
class SentenceReader:
    """The first step of a pass.

    Attributes:
        codec: The model's codec.
        glossary: The terms to find, if any.
        reads_prompts: Whether a blank text is a source too, as it is for a language model.
        last_step: The index of the step `write`.
    """

    codec: Codec
    glossary: Glossary | None = None
    reads_prompts: bool = False
    last_step: int = 0

    @property
    def window(self) -> int:
        """The most bytes that a pass looks at. It leaves room for markup that takes no tokens."""
        return BYTES_PER_TOKEN * self.codec.max_source_length + 2 * LOOKAHEAD

    @property
    def masks(self) -> bool:
        """Whether any source can have spans."""
        return self.glossary is not None or self._may(self.codec.is_translator)

    def __call__(self, table: Table) -> dict[str, Tensor]:
        """Returns the source for `tokenize`, and what `write` needs to know of the sentence.

        The input has three parts: what is skipped, a gap that is copied, and the sentence.
        """
        codec, whole = self.codec, input_text(table)
        skipped, task = self._opening(whole, table)
        text = Characters(whole[skipped:])
        is_final, is_full = table["final"] > 0, last_index(whole) >= self.window
        splits, translates = (
            self._holds(x, task) for x in (codec.split_sentences, codec.is_translator)
        )
        protects = translates if self.glossary is None else ops.array(self.glossary.placeholders)

        kinds = starts = None
        if self.masks or self._may(codec.split_sentences):
            kinds, starts = find_markup(text)
        start, stop, is_whole = self._bounds(text, kinds, splits, protects, table)
        is_overlong = ~is_whole & is_full & (start < 1)
        if kinds is not None:  # The rest is read anew, so no span may be cut.
            is_cut = starts & text.is_first & (indices_of(kinds) <= last_index(kinds) - LOOKAHEAD)
            cut = ops.maximum(previous_true(is_cut & text.is_space)[-1], LOOKAHEAD)
            stop = ops.where(is_overlong & splits, gather_clamped(next_true(is_cut), cut), stop)
        stop = ops.where(is_whole | is_overlong, stop, start)
        is_last = ~ops.any(_is_visible(text) & (indices_of(text.text) >= stop))
        is_done = (is_final & is_last) | (is_overlong & ~splits)

        sentence = Characters(append_end(text.text[start:stop]))
        source, has_words = sentence.text, ops.any(sentence.are("L", "N"))
        is_copied, outputs = ~has_words & codec.copy_wordless, {}
        if self.masks:
            assert kinds is not None and starts is not None
            kinds, starts = (
                append_end(kinds[start:stop], 0),
                append_end(as_int(starts)[start:stop], 1),
            )
            masked = self._masker(sentence, kinds, starts > 0, protects, translates)
            count = last_index(masked.spans.kinds)
            # Text that is not split keeps its white space, unless it has spans.
            source = _either(splits | (count > 0) | masked.in_capitals, masked.source, source)
            is_copied |= ~masked.has_words & (count > 0)
            is_overlong |= ~masked.spans.fit() & ~is_copied
            outputs = {"spans": masked.spans.packed(), "num_spans": count}
            outputs |= {"in_capitals": masked.in_capitals}
        elif self._may(codec.split_sentences):
            source = _either(splits, _unwrapped(sentence), source)

        source = add_task_prefix(source, task, codec.task_prefix, codec.translation_prefixes)
        is_unknown = ops.not_equal(
            ops.clip(table["task"], 0, len(codec.translation_prefixes)), table["task"]
        )
        fault = first_fault((is_unknown, Fault.BAD_CHOICE), (is_overlong, Fault.TOO_LONG))
        is_read = ((stop > start) & ~is_copied) | (is_final & self.reads_prompts)
        is_read &= ops.equal(fault, 0)
        line = previous_true(text.are_among("\n") & (indices_of(text.text) < stop))[-1]
        return outputs | {
            "bytes": source,
            "length": last_index(source),
            "source_size": last_index(source),
            "gap_start": skipped,
            "start": skipped + start,
            "stop": skipped + stop,
            "is_read": is_read,
            "translates": translates,
            "follows": table["after_mark"],
            "after_mark": gather(text.are_among("。！？」』”"), ops.maximum(stop - 1, 0)),
            "started": (table["started"] > 0) | (stop > 0),
            "column": stop - line + ops.where(line > 0, 0, table["column"]),
            "task": task,
            "consumed": ops.where(is_done, last_index(whole), skipped + stop),
            "done": is_done | is_unknown,
            "fault": fault,
            "next": ops.where(is_read, 1, self.last_step),
            **dict.fromkeys(["status", "rank", "is_revised", "prefix_length"], 0),
        }

    @property
    def _masker(self) -> Masker:
        assert self.codec.source_tokenizer is not None
        return Masker(known_characters(self.codec.source_tokenizer), self.glossary)

    def _may(self, setting: bool | None) -> bool:
        """Returns whether one of the codec's settings holds for any task."""
        return bool(self.codec.translation_prefixes) if setting is None else setting

    def _holds(self, setting: bool | None, task: Tensor) -> Tensor:
        """Returns whether a setting holds for `task`. None holds under a translation prefix."""
        if setting is not None:
            return ops.array(setting)
        return (task > 0) | (self.codec.task_prefix in self.codec.translation_prefixes)

    def _opening(self, text: Tensor, table: Table) -> tuple[Tensor, Tensor]:
        """Returns how many bytes to skip, and the task. A job skips its prefix and white space."""
        default, known = self.codec.task_prefix, self.codec.translation_prefixes
        is_visible, is_first = is_non_space(text), table["started"] < 1
        start, task = first_true(is_visible), ops.clip(table["task"], 0, len(known))
        if default or known:
            named, size = find_prefix(text[start:], default, known)
            start = first_true(is_visible & (indices_of(text) >= start + size))
            task = ops.where(is_first & (named > 0), named, task)
        return ops.where(is_first, start, 0), task

    def _bounds(
        self, text: Characters, kinds: Tensor | None, splits: Tensor, protects: Tensor, table: Table
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the first sentence's start and stop, and whether that stop is certain."""
        is_visible, positions = _is_visible(text), indices_of(text.text)
        is_final, start = table["final"] > 0, ops.array(0, "int32")
        limit, is_found = last_index(positions), False
        if kinds is not None and self._may(self.codec.split_sentences):
            kinds = ops.where(has_kind(kinds, Kind.BREAK) & ~protects, 0, kinds)
            start = first_true(is_visible & ~has_kind(kinds, Kind.BREAK)) * as_int(splits)
            rest = Characters(text.text[start:])
            column = ops.where(
                ops.any(text.are_among("\n") & (positions < start)), 0, table["column"]
            )
            ends = sentence_ends(rest, kinds[start:], column) & (indices_of(rest.text) > 0) & splits
            end = start + first_true(ends)
            is_found = ops.any(ends) & (is_final | (end <= limit - LOOKAHEAD))
            limit = ops.where(is_found, end, limit)
        stop = ops.max(ops.where(is_visible & (positions < limit), positions + 1, 0))
        # White space at the very end is dropped.
        return ops.where(is_final, ops.minimum(start, stop), start), stop, is_final | is_found


def _is_visible(text: Characters) -> Tensor:
    """Returns whether each byte is neither white space nor the end."""
    return ~text.is_space & (indices_of(text.text) < last_index(text.text))


def _unwrapped(sentence: Characters) -> Tensor:
    """Returns the sentence with one space for each run of white space."""
    return collapse_spaces(ops.where(sentence.is_space, SPACE, sentence.text))


def _either(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Returns the text `first` if `condition` holds, and otherwise `second`."""
    middle, both = last_index(first) + 1, ops.concatenate([first, second])
    return both[
        ops.where(condition, 0, middle) : ops.where(condition, middle, last_index(both) + 1)
    ]
