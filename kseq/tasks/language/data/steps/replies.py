"""Smart replies: the best of a list, each scored as a whole.

The likeliest reply is short and bland, whatever was said. So each is scored twice, after the
conversation and after nothing, and is ranked by how much the conversation raises its probability.
"""

from dataclasses import dataclass

import numpy as np

from kseq.tasks.language.data.steps.framing import Memory
from kseq.tasks.language.data.steps.shared import (
    LINE,
    MAX_REPLIES,
    MAX_REPLIES_BYTES,
    MAX_RESULTS,
    Settings,
    joined,
    one_of,
    places,
)
from kseq.text import ops
from kseq.text.job import Entries
from kseq.text.ops import Tensor
from kseq.text.protocol import Fault, first_fault, input_text
from kseq.text.unicode import NEW_LINE, is_non_space
from kseq.text.vectors import (
    as_int,
    gather_clamped,
    indices_of,
    last_index,
    next_true,
    next_values,
    previous_true,
    previous_values,
    repeat,
    where_true,
)

PRIOR_WEIGHT = 0.9
"""The power of its prior by which a reply's probability is divided, tuned on Self-dialogue."""

_UNLISTED = np.float32(-1e30)


@dataclass(frozen=True)
class Ranker:
    """Sends each reply through `tokenize`, `place` and `advance`, and then picks the best."""

    settings: Settings

    def propose(
        self,
        replies: Tensor,
        replies_length: Tensor,
        proposed: Tensor,
        read_scores: Tensor,
        reply_scores: Tensor,
    ) -> Entries:
        """Notes the score of the last reply, and finds the next."""
        text, starts, stops = _lines(replies, replies_length)
        count = last_index(starts)
        is_bad = (count < 1) | (count > MAX_REPLIES) | (replies_length > MAX_REPLIES_BYTES)
        is_last = ops.equal(places(MAX_REPLIES), (proposed - 1) % ops.maximum(count, 1))
        weight = ops.where(proposed > count, np.float32(-PRIOR_WEIGHT), np.float32(1))
        start, stop = (ops.gather(x, proposed % ops.maximum(count, 1)) for x in (starts, stops))
        return {
            "reply_scores": reply_scores
            + ops.cast(is_last, "float32") * weight * ops.sum(read_scores),
            "read_scores": np.float32(0),
            "proposed": proposed + 1,
            "is_alone": proposed >= count,
            "bytes": text[start:],
            "length": stop - start,
            "fault": first_fault((is_bad, Fault.BAD_PHRASES)),
            "next": {"finish": is_bad, "tokenize": proposed < 2 * count},
        }

    def place(
        self,
        tokens: Tensor,
        length: Tensor,
        prompt: Tensor,
        prompt_size: Tensor,
        memory: Tensor,
        proposed: Tensor,
        is_alone: Tensor,
    ) -> Entries:
        """Puts a reply's tokens after the prompt, or after nothing. Other text goes to `frame`."""
        settings, is_reply = self.settings, proposed > 0
        unprompted = (*settings.prompt_start, *settings.template.head("assistant"))
        is_line = ops.equal(Memory.unpack(memory, settings).speaker, LINE)
        bare, bare_size = one_of([unprompted, settings.line_start], as_int(is_line))
        before = (prompt, prompt_size * (1 - is_alone)), (bare, bare_size * is_alone)
        sequence, size = joined(settings.capacity, *before, (tokens, length))
        is_too_long = is_reply & (length - 1 > settings.max_answer)
        return {
            "sequence": sequence,
            "size": size - 1,  # The end token is scored, and need not be read.
            "scored": size - length,
            "fault": first_fault((is_too_long, Fault.BAD_PHRASES)),
            "next": {"finish": is_too_long, "advance": is_reply},
        }


def pick(replies: Tensor, replies_length: Tensor, reply_scores: Tensor, wanted: Tensor) -> Entries:
    """Writes the best replies, one on each line."""
    text, starts, stops = _lines(replies, replies_length)
    scores = ops.where(places(MAX_REPLIES) < last_index(starts), reply_scores, _UNLISTED)
    best, index = ops.top_k(scores, MAX_RESULTS)
    count = ops.minimum(wanted, last_index(starts))
    starts, stops = (gather_clamped(x, index) for x in (starts, stops))
    sizes = (stops - starts + 1) * as_int(places(MAX_RESULTS) < count)
    ranks, offsets = repeat(sizes)
    is_break = ops.equal(offsets + 1, ops.gather(sizes, ranks))
    return {
        "output": ops.where(
            is_break, NEW_LINE, ops.gather(text, ops.gather(starts, ranks) + offsets)
        ),
        "output_length": ops.sum(sizes) - 1,
        "count": count,
        "index": index,
        "ranking": best,
        "confidence": ops.exp(best - best[0]) / ops.sum(ops.exp(scores - best[0])),
    }


def _lines(replies: Tensor, length: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the text, and the bounds of each line that is not blank, and then of its end."""
    text = input_text({"input": replies, "input_length": length})
    is_filled = is_non_space(text)
    is_stop = is_filled | ops.equal(text, NEW_LINE)
    follows_text = previous_values(ops.gather(is_filled, previous_true(is_stop)))
    precedes_text = next_values(ops.gather(is_filled, next_true(is_stop)))
    starts, lasts = where_true(is_filled & ~follows_text), where_true(is_filled & ~precedes_text)
    return text, starts, lasts + as_int(indices_of(lasts) < last_index(lasts))
