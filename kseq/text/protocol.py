"""The parts of the protocol between a file and its host that the tasks share.

`export/FORMAT.md` defines the protocol. A *step* is a function from a table of arrays to new
entries for that table. Its arrays have no batch axis, and a vector may or may not be padded.
"""

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import Any, Final, TypeAlias

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.unicode import append_end, is_non_space
from kseq.text.vectors import as_int, last_index, look_up

Table: TypeAlias = Mapping[str, Tensor]
Step: TypeAlias = Callable[[Table], dict[str, Tensor]]

NORMALIZATION: Final = "NFC"

BYTES_PER_TOKEN = 16
"""The input bytes of `tokenize` per token. A Hindi word needs about 16, an English subword 4."""

INVALID_BYTE = 0xF8
"""A byte that no UTF-8 has, and that has no meaning to any table."""


class Status:
    """The error codes in a signature's output `status`, which is 0 on success."""

    BAD_LENGTH, BAD_VALUE, BAD_TEXT, TOO_LONG, BAD_PAIR = 1, 2, 3, 4, 5


class Fault(IntEnum):
    """What a pass's answer lacks. Hosts know these numbers, so they never change."""

    TOO_LONG = 1
    BAD_TEXT = 2
    CUT_SHORT = 3
    NO_OUTPUT = 4
    UNKNOWN_TEXT = 5
    UNSPELT = 6
    BANNED = 7
    BAD_CHOICE = 8
    REORDERED = 9
    BAD_SOUND = 10
    BAD_NUMBER = 11
    LONG_PROMPT = 12
    BAD_PHRASES = 13
    BAD_PAIR = 14


FAULT_MESSAGES = {
    Fault.TOO_LONG: "The text is longer than the model reads. Shorten it, or split it.",
    Fault.BAD_TEXT: "The bytes are not UTF-8.",
    Fault.CUT_SHORT: "The output is cut short by the model's length limit.",
    Fault.NO_OUTPUT: "The model's constraints and length limits leave no output for this text.",
    Fault.UNKNOWN_TEXT: "The text was read without a part that the vocabulary cannot spell.",
    Fault.UNSPELT: "The output lacks a character that the vocabulary cannot spell.",
    Fault.BANNED: "The output is withheld, as it spells a banned phrase.",
    Fault.BAD_CHOICE: "The model has no such task or language.",
    Fault.REORDERED: "The placeholders have changed places. Number them, as in %1$s or {0}.",
    Fault.BAD_SOUND: "Samples lie between -1 and 1. Some are far larger, or NaN, and are left out.",
    Fault.BAD_NUMBER: "The pause must be above 0, and the threshold from 0 to 1.",
    Fault.LONG_PROMPT: "The prompt is longer than the model reads. Shorten it.",
    Fault.BAD_PHRASES: "The list of phrases is blank, too long, or more than the model can spell.",
    Fault.BAD_PAIR: "The model reads two texts, with one tab between them.",
}
_FAULT_OF_STATUS = np.array(
    [0, Fault.TOO_LONG, Fault.BAD_CHOICE, Fault.BAD_TEXT, Fault.TOO_LONG, Fault.BAD_PAIR]
)


def run_pass(steps: Sequence[Step], table: dict[str, Any]) -> None:
    """Runs one pass as a host does, and puts the outputs of its steps in `table`."""
    step, last = 0, len(steps) - 1
    while step < last:
        table |= (outputs := steps[step](table))
        step = last if outputs.get("status") else int(outputs.get("next", step + 1))
    table |= steps[last](table)


def text_passes(
    steps: Sequence[Step],
    table: dict[str, Any],
    rest: np.ndarray,
    window: int,
    turn: AbstractContextManager[Any],
) -> Iterator[Table]:
    """Runs a job on the bytes `rest` as a host does, and yields `table` after each pass.

    Each pass holds the lock `turn`, as the passes of two jobs must not mix.
    """
    while not table.get("done"):
        size = min(window, len(rest))
        table |= {"input": rest[:size], "input_length": size, "final": size == len(rest)}
        with turn:
            run_pass(steps, table)
        yield table
        rest = rest[table["consumed"] :]


