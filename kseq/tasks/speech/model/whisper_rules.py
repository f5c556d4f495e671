"""What Whisper may say at each step, as a `Scorer` made from its decoder's.

A ruled-out token scores `IMPOSSIBLE`, and the others keep their log-probabilities.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.search import Scorer
from kseq.search.base import IMPOSSIBLE, take_rows
from kseq.tasks.speech.data.whisper import MAX_OPENING, STAMPS_A_SECOND, WhisperIds


class _Stamps(NamedTuple):
    """Of each hypothesis, before its latest token."""

    after_stamp: Tensor  # (rows,) 1 if the token before was a time, or the opening's last.
    latest: Tensor  # (rows,) The latest time's id, or 0.


def with_rules(scorer: Scorer, ids: WhisperIds, opening: Tensor, length: Tensor) -> Scorer:
    """For one source: say `opening[1:length]`, and then only speech and, if asked, its times."""
    timed = ops.not_equal(ops.take(opening, length - 1), ids.no_stamps)

    def initial_state(beams: int, steps: int) -> Any:
        zeros = ops.zeros((beams,), "int32")
        return scorer.initial_state(beams, steps), _Stamps(zeros, zeros)

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, None]:
        tokens = ops.where(ops.equal(position, 0), opening[0], tokens)
        scores, inner, _ = scorer.step(tokens, position, state[0])
        written = position - (length - 1)
        free, stamps = _timed(
            _speech_only(scores, ids, written), ids, tokens, state[1], written, timed
        )
        due = ops.take(opening, ops.minimum(position + 1, MAX_OPENING - 1))
        is_free = ops.cast(written >= 0, "float32")
        forced = (1 - is_free) * _forced(scores[0], ids, tokens[0], due)
        return is_free * free + forced, (inner, stamps), None

    return replace(
        scorer,
        initial_state=initial_state,
        step=step,
        grow=lambda state, position, count: (scorer.grow(state[0], position, count), state[1]),
        reorder=lambda state, rows: (scorer.reorder(state[0], rows), take_rows(state[1], rows)),
        attends=False,
        prefix_length=length - 1,
        max_prefix_length=MAX_OPENING - 1,
    )


def _forced(scores: Tensor, ids: WhisperIds, token: Tensor, due: Tensor) -> Tensor:
    """Only `due`, at no cost. After the start token it costs the chance that nobody speaks."""
    if ids.languages:
        languages = np.array(list(ids.languages.values()), "int32")
        detected = ops.take(languages, ops.top_k(ops.take(scores, languages), 1)[1][0])
        due = ops.where(due < 0, detected, due)
    speech = ops.log(ops.maximum(1 - ops.exp(scores[ids.no_speech]), 1e-6))
    cost = ops.where(ops.equal(token, ids.start), speech, 0.0)
    return ops.slice_update(ops.minimum(scores, IMPOSSIBLE), due[None], cost[None])


def _speech_only(scores: Tensor, ids: WhisperIds, written: Tensor) -> Tensor:
    tokens = np.arange(scores.shape[1])
    never = np.isin(tokens, ids.banned) | ((ids.end < tokens) & (tokens < ids.first_stamp))
    # One table for both, as each is 200 kB of the file: 1 is banned at first, and 2 always.
    levels = np.where(never, 2, np.isin(tokens, ids.banned_first)).astype("float32")
    return scores + ops.relu(levels - ops.cast(written > 0, "float32")) * IMPOSSIBLE


def _timed(
    scores: Tensor, ids: WhisperIds, tokens: Tensor, before: _Stamps, written: Tensor, timed: Tensor
) -> tuple[Tensor, _Stamps]:
    """Each phrase stands between two times, which never run backwards. Untimed, none is said."""
    text, end, stamps = ops.split(scores, [ids.end, ids.first_stamp], axis=1)
    is_stamp, first = tokens >= ids.first_stamp, ops.equal(written, 0)
    opens, closes = is_stamp & (before.after_stamp > 0), is_stamp & ops.equal(before.after_stamp, 0)
    latest = ops.where(is_stamp, tokens, before.latest)

    # The next phrase may open when the last one closed, but must close later than it opened.
    earliest = ops.cast(latest + 1 - ops.cast(closes, "int32") - ids.first_stamp, "float32")
    last = ops.where(opens | ~timed, -1.0, ops.where(first, float(STAMPS_A_SECOND), np.inf))
    times = np.arange(stamps.shape[1], dtype="float32")
    stamps += IMPOSSIBLE * ops.clip(
        ops.maximum(earliest[:, None] - times, times - last[:, None]), 0, 1
    )

    # Probability is spread over many times, so together they compete with the best word.
    best_word = ops.max(text, axis=1) + IMPOSSIBLE * ops.cast(closes, "float32")
    best_other = ops.exp(ops.maximum(best_word, end[:, 0]))
    must_stamp = timed & (first | (ops.sum(ops.exp(stamps), axis=1) > best_other))
    parts = [
        text + IMPOSSIBLE * ops.cast(must_stamp | closes, "float32")[:, None],
        end + IMPOSSIBLE * ops.cast(must_stamp, "float32")[:, None],
        stamps,
    ]
    return ops.concatenate(parts, axis=1), _Stamps(ops.cast(is_stamp | first, "int32"), latest)
