"""The first and the last step of a pass, which take the host's text and say how far the job is."""

from dataclasses import dataclass

import numpy as np

from kseq.data.tokenizers.json_tokenizer import JsonTokenizer
from kseq.tasks.language.data.steps.shared import (
    CHAT,
    DEFAULT_RESULTS,
    MAX_RESULTS,
    MAX_SEED,
    SYSTEM,
    WORDS,
    Settings,
    joined,
)
from kseq.tasks.language.data.steps.words import APOSTROPHES, MAX_WORD_BYTES
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.job import Entries
from kseq.text.ops import Tensor
from kseq.text.protocol import BYTES_PER_TOKEN, Fault, first_fault, input_fault, input_text
from kseq.text.unicode import NEW_LINE, SPACE, is_utf8
from kseq.text.vectors import as_int, first_true, gather_clamped, indices_of, last_index

_TEMPLATE_TOKENS = 32  # The room that typed text leaves for the tokens before it.


@dataclass(frozen=True)
class Reader:
    """Checks the input and the choices, and finds the text to tokenize."""

    settings: Settings

    @property
    def window(self) -> int:
        """The most bytes in an input."""
        return BYTES_PER_TOKEN * self.settings.max_prompt

    def read(
        self,
        input: Tensor,
        input_length: Tensor,
        final: Tensor,
        answer: Tensor,
        role: Tensor,
        seed: Tensor,
        results: Tensor,
        results_length: Tensor,
        is_writing: Tensor,
    ) -> Entries:
        """Starts a job, or goes on with its answer."""
        goes_on, is_whole = is_writing > 0, final > 0
        text = input_text({"input": input, "input_length": ops.where(goes_on, 0, input_length)})
        characters, size = Characters(text), last_index(text)
        is_typed = ops.equal(answer, WORDS) & ops.equal(role, 0)
        start, stop, lead, lead_size = self._typed(characters)
        start, stop = ops.where(is_typed, start, 0), ops.where(is_typed, stop, size)

        results = ops.where(results_length > 0, results, np.float32(DEFAULT_RESULTS))
        fault = first_fault(
            (~is_whole & (input_length >= self.window), Fault.TOO_LONG),
            (is_whole & ~is_utf8(text), Fault.BAD_TEXT),
            (
                ~(_is_whole(seed, 0, MAX_SEED) & _is_whole(results, 1, MAX_RESULTS)),
                Fault.BAD_NUMBER,
            ),
        )
        is_blank = ops.all(characters.is_space | (indices_of(text) >= size))
        is_message = ops.where(role > 0, role > SYSTEM, ops.equal(answer, CHAT))
        has_no_answer = (is_message & is_blank) | (is_typed & (lead_size > MAX_WORD_BYTES))
        if not isinstance(
            self.settings.tokenizer, JsonTokenizer
        ):  # It was learnt from single lines.
            text = ops.where(is_typed & ops.equal(text, NEW_LINE), SPACE, text)
        return {
            "bytes": text[start:],
            "length": stop - start,
            "lead": lead,
            "lead_size": lead_size,
            "wanted": as_int(ops.where(fault > 0, np.float32(1), results)),
            "output_length": 0,
            "fault": fault,
            "next": {"advance": goes_on, "finish": ~is_whole | (fault > 0) | has_no_answer},
        }

    def _typed(self, text: Characters) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Finds the part of the text before the word that is being typed.

        Returns:
            Its start and its stop; and the bytes with which that word's tokens must begin, with
            their count.
        """
        at, size = indices_of(text.text), last_index(text.text)

        def after_last(mask: Tensor) -> Tensor:
            return ops.max(ops.where(mask & (at < size), at + 1, 0))

        run = after_last(~(text.is_wordy | text.are_among(APOSTROPHES)))
        stem = first_true((at >= run) & text.is_wordy)
        # A long text loses its start in jumps, so that most keystrokes find it in the cache.
        most = max(self.settings.max_prompt - _TEMPLATE_TOKENS, self.settings.max_prompt // 2)
        jump = most // 2 + 1
        dropped = (ops.maximum(stem - most, 0) + jump - 1) // jump * jump
        start = ops.minimum(first_true((at >= dropped) & ~text.continues_word), stem)

        opens_text = after_last(~text.is_space & (at < stem)) <= start
        follows_space = gather_clamped(text.is_space, stem - 1) | ops.equal(stem, size)
        first_space = bool(getattr(self.settings.tokenizer, "line_prefix", ""))
        space = (
            np.array([SPACE], "int32"),
            as_int(ops.where(opens_text, first_space, follows_space)),
        )
        return start, stem, *joined(MAX_WORD_BYTES, space, (text.text[stem:], size - stem))


def finish(
    input_length: Tensor, final: Tensor, is_writing: Tensor, fault: Tensor, status: Tensor
) -> Entries:
    """Ends a pass. The input counts as consumed once all of its answer is written."""
    fault = input_fault({"fault": fault, "status": status})
    done = (fault > 0) | ((final > 0) & ops.equal(is_writing, 0))
    return {"fault": fault, "done": done, "consumed": input_length * as_int(done)}


def _is_whole(number: Tensor, lowest: int, highest: int) -> Tensor:
    return (number >= lowest) & (number <= highest) & ops.equal(ops.floor(number), number)
