"""Whisper's decoding rules, as a wrapper of its decoder's `Scorer`.

A ruled-out token scores `IMPOSSIBLE`, and the others keep their log-probabilities.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from kseq.layers.types import Tensor
from kseq.search import Scorer
from kseq.search.base import IMPOSSIBLE, take_rows
from kseq.tasks.speech.data.whisper_ids import MAX_PROMPT, TIMESTAMPS_PER_SECOND, WhisperIds


class _State(NamedTuple):
    """The timestamps that each hypothesis had emitted before its latest token."""

    after_timestamp: Tensor  # (rows,) 1 after a timestamp or the prompt's last token.
    latest: Tensor  # (rows,) The id of the latest timestamp, or 0.


def with_whisper_rules(scorer: Scorer, ids: WhisperIds, prompt: Tensor, length: Tensor) -> Scorer:
    """Returns a scorer for one clip that forces the decoder prompt, and then allows only speech.

    The forced tokens are `prompt[1:length]`. Timestamps follow too, unless the prompt has the token
    that turns them off. The prompt may end in the first timestamp or, without any, in text.
    """
    timed = ~ops.any(ops.equal(prompt, ids.no_stamps) & (ops.arange(MAX_PROMPT) < length))
    stamped = ops.cast(ops.take(prompt, length - 1) >= ids.first_stamp, "int32")

    def initial_state(beams: int, steps: int) -> Any:
        zeros = ops.zeros((beams,), "int32")
        return scorer.initial_state(beams, steps), _State(zeros, zeros)

    def step(tokens: Tensor, position: Tensor, state: Any) -> tuple[Tensor, Any, Tensor | None]:
        tokens = ops.where(ops.equal(position, 0), prompt[0], tokens)
        scores, decoder_state, attention = scorer.step(tokens, position, state[0])
        generated = position - (length - 1)
        speech = _ban_non_speech(scores, ids, generated)
        written = generated + stamped
        free, timestamps = _apply_timestamp_rules(speech, ids, tokens, state[1], written, timed)
        prompt_token = ops.take(prompt, ops.minimum(position + 1, MAX_PROMPT - 1))
        is_free = ops.cast(generated >= 0, "float32")
        forced = (1 - is_free) * _force_token(scores[0], ids, tokens[0], prompt_token)
        return is_free * free + forced, (decoder_state, timestamps), attention

    return replace(
        scorer,
        initial_state=initial_state,
        step=step,
        grow=lambda state, position, count: (scorer.grow(state[0], position, count), state[1]),
        reorder=lambda state, rows: (scorer.reorder(state[0], rows), take_rows(state[1], rows)),
        prefix_length=length - 1,
        max_prefix_length=MAX_PROMPT - 1,
    )


def _force_token(scores: Tensor, ids: WhisperIds, token: Tensor, forced_token: Tensor) -> Tensor:
    """Returns scores that allow only `forced_token`, or the likeliest language if it is negative.

    That token scores 0. After the start token it scores the log-probability that there is speech.
    """
    if ids.languages:
        languages = np.array(list(ids.languages.values()), "int32")
        detected = ops.take(languages, ops.top_k(ops.take(scores, languages), 1)[1][0])
        forced_token = ops.where(forced_token < 0, detected, forced_token)
    speech = ops.log(ops.maximum(1 - ops.exp(scores[ids.no_speech]), 1e-6))
    cost = ops.where(ops.equal(token, ids.start), speech, 0.0)
    return ops.slice_update(ops.minimum(scores, IMPOSSIBLE), forced_token[None], cost[None])


def _ban_non_speech(scores: Tensor, ids: WhisperIds, generated: Tensor) -> Tensor:
    """Rules out the special and the banned tokens, and at the first step `ids.banned_first` too."""
    tokens = np.arange(scores.shape[1])
    always_banned = np.isin(tokens, ids.banned) | ((ids.end < tokens) & (tokens < ids.first_stamp))
    # One table serves both bans, as each adds 200 kB to the file: 1 is the first step, 2 is always.
    levels = np.where(always_banned, 2, np.isin(tokens, ids.banned_first)).astype("float32")
    return scores + ops.relu(levels - ops.cast(generated > 0, "float32")) * IMPOSSIBLE


def _apply_timestamp_rules(
    scores: Tensor, ids: WhisperIds, tokens: Tensor, state: _State, generated: Tensor, timed: Tensor
) -> tuple[Tensor, _State]:
    """Returns the scores under the timestamp rules, and the next state.

    Each phrase stands between two timestamps, which never run backwards. Unless `timed`, all
    timestamps are ruled out.
    """
    text, end, timestamps = ops.split(scores, [ids.end, ids.first_stamp], axis=1)
    is_timestamp, first = tokens >= ids.first_stamp, ops.equal(generated, 0)
    opens = is_timestamp & (state.after_timestamp > 0)
    closes = is_timestamp & ops.equal(state.after_timestamp, 0)
    latest = ops.where(is_timestamp, tokens, state.latest)

    # The next phrase may open when the last one closed, but must close later than it opened.
    earliest = ops.cast(latest + 1 - ops.cast(closes, "int32") - ids.first_stamp, "float32")
    last = ops.where(opens | ~timed, -1.0, ops.where(first, float(TIMESTAMPS_PER_SECOND), np.inf))
    times = np.arange(timestamps.shape[1], dtype="float32")
    out_of_range = ops.maximum(earliest[:, None] - times, times - last[:, None])
    timestamps += IMPOSSIBLE * ops.clip(out_of_range, 0, 1)

    # Probability is spread over many timestamps, so together they compete with the best word.
    best_word = ops.max(text, axis=1) + IMPOSSIBLE * ops.cast(closes, "float32")
    best_other = ops.exp(ops.maximum(best_word, end[:, 0]))
    needs_timestamp = timed & (first | (ops.sum(ops.exp(timestamps), axis=1) > best_other))
    parts = [
        text + IMPOSSIBLE * ops.cast(needs_timestamp | closes, "float32")[:, None],
        end + IMPOSSIBLE * ops.cast(needs_timestamp, "float32")[:, None],
        timestamps,
    ]
    after_timestamp = ops.cast(is_timestamp | first, "int32")
    return ops.concatenate(parts, axis=1), _State(after_timestamp, latest)
