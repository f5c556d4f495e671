"""Graph operations that put a task prefix before a text, as `kseq.data.prefixes` does."""

from collections.abc import Sequence

import numpy as np

from kseq.text import ops
from kseq.text.ops import Tensor
from kseq.text.strings import StringTable
from kseq.text.unicode import is_non_space, strip_to_mask
from kseq.text.vectors import first_true, gather_clamped, indices_of, look_up


def with_prefix(text: Tensor, default: str, known: Sequence[str]) -> Tensor:
    """Returns `text` with a task prefix at its start.

    If the text already starts with a `known` prefix, in any letter case, that prefix is used in its
    standard spelling. Otherwise `default` is used.
    """
    task, size = find_prefix(text, default, known)
    rest = strip_to_mask(text, is_non_space(text) & (indices_of(text) >= size))
    return add_task_prefix(rest, task, default, known)


def find_prefix(text: Tensor, default: str, known: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Returns the task and the size of the prefix with which `text` starts, or zeros.

    The task of a `known` prefix is its number, counted from 1. That of `default` is 0.
    """
    # Each byte must match one of a choice's two spellings. The last choice matches any text.
    spellings = [*map(_in_both_cases, known), (f"{default} ".encode(),) * 2, (b"", b"")]
    sizes = np.array([len(lower) for lower, _ in spellings])
    padded = [[list(form.ljust(sizes.max())) for form in pair] for pair in spellings]
    lower, upper = np.array(padded, "int32").transpose(1, 0, 2)
    start = gather_clamped(text, ops.arange(sizes.max(), dtype="int32"))
    agrees = ops.equal(start, lower) | ops.equal(start, upper)
    choice = first_true(ops.all(agrees | (np.arange(sizes.max()) >= sizes[:, None]), axis=1))
    return ops.where(choice < len(known), choice + 1, 0), look_up(sizes, choice)


def add_task_prefix(text: Tensor, task: Tensor, default: str, known: Sequence[str]) -> Tensor:
    """Returns `text` after the prefix of `task`, which is numbered as `find_prefix` does it."""
    prefixes = StringTable([f"{name} ".encode() if name else b"" for name in (default, *known)])
    return ops.concatenate([prefixes.join(ops.reshape(task, (1,)))[0][:-1], text])


def _in_both_cases(prefix: str) -> tuple[bytes, bytes]:
    """Returns `prefix` in lower and upper case, as UTF-8 strings whose bytes line up."""
    lower = prefix.lower()
    same_size = (c.upper() if len(c.upper().encode()) == len(c.encode()) else c for c in lower)
    return lower.encode(), "".join(same_size).encode()
