"""The steps that tokenise the user's phrases once in a job, and write the one that was accepted.

`phrase_tokens` has the tokens of all lines, with a 0 before and after each line.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.steps.ctc_tokens import TokenFacts, TokenSet
from kseq.tasks.speech.data.steps.writing import TimedDetokenizer
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.code_points import insert_before
from kseq.text.job import FLOAT, Entries, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import input_text
from kseq.text.unicode import NEW_LINE, SPACE, append_end, is_non_space, is_utf8, strip_to_mask
from kseq.text.vectors import (
    as_int,
    count_before,
    gather,
    indices_of,
    last_index,
    look_up,
    next_values,
    previous_values,
    where_true,
)

THRESHOLD = 0.5
PHRASE_BYTES = 1 << 16
"""The most bytes, and the most tokens, in a file's list of phrases."""

_CASES = 3  # As given, in lower case, and in upper case.


@dataclass(frozen=True)
class PhraseList:
    """The steps that read the choices `phrases` and `threshold`.

    Attributes:
        tokenizer: The model's tokenizer.
        facts: The facts of its vocabulary.
        encode: Maps a text to its ids, followed by one more.
        capacity: The most bytes, and the most tokens, in the list.
        detokenizer: Owns the `output`, which a phrase must fit.
    """

    tokenizer: Tokenizer
    facts: TokenFacts
    encode: Callable[[Tensor], Tensor]
    capacity: int
    detokenizer: TimedDetokenizer

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        lists = dict.fromkeys(("phrases", "phrase_tokens"), integers(self.capacity))
        return lists | {"threshold": FLOAT, "confidence": FLOAT}

    def spell(self, phrases: Tensor, phrases_length: Tensor) -> Entries:
        """Tokenises each line as given or, if the vocabulary cannot spell that, in another case."""
        text = input_text({"input": phrases, "input_length": phrases_length})
        is_readable = (phrases_length <= self.capacity) & is_utf8(text)
        given = _spaced(append_end(text[: ops.where(is_readable, last_index(text), 0)]))
        lines, cases = ops.cumsum(as_int(ops.equal(given, NEW_LINE)), axis=0), Characters(given)
        lower, upper = cases.lower, cases.upper
        is_byte = np.array([*map(self.tokenizer.is_byte, range(self.tokenizer.vocabulary_size))])
        is_break = TokenSet(self.tokenizer.spellings(), lambda spelling: b"\n" in spelling)

        def attempt(tried: Tensor, text: Tensor, *_: Tensor) -> tuple[Tensor, ...]:
            tokens = self._without_margins(self.encode(text), is_break)
            unspelt = look_up(is_byte, tokens)
            token_lines = ops.cumsum(as_int(tokens < 1), axis=0)
            has_failed = gather(ops.scatter(token_lines[:, None], unspelt, ops.shape(given)), lines)
            text = ops.where(has_failed > 0, ops.where(tried > 0, upper, lower), text)
            return tried + 1, text, tokens, ops.max(unspelt)

        *_, tokens, unspelt = ops.while_loop(
            lambda tried, _, __, unspelt: (tried < _CASES) & (unspelt > 0),
            attempt,
            (0, given, given, 1),
        )
        is_bad = (unspelt > 0) | (ops.max(tokens) < 1) | (ops.length(tokens) > self.capacity)
        return {
            "phrase_tokens": tokens,
            "phrase_tokens_length": ops.where(is_bad, 0, ops.length(tokens)),
            "has_bad_phrases": is_bad,
            "next": {"feed": True},
        }

    def _without_margins(self, ids: Tensor, is_break: TokenSet) -> Tensor:
        """Returns the tokens of `_spaced` lines, with one 0 for each line break and its spaces."""
        ids = ids[:-1]
        breaks = is_break(ids)
        is_margin = next_values(breaks)
        if not self.tokenizer.line_prefix:
            is_margin |= previous_values(breaks)
        kept = where_true(breaks | ~(is_margin & self.facts.is_space(ids)))
        return gather(ops.where(breaks, 0, ids), kept)

    def answer(
        self,
        phrases: Tensor,
        phrases_length: Tensor,
        threshold: Tensor,
        threshold_length: Tensor,
        best_line: Tensor,
        best_confidence: Tensor,
        segment_count: Tensor,
        has_answered: Tensor,
    ) -> Entries:
        """Puts the accepted phrase, or nothing, in place of the utterance's `output`."""
        text = input_text({"input": phrases, "input_length": phrases_length})
        in_line = ops.equal(count_before(ops.equal(text, NEW_LINE)) + 1, best_line)
        line = gather(text, where_true(in_line))
        line = strip_to_mask(line, is_non_space(line))
        least = ops.where(threshold_length > 0, threshold, THRESHOLD)
        is_accepted = (segment_count > 0) & (best_line > 0) & (best_confidence >= least)
        space = as_int(has_answered > 0)
        length = ops.minimum(space + last_index(line), len(self.detokenizer.buffers["output"]))
        return {
            "output": ops.concatenate([np.array([SPACE], "int32"), line])[1 - space :],
            "output_length": ops.where(is_accepted, length, 0),
            "matched": segment_count > 0,
            "confidence": best_confidence,
            "has_answered": (has_answered > 0) | is_accepted,
            "best_line": 0,
            "best_confidence": 0.0,
        }


def _spaced(text: Tensor) -> Tensor:
    """Returns `text` between two line breaks, with exactly one space between words and breaks."""
    newline = np.array([NEW_LINE], "int32")
    text = append_end(ops.concatenate([newline, text[:-1], newline]))
    is_visible, is_break = is_non_space(text), ops.equal(text, NEW_LINE)
    is_spaced = (is_break & (indices_of(text) > 0)) | (is_visible & ~previous_values(is_visible))
    kept = where_true(is_visible | is_break)
    return insert_before(gather(text, kept), gather(is_spaced, kept), SPACE)
