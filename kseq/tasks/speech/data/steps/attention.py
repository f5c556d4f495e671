"""The job of an attention recogniser, whose segments are its windows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kseq.data.results import LengthLimit
from kseq.tasks.speech.data.steps.cutting import Windows
from kseq.tasks.speech.data.steps.writing import TimedDetokenizer
from kseq.text import ops
from kseq.text.job import Entries, Job, floats, integers
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault
from kseq.text.vectors import gather


def attention_job(
    windows: Windows,
    transcribe: Callable[..., Entries],
    spellings: Sequence[bytes],
    max_tokens: int,
    limit: LengthLimit,
) -> Job:
    """Returns the job around the signature `transcribe`, which writes up to `max_tokens`."""
    detokenizer = TimedDetokenizer(spellings, max_tokens, has_words=False)
    steps: dict[str, Callable[..., Entries]] = {
        "transcribe": transcribe,
        "judge": partial(_judge, windows, limit),
        "write": detokenizer.write,
    }
    buffers = {"tokens": integers(max_tokens + 1), "token_scores": floats(max_tokens + 1)}
    return windows.job(steps, buffers | detokenizer.buffers)


def _judge(
    windows: Windows,
    limit: LengthLimit,
    tokens: Tensor,
    length: Tensor,
    token_scores: Tensor,
    truncated: Tensor,
    kept: Tensor,
    excerpt_length: Tensor,
    is_partial: Tensor,
    fault: Tensor,
) -> Entries:
    """Gives each token the window's times, and reports a text that was cut short."""
    start, last = ops.split(
        windows.place_in_input(kept, excerpt_length, np.array([0, 1 << 30], "int32")), 2
    )
    is_cut = (truncated > 0) & limit.is_cut_short(length, gather(token_scores, length))
    return {
        "pieces": tokens,
        "piece_count": length,
        "piece_starts": ops.zeros_like(tokens) + start,
        "piece_ends": ops.ones_like(tokens) + last,
        "fault": first_fault((fault > 0, fault), (is_cut & (is_partial < 1), Fault.CUT_SHORT)),
    }
