"""The step `read`, which makes a source of the next sentence of a host's input."""

from dataclasses import dataclass
from functools import cached_property

from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.glossary import Glossary
from kseq.tasks.seq2seq.data.steps.alphabet import known_characters
from kseq.tasks.seq2seq.data.steps.corrected_terms import CorrectedTerms
from kseq.tasks.seq2seq.data.steps.markup import Kind, find_markup
from kseq.tasks.seq2seq.data.steps.spans import Masker, Spans, find_terms
from kseq.tasks.seq2seq.data.steps.window import LOOKAHEAD, column_at, is_visible, next_sentence
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.prefixes import add_task_prefix, find_prefix
from kseq.text.protocol import BYTES_PER_TOKEN, Fault, Table, first_fault, input_text
from kseq.text.rewriting import collapse_spaces
from kseq.text.unicode import SPACE, append_end, is_non_space, is_utf8
from kseq.text.vectors import (
    as_int,
    first_true,
    gather_clamped,
    indices_of,
    last_index,
    next_values,
)


@dataclass(frozen=True)
class SentenceReader:
    """The first step of a pass.

    Attributes:
        codec: The model's codec.
        glossary: The user's glossary, if any.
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
        return self.terms is not None or self._may(self.codec.is_translator)

    @cached_property
    def terms(self) -> Glossary | None:
        """The terms to find: those of the glossary, and those that corrections have taught."""
        by_task = CorrectedTerms(self.codec).by_task
        return (self.glossary or Glossary()).with_task_terms(by_task) if by_task else self.glossary

    def __call__(self, table: Table) -> dict[str, Tensor]:
        """Returns the source for `tokenize`, and what `write` needs to know of the sentence.

        The input has three parts: what is skipped, a gap that is copied, and the sentence.
        """
        codec, whole = self.codec, input_text(table)
        skipped, task = self._opening(whole, table)
        text = Characters(whole[skipped:])
        splits = self._holds(codec.split_sentences, task)
        translates = self._holds(codec.is_translator, task)
        protects = translates if self.glossary is None else ops.array(self.glossary.placeholders)
        markup = find_markup(text) if self.masks or self._may(codec.split_sentences) else None

        # Nothing is too long until it has had a whole window to itself.
        fills_window = (last_index(whole) >= self.window) & (skipped < 1)
        kinds = markup[0] if markup and self._may(codec.split_sentences) else None
        if markup and kinds is not None and self.glossary:  # No sentence ends in "Yahoo! Mail".
            is_term = find_terms(self.glossary, text, *markup)[0]
            kinds = ops.where(
                is_term & next_values(is_term) & ~text.is_wordy, int(Kind.TERM), kinds
            )
        start, stop, runs_over = next_sentence(text, kinds, splits, protects, fills_window, table)
        is_last = ~ops.any(is_visible(text) & (indices_of(text.text) >= stop))
        is_done = ((table["final"] > 0) & is_last) | (runs_over & ~splits)
        is_rest = table["runs_over"] > 0  # The last pass had only the start of this sentence.
        is_overlong = runs_over | (is_rest & (stop > start))

        sentence = Characters(append_end(text.text[start:stop]))
        source = _either(splits, _unwrapped(sentence), sentence.text)
        is_copied, outputs = ~ops.any(sentence.are("L", "N")) & codec.copy_wordless, {}
        if markup and self.masks:
            kinds, starts = (append_end(as_int(values)[start:stop], 0) for values in markup)
            source, spans, count, in_capitals, is_wordless, has_too_many = self._mask(
                sentence, source, task, kinds, starts > 0, protects, translates
            )
            is_copied |= is_wordless
            is_overlong |= has_too_many & ~is_copied
            outputs = {"spans": spans, "num_spans": count, "in_capitals": in_capitals}
        source = add_task_prefix(source, task, codec.task_prefix, codec.translation_prefixes)

        is_bad_task = (table["task"] < 0) | (table["task"] > len(codec.translation_prefixes))
        fault = first_fault(
            (is_bad_task, Fault.BAD_CHOICE),
            (is_overlong, Fault.TOO_LONG),
            (~is_utf8(sentence.text), Fault.BAD_TEXT),
        )
        is_read = ((stop > start) & ~is_copied) | (is_done & self.reads_prompts)
        is_read &= ops.equal(fault, 0)
        return outputs | {
            # For the host.
            "consumed": ops.where(is_done, last_index(whole), skipped + stop),
            "done": is_done | is_bad_task,
            "next": ops.where(is_read, 1, self.last_step),
            # For the other steps of this pass.
            "bytes": source,
            "length": last_index(source),
            "source_size": last_index(source),
            "gap_start": skipped + start * as_int(is_rest & ~translates),
            "start": skipped + start,
            "stop": skipped + stop,
            "is_read": is_read,
            "fault": fault,
            "copies_failures": translates & splits,
            "lacks_space": table["after_wide_mark"] * as_int(start < 1),
            **dict.fromkeys(["status", "rank", "is_revised", "prefix_length"], 0),
            # For the next pass.
            "task": task,
            "runs_over": runs_over | (is_rest & (stop <= start)),
            "started": (table["started"] > 0) | (stop > 0),
            "column": column_at(text, stop, table["column"]),
            "after_wide_mark": gather_clamped(text.are_among("。！？」』”"), stop - 1),
        }

    def _mask(
        self, sentence: Characters, source: Tensor, task: Tensor, kinds: Tensor, *settings: Tensor
    ) -> tuple[Tensor, ...]:
        """Runs the `Masker` with these `kinds` and `settings`, unless it would change nothing.

        Returns:
            The source; the packed spans, and their number; whether the sentence is in capitals;
                whether it has only spans; and whether those are too many.
        """
        assert self.codec.source_tokenizer is not None
        task = CorrectedTerms(self.codec).task_for(sentence, task)
        masker = Masker(known_characters(self.codec.source_tokenizer), self.terms, task)

        def mask() -> tuple[Tensor, ...]:
            masked = masker(Characters(sentence.text), kinds, *settings)
            spans, count = masked.spans, last_index(masked.spans.kinds)
            changed = _either((count > 0) | masked.in_capitals, masked.source, source)
            is_wordless = ~masked.has_words & (count > 0)
            return changed, spans.packed(), count, masked.in_capitals, is_wordless, ~spans.fit()

        def keep() -> tuple[Tensor, ...]:
            no_spans = ops.zeros((len(Spans._fields),), "int32")
            return source, no_spans, ops.array(0, "int32"), *[ops.array(False)] * 3

        if self.terms:
            return mask()
        return tuple(ops.cond(masker.may_change(sentence, kinds), mask, keep))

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
        visible, is_first = is_non_space(text), table["started"] < 1
        start, task = first_true(visible), ops.clip(table["task"], 0, len(known))
        if default or known:
            named, size = find_prefix(text[start:], default, known)
            start = first_true(visible & (indices_of(text) >= start + size))
            task = ops.where(is_first & (named > 0), named, task)
        return ops.where(is_first, start, 0), task


def _unwrapped(sentence: Characters) -> Tensor:
    """Returns the sentence with one space for each run of white space."""
    return collapse_spaces(ops.where(sentence.is_space, SPACE, sentence.text))


def _either(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Returns the text `first` if `condition` holds, and otherwise `second`."""
    middle, both = last_index(first) + 1, ops.concatenate([first, second])
    return both[
        ops.where(condition, 0, middle) : ops.where(condition, middle, last_index(both) + 1)
    ]
