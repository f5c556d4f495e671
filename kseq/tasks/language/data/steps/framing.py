"""A conversation's memory, and the step that makes a prompt of it and the new text."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kseq.tasks.language.data.steps.shared import (
    ASSISTANT,
    CHAT,
    LINE,
    REPLIES,
    SYSTEM,
    USER,
    WORDS,
    Settings,
    joined,
    one_of,
    places,
)
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.vectors import as_int, gather_clamped

HEADER = 4
"""The numbers in the array `memory` before its tokens."""


class Memory(NamedTuple):
    """The messages or lines so far, which a host carries from one job to the next.

    Attributes:
        size: The number of tokens.
        kept: How many at the start are never forgotten: those of the opening system message.
        speaker: Who wrote last, or 0.
        forgotten: The exchanges or lines that have been dropped.
        marked: Twice each token's id, plus 1 where an exchange or a line starts.
    """

    size: Tensor
    kept: Tensor
    speaker: Tensor
    forgotten: Tensor
    marked: Tensor

    @classmethod
    def unpack(cls, memory: Tensor, settings: Settings) -> "Memory":
        """Reads the array `memory`. Whatever is out of range is made harmless."""
        size = ops.clip(memory[0], 0, settings.capacity)
        marked = ops.clip(memory[HEADER:], 0, 2 * settings.vocabulary_size - 1)
        kept, speaker = ops.clip(memory[1], 0, size), ops.clip(memory[2], 0, LINE)
        return cls(size, kept, speaker, memory[3], marked)

    def pack(self) -> Tensor:
        return ops.concatenate([ops.stack([as_int(x) for x in self[:HEADER]]), self.marked])


@dataclass(frozen=True)
class Framer:
    """Puts the template's ids around a text's ids, after the conversation so far."""

    settings: Settings
    is_stepwise: bool  # If not, the search reads the prompt itself.

    def frame(
        self, tokens: Tensor, length: Tensor, memory: Tensor, answer: Tensor, role: Tensor
    ) -> Entries:
        """Adds a message to the memory, and makes the prompt for whatever is to follow it."""
        settings, old = self.settings, Memory.unpack(memory, self.settings)
        template, capacity = settings.template, settings.capacity
        count, answers = length - 1, ops.equal(role, 0)  # `tokenize` appends the end id.
        suggests, replies = (answers & ops.equal(answer, kind) for kind in (WORDS, REPLIES))
        asker = ops.where(replies & ops.equal(old.speaker, LINE), LINE, USER)
        asks = (answers & ops.equal(answer, CHAT)) | (replies & (count > 0))
        writer = ops.where(asks, asker, ops.clip(role, 0, LINE))
        speaker, is_added = ops.where(writer > 0, writer, old.speaker), writer > 0

        with_system = (*settings.prompt_start, *template.default_system)
        openings = [settings.prompt_start] * 2 + [with_system] * 2 + [settings.line_start]
        is_line = ops.equal(speaker, 0) & (suggests | ops.equal(count, 0))
        opening, opening_size = one_of(openings, ops.where(is_line, LINE, speaker))
        opening_size *= as_int(ops.equal(old.size, 0))
        head = one_of([(), *template.heads, ()], writer)
        tail = one_of([(), *template.tails, (settings.end_id,)], writer)
        message, message_size = joined(capacity, head, (tokens, count * as_int(is_added)), tail)
        # What is suggested or continued in a conversation is the assistant's next message.
        is_chat = answers & (speaker > 0) & (speaker <= ASSISTANT)
        cue = one_of([(), template.head("assistant")], as_int(is_chat))
        typed = tokens, count * as_int(~is_added)

        added = opening_size + message_size + cue[1] + typed[1]
        cut, dropped = self._cut(old, added)
        opens_exchange = ops.equal(writer, USER) | ops.equal(writer, LINE)
        marks = as_int(opens_exchange & ops.equal(places(capacity), 0))
        marked, size = joined(
            capacity,
            (2 * opening, opening_size),
            (old.marked, old.kept),
            (gather_clamped(old.marked, places(capacity) + cut), old.size - cut),
            (2 * message + marks, message_size),
        )
        prompt, prompt_size = joined(capacity, (marked // 2, size), cue, typed)
        kept = opening_size + message_size * as_int(ops.equal(writer, SYSTEM))
        kept = ops.where(old.size > 0, old.kept, kept)
        new = Memory(size, kept, speaker, old.forgotten + dropped, marked)

        is_too_long = prompt_size > settings.max_prompt
        has_no_answer = ~answers | is_too_long | (replies & ops.equal(speaker, 0))
        is_remembered = ~is_too_long & is_added & ~replies
        return {
            "memory": ops.where(is_remembered, new.pack(), memory),
            "forgotten": ops.where(is_remembered, new.forgotten, old.forgotten),
            "prompt": prompt,
            "prompt_size": prompt_size,
            "sequence": prompt,
            "size": prompt_size,
            "scored": prompt_size,
            "fault": first_fault((is_too_long, Fault.TOO_LONG)),
            "next": {
                "finish": has_no_answer,
                "propose": replies,
                "choose": ~suggests & (not self.is_stepwise),
            },
        }

    def _cut(self, old: Memory, added: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the first old token that stays, after the kept ones, and the exchanges before it.

        A full context is emptied by half, since all that stays has to be read again.
        """
        at, limit = places(self.settings.capacity), self.settings.max_prompt
        is_start = ops.equal(old.marked % 2, 1) & (at >= old.kept) & (at < old.size)
        sizes = old.kept + old.size - at + added
        is_last = ops.equal(at, ops.max(ops.where(is_start, at, -1)))
        suits = is_start & ((sizes <= limit // 2) | (is_last & (sizes <= limit)))
        cut = ops.min(ops.where(suits, at, old.size))
        cut = ops.where(old.size + added <= limit, old.kept, cut)
        return cut, ops.sum(as_int(is_start & (at < cut)))


def with_answer(memory: Tensor, sequence: Tensor, size: Tensor, settings: Settings) -> Tensor:
    """Returns `memory` with the answer that follows it in `sequence[:size]`, which it closes."""
    old, at = Memory.unpack(memory, settings), places(settings.capacity)
    tail = np.array(settings.template.tail("assistant"), "int32")
    tokens, closed_size = joined(settings.capacity, (sequence, size), (tail, len(tail)))
    marked = 2 * tokens + ops.where(at < old.size, old.marked % 2, 0)
    return old._replace(size=closed_size, speaker=ASSISTANT, marked=marked).pack()
