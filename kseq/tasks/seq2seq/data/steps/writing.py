"""The steps `revise` and `write`, which make an answer of a search's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from kseq.data.results import DEFAULT_LENGTH_LIMIT, LengthLimit
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.data.steps.alignment import Alignment, Draft
from kseq.tasks.seq2seq.data.steps.alphabet import LOST_LETTER, language_of, restore_letters
from kseq.tasks.seq2seq.data.steps.banned import find_banned
from kseq.tasks.seq2seq.data.steps.literals import LiteralRestorer, reorders_fields, restore_escapes
from kseq.tasks.seq2seq.data.steps.reading import SentenceReader
from kseq.tasks.seq2seq.data.steps.spans import MAX_SPANS, Spans
from kseq.tasks.seq2seq.data.steps.tags import restore_capitals, restore_tags
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.protocol import INVALID_BYTE, Fault, Table, first_fault, input_fault, input_text
from kseq.text.strings import StringTable
from kseq.text.unicode import SPACE, append_end, is_non_space, is_utf8
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    gather_clamped,
    indices_of,
    last_index,
    next_values,
)

_ESCAPES_PER_TOKEN = 4

Encode = Callable[[Tensor], tuple[Tensor, Tensor]]
"""A function from a text to its target ids, with the end id, and their number."""


@dataclass(frozen=True)
class SentenceWriter:
    """The steps that follow the search in a pass.

    Besides the outputs of `read` and `tokenize`, their table holds one result of the search: its
    `tokens`, `length`, `truncated`, `token_scores` and, if the decoder attends, `attention`.

    Attributes:
        reader: The step that read the sentence.
        limit: Decides whether an output was cut short.
        banned: The phrases that no output may spell.
    """

    reader: SentenceReader
    limit: LengthLimit = DEFAULT_LENGTH_LIMIT
    banned: Sequence[str] = ()

    def write(self, table: Table) -> dict[str, Tensor]:
        """Returns the pass's `output` and its `fault`."""
        text, fault = input_text(table), input_fault(table)
        gap, sentence = _parts(text, table)
        is_searched = (table["is_read"] > 0) & ops.equal(fault, 0)
        length = table["length"] * as_int(is_searched)
        draft, is_unspelt = self._draft(table, length)
        is_banned = find_banned(self.banned, draft.characters) >= 0
        answer, is_reordered = draft.text, False
        if self.reader.masks:
            answer, is_reordered = self._restore(draft, sentence, table, length)

        has_result = is_searched & (table["count"] > 0)
        is_answered = has_result & ~is_banned
        # A sentence that a translator cannot answer stays as it is, so that no tag is lost.
        is_copied = ops.where(is_searched | (fault > 0), table["copies_failures"] > 0, True)
        is_copied &= ~has_result
        answer = append_end(answer[: last_index(answer) * as_int(is_answered)])
        sentence = sentence[: last_index(sentence) * as_int(is_copied)]
        # Chinese puts no space between its sentences, but English does.
        needs_space = is_answered & (table["lacks_space"] > 0) & (answer[0] < 0x80)
        output = ops.concatenate(
            [gap, ops.full((1,), SPACE, "int32")[: as_int(needs_space)], sentence, answer]
        )

        end_score = gather_clamped(table["token_scores"], length)
        is_cut = (table["truncated"] > 0) & self.limit.is_cut_short(length, end_score)
        fault = first_fault(
            (~is_searched, fault),
            (~has_result, Fault.NO_OUTPUT),
            (is_banned, Fault.BANNED),
            (table["num_unknown"] > 0, Fault.UNKNOWN_TEXT),
            (is_reordered, Fault.REORDERED),
            (is_unspelt, Fault.UNSPELT),
            (is_cut, Fault.CUT_SHORT),
        )
        outputs = {"output": output, "output_length": last_index(output), "fault": fault}
        return outputs | {"is_unspelt": is_unspelt}

    def revise(self, encode: Encode, table: Table) -> dict[str, Tensor]:
        """Returns the `prefix` of a second, forced search if the result lacks a glossary's term.

        The prefix is the whole result with the terms put in. A network that goes on freely after a
        word that it did not choose tends to add its own, or to lose its way. So the second search
        only scores the new output, checks it against the constraints, and aligns it.
        """
        codec, length = self.reader.codec, table["length"]
        _, sentence = _parts(input_text(table), table)
        restore, alignment = self._restorer(table), self._alignment(table, length)
        draft, is_lacking = restore(
            self._draft(table, length)[0], sentence, alignment, terms_only=True
        )
        prefix, size = encode(draft.text)
        # If the tokens cannot be forced, `write` puts the terms in as text.
        is_spelt = ~ops.any(ops.equal(prefix, _unknown_id(codec))) & is_utf8(draft.text)
        is_first = (table["is_revised"] < 1) & (table["count"] > 0) & (table["truncated"] < 1)
        repeats = (
            is_lacking
            & is_first
            & is_spelt
            & (size <= self.limit.max_length(codec.max_target_length))
        )
        return {"prefix": prefix, "prefix_length": size * as_int(repeats), "is_revised": repeats}

    def is_banned(self, table: Table) -> Tensor:
        """Returns whether the result spells a banned phrase."""
        return find_banned(self.banned, self._draft(table, table["length"])[0].characters) >= 0

    def max_output_size(self, steps: int) -> int:
        """Returns the most bytes that a pass can write, if a result has at most `steps` tokens."""
        codec, glossary = self.reader.codec, self.reader.terms
        spellings = spellings_of(codec.target_tokenizer, codec.target_vocabulary_size)
        size = self.reader.window + steps * spellings.longest + 2 * MAX_SPANS + 1
        size += steps * _ESCAPES_PER_TOKEN * len("&#8217;")
        terms = min(MAX_SPANS, codec.max_source_length)
        return size + (terms * glossary.translations.longest if glossary else 0)

    def _draft(self, table: Table, length: Tensor) -> tuple[Draft, Tensor]:
        """Returns the text of the result's first `length` tokens, and whether it lacks a letter."""
        codec = self.reader.codec
        tokenizer = codec.target_tokenizer
        ids = table["tokens"][:length]
        draft = Draft(*spellings_of(tokenizer, codec.target_vocabulary_size).join(ids))
        is_unspelt = ops.array(False)
        if _unknown_id(codec) >= 0:
            is_lost = ops.equal(gather(append_end(ids, 0), draft.origins), _unknown_id(codec))
            if self.reader.masks:
                prefixes = (codec.task_prefix, *codec.translation_prefixes)
                language = gather_clamped(ops.array([*map(language_of, prefixes)]), table["task"])
                draft = Draft(restore_letters(draft.text, as_int(language)), draft.origins)
            is_lost &= ops.equal(draft.text, INVALID_BYTE)
            draft, is_unspelt = draft.only(~is_lost), ops.any(is_lost)

        positions = indices_of(draft.text)
        if type(tokenizer) is Tokenizer:  # Only the space that it put before the text is dropped.
            is_added = ops.equal(draft.text, SPACE) & (positions < len(tokenizer.line_prefix))
            return draft.only(~is_added), is_unspelt
        seen = count_before(is_non_space(draft.text))
        return draft.only((next_values(seen) > 0) & (seen < seen[-1])), is_unspelt

    def _restore(
        self, draft: Draft, sentence: Tensor, table: Table, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the text of `draft` with all the spans, and whether fields changed places."""

        def restore() -> tuple[Tensor, Tensor]:
            alignment = self._alignment(table, length)
            whole, _ = self._restorer(table)(draft, sentence, alignment)
            is_reordered = reorders_fields(whole, sentence, alignment.spans)
            whole = restore_capitals(whole, alignment, table["in_capitals"] > 0)
            whole = restore_tags(whole, sentence, alignment)
            return restore_escapes(whole, sentence, alignment.spans).text, is_reordered

        has_spans = (table["num_spans"] > 0) | (table["in_capitals"] > 0)
        has_spans &= (table["is_read"] > 0) & (input_fault(table) < 1)
        text, is_reordered = ops.cond(has_spans, restore, lambda: (draft.text, has_spans))
        return text, is_reordered

    def _restorer(self, table: Table) -> LiteralRestorer:
        return LiteralRestorer(self.reader.terms, "attention" in table, table.get("settled", 0))

    def _alignment(self, table: Table, length: Tensor) -> Alignment:
        spans = Spans.unpacked(table["spans"], table["num_spans"])
        widths = table["widths"][: ops.maximum(table["num_tokens"], 1)]
        return Alignment.of(table.get("attention"), length, widths, spans)


def _parts(text: Tensor, table: Table) -> tuple[Tensor, Tensor]:
    """Returns the bytes of the gap before the sentence, and the sentence as a text."""
    start = table["start"]
    return text[table["gap_start"] : start], append_end(text[start : table["stop"]])


def _unknown_id(codec: Codec) -> int:
    """Returns the id of the target's unknown token, or -1."""
    unknown_id = codec.target_tokenizer.unknown_id if codec.target_tokenizer else None
    return -1 if unknown_id is None else unknown_id


@lru_cache(maxsize=8)
def spellings_of(tokenizer: Tokenizer | None, size: int) -> StringTable:
    """Returns the bytes of each of `size` ids, with `LOST_LETTER` for the unknown token."""
    spellings = tokenizer.spellings() if tokenizer else []
    if tokenizer and tokenizer.unknown_id is not None:
        spellings[tokenizer.unknown_id] = LOST_LETTER
    return StringTable(spellings + [b""] * (size - len(spellings)))
