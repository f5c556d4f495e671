"""What the steps of a Transformer's job share: the choices, the limits and the table's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from kseq.data.results import LengthLimit
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.language.data.chat_template import ROLES, ChatTemplate
from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.protocol import FAULT_MESSAGES, Fault
from kseq.text.strings import StringTable
from kseq.text.vectors import gather_clamped

ANSWERS = ("continuation", "chat", "words", "replies")
CHAT, WORDS, REPLIES = 2, 3, 4  # As a table counts `ANSWERS`.

SPEAKERS = (*ROLES, "line")
SYSTEM, USER, ASSISTANT, LINE = 1, 2, 3, 4  # As a table counts `SPEAKERS`.

MAX_SEED = 2**24  # The last whole number that the protocol's float32 holds exactly.
MAX_RESULTS, DEFAULT_RESULTS = 16, 3
MAX_REPLIES, MAX_REPLIES_BYTES = 1000, 65_536

CHOICES = {
    "answer": {"values": list(ANSWERS), "default": ANSWERS[0]},
    "role": {"values": list(SPEAKERS), "default": None},
    "seed": {"kind": "number"},
    "results": {"kind": "number"},
    "replies": {"kind": "text"},
}


_OWN_FAULTS = {
    Fault.BAD_NUMBER: f"The seed is a whole number from 0 to {MAX_SEED}, and results from 1 to "
    f"{MAX_RESULTS}.",
    Fault.BAD_PHRASES: f"The list of replies is blank, has over {MAX_REPLIES:,} lines or "
    f"{MAX_REPLIES_BYTES:,} bytes, or has one that is longer than the model writes.",
}
FAULTS = ["", *(FAULT_MESSAGES | _OWN_FAULTS).values()]
"""The sentence for each fault."""


def check_seed(seed: int) -> int:
    """Returns `seed`, or raises `ValueError` if the protocol cannot carry it."""
    if not isinstance(seed, Integral) or not 0 <= seed <= MAX_SEED:
        raise ValueError(f"seed is a whole number from 0 to {MAX_SEED}, not {seed!r}.")
    return seed


@dataclass(frozen=True)
class Settings:
    """What the steps know of a model.

    Attributes:
        tokenizer: The tokenizer.
        vocabulary_size: The number of ids that the network scores.
        prompt_start: The ids before any text.
        template: The ids around each message.
        max_prompt: The most tokens before an answer.
        max_answer: The most tokens in an answer, without its end token.
        limit: The rule that says whether an answer was cut short.
        banned: The phrases that no answer or suggestion may spell.
    """

    tokenizer: Tokenizer
    vocabulary_size: int
    prompt_start: tuple[int, ...]
    template: ChatTemplate
    max_prompt: int
    max_answer: int
    limit: LengthLimit
    banned: Sequence[str]

    @property
    def end_id(self) -> int:
        return self.tokenizer.special_ids.end

    @property
    def pad_id(self) -> int:
        return self.tokenizer.special_ids.pad

    @property
    def line_start(self) -> tuple[int, ...]:
        """The ids before a text's first line. The first word needs something to follow."""
        return self.prompt_start or (self.end_id,)

    @property
    def capacity(self) -> int:
        """The most tokens in a prompt and its answer, with the ids that close the answer."""
        return self.max_prompt + self.max_answer + len(self.template.tail("assistant"))

    @cached_property
    def spellings(self) -> list[bytes]:
        """The bytes of each id. Special ids have none."""
        spellings = self.tokenizer.spellings()
        return spellings + [b""] * (self.vocabulary_size - len(spellings))

    @cached_property
    def pieces(self) -> StringTable:
        return StringTable(self.spellings)


def places(size: int) -> np.ndarray:
    """Returns the indices of a buffer of this size."""
    return np.arange(size, dtype="int32")


def joined(size: int, *parts: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns a buffer with the first `count` of each `(values, count)`, and the sum of the counts.

    Whatever does not fit is left out. Unlike slices, no part can be an empty tensor.

    >>> values, count = joined(4, (np.int32([5, 6]), 1), (np.int32([7]), 0), (np.int32([8, 9]), 2))
    >>> values.tolist(), count
    ([5, 8, 9, 0], 3)
    """
    buffer, start = np.zeros(size, "int32"), 0
    for values, count in parts:
        offsets = places(size) - start
        is_inside = (offsets >= 0) & (offsets < count)
        buffer, start = ops.where(is_inside, gather_clamped(values, offsets), buffer), start + count
    return buffer, start


def one_of(options: Sequence[Sequence[int]], index: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the ids of `options[index]` in a buffer, and their count, as `joined` takes them."""
    counts = np.array([*map(len, options)], "int32")
    table = np.array([[*ids, *[0] * (1 + counts.max() - len(ids))] for ids in options], "int32")
    return ops.gather(table, index), ops.gather(counts, index)