def text_bytes(text: str) -> np.ndarray:
    """Returns the bytes that a host sends for `text`."""
    return np.frombuffer(unicodedata.normalize(NORMALIZATION, text).encode(), "uint8")


def output_of(table: Table) -> str:
    """Returns the text that a pass wrote."""
    length = int(table["output_length"])
    return as_string(table["output"], length) if length else ""


def chosen_entries(choices: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the table with which a job starts. A choice of None is left to the file."""
    table: dict[str, Any] = {}
    for name, value in chosen.items():
        if value is None:
            continue
        if "values" in choices[name]:
            table[name] = choices[name]["values"].index(value) + 1
        elif choices[name]["kind"] == "text":
            text = text_bytes(value) if isinstance(value, str) else np.frombuffer(value, "uint8")
            table |= {name: text, f"{name}_length": len(text)}
        else:
            table |= {name: float(value), f"{name}_length": 1}
    return table


def fitted(values: Any, shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Returns `values` as a signature's input: cut to its size, or filled up with zeros."""
    array, flat = np.zeros(shape, dtype), np.ravel(values)[: math.prod(shape)]
    array.ravel()[: flat.size] = flat
    return array


def as_text(text: str) -> np.ndarray:
    """Returns `text` as the operations of this package take it."""
    return np.asarray(append_end(np.frombuffer(text.encode(), "uint8").astype("int32")))


def as_string(values: np.ndarray, length: int = -1) -> str:
    """Returns the first `length` bytes of `values` as a string; by default, all but the end."""
    return values[:length].astype("uint8").tobytes().decode(errors="replace")


def input_text(table: Table) -> Tensor:
    """Returns the host's `input` as a text. Whatever is out of range is made harmless."""
    values = table["input"][: ops.maximum(table["input_length"], 0)]
    values = append_end(values, 0)
    values = ops.where((values < 0) | (values > INVALID_BYTE), INVALID_BYTE, values)
    return append_end(values[:-1])


def first_fault(*conditions: tuple[Tensor, Tensor]) -> Tensor:
    """Returns the fault of the first `(condition, fault)` whose condition holds, or 0."""
    fault = 0
    for condition, code in reversed(conditions):
        fault = ops.where(condition, int(code) if isinstance(code, Fault) else code, fault)
    return as_int(fault)


def input_fault(table: Table) -> Tensor:
    """Returns the fault for which a pass's input did not reach the network, or 0."""
    of_status = look_up(_FAULT_OF_STATUS, ops.clip(table["status"], 0, Status.BAD_PAIR))
    return ops.where(table["fault"] > 0, table["fault"], of_status)


def read_whole(window: int, last_step: int, table: Table) -> dict[str, Tensor]:
    """The first step of a task that answers its whole input at once, which must fit in `window`."""
    text = input_text(table)
    is_final, is_full = table["final"] > 0, last_index(text) >= window
    is_read = is_final & ops.any(is_non_space(text))
    return {
        "bytes": text,
        "length": last_index(text),
        "is_read": is_read,
        "consumed": last_index(text) * as_int(is_final | is_full),
        "done": is_final | is_full,
        "fault": first_fault((is_full & ~is_final, Fault.TOO_LONG)),
        "status": 0,
        "next": ops.where(is_read, 1, last_step),
    }


def write_whole(answer: Callable[[Table], Tensor], table: Table) -> dict[str, Tensor]:
    """The last step after `read_whole`. `answer` makes a text of the network's outputs."""
    fault, text = input_fault(table), answer(table)
    if "count" in table:  # The network is a search.
        no_output = (table["is_read"] > 0) & (table["count"] < 1)
        fault = first_fault((fault > 0, fault), (no_output, Fault.NO_OUTPUT))
    is_answered = (table["is_read"] > 0) & ops.equal(fault, 0)
    unknown = (is_answered & (table["num_unknown"] > 0), Fault.UNKNOWN_TEXT)
    return {
        "output": text,
        "output_length": last_index(text) * as_int(is_answered),
        "fault": first_fault((fault > 0, fault), unknown),
    }
