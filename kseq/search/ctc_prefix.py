"""Joint CTC/attention decoding, in which a CTC head also scores each of a decoder's tokens.

See Watanabe et al. (2017), "Hybrid CTC/Attention Architecture for End-to-End Speech Recognition".
A CTC head must explain every frame in order, so it stops a decoder that would skip or repeat words.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Scorer, Tensor, log_softmax, take_rows
from kseq.search.ctc import BLANK, log_add
from kseq.search.wrapping import wrapped

_BLOCK = 16  # The frames whose running sums are computed together.
_FLOOR = 1e-30  # Smaller probabilities are raised to this, so that their logarithms are finite.


class _Prefixes(NamedTuple):
    """The log-probability that the frames up to each one give a prefix, by how the path ends."""

    ends_blank: Tensor  # (batch, prefixes, frames)
    ends_token: Tensor  # (batch, prefixes, frames)
    last: Tensor  # (batch, prefixes, 1) The prefix's last token, or the start id.


class CtcPrefixScores:
    """A CTC head's distribution of the token that follows a prefix, for one batch of utterances.

    The scores of an output's tokens and of its end token add up to its CTC log-probability.

    Args:
        logits: The head's outputs, shape `(batch, frames, vocabulary)`.
        mask: Whether each frame is real, shape `(batch, frames)`.
        start_id: The token that starts every prefix.
        end_id: The token that ends an output.
    """

    def __init__(self, logits: Tensor, mask: Tensor, start_id: int, end_id: int) -> None:
        self._start_id, self._end_id = start_id, end_id
        self._ids = np.arange(logits.shape[-1], dtype="int32")
        # Padding is a certain blank, which changes no score. One such frame comes first, so that
        # every token has a frame before it, and others fill the last block.
        padding = ((0, 0), (1, _BLOCK - 1 - ops.shape(logits)[1] % _BLOCK))
        real = ops.pad(ops.cast(mask, "float32"), padding)[:, None]
        probabilities = ops.pad(ops.softmax(ops.cast(logits, "float32")), (*padding, (0, 0)))
        # Each token has a row of frames, so that one `take` reads it.
        self._probabilities = ops.swapaxes(probabilities, 1, 2) * real
        self._blanks = _log(self._probabilities[:, BLANK : BLANK + 1] + (1 - real))

    def joint_scorer(self, scorer: Scorer, weight: float) -> Scorer:
        """Returns a scorer that gives these scores the share `weight`, and `scorer`'s the rest."""
        batch, _, frames = ops.shape(self._blanks)

        def reshaped(prefixes: _Prefixes, *leading: Tensor) -> _Prefixes:
            parts = zip(prefixes, (frames, frames, 1), strict=True)
            return _Prefixes(*(ops.reshape(part, (*leading, size)) for part, size in parts))

        def initial(rows: Tensor, length: int) -> _Prefixes:
            sources = ops.arange(rows, dtype="int32") // (rows // batch)
            return reshaped(take_rows(self._empty(), sources), rows)

        def change(
            tokens: Tensor, position: Tensor, scores: Tensor, attention: Tensor, old: _Prefixes
        ) -> tuple[Tensor, _Prefixes]:
            # A source's hypotheses share its probabilities, which are never copied for each.
            rows = ops.shape(old.last)[0]
            new = self._extend(reshaped(old, batch, -1), ops.reshape(tokens, (batch, -1, 1)))
            own = ops.reshape(self._next_scores(new), (rows, len(self._ids)))
            return (1 - weight) * scores + weight * own, reshaped(new, rows)

        return wrapped(scorer, change, initial)

    def joint_step_scores(self, scores: Tensor, decoder_ids: Tensor, weight: float) -> Tensor:
        """Returns what `joint_scorer` gives at each step of known outputs.

        Args:
            scores: The decoder's log-probabilities, shape `(batch, time, vocabulary)`.
            decoder_ids: The start id and then each output, shape `(batch, time)`.
            weight: The share of the CTC scores.
        """

        def advance(old: _Prefixes, tokens: Tensor) -> tuple[_Prefixes, _Prefixes]:
            new = self._extend(old, tokens[:, None, None])
            return new, new

        _, steps = ops.scan(advance, self._empty(), ops.cast(ops.transpose(decoder_ids), "int32"))
        prefixes = _Prefixes(*(ops.swapaxes(part[:, :, 0], 0, 1) for part in steps))
        return (1 - weight) * scores + weight * self._next_scores(prefixes)

    def _empty(self) -> _Prefixes:
        """Returns the empty prefix of each utterance."""
        last = ops.full((ops.shape(self._blanks)[0], 1, 1), self._start_id, "int32")
        return _Prefixes(ops.cumsum(self._blanks, axis=2), self._blanks + IMPOSSIBLE, last)

    def _frame_scores(self, tokens: Tensor) -> Tensor:
        """Returns the log-probability at each frame of `tokens`, shape `(batch, prefixes, 1)`."""
        batch, size, frames = ops.shape(self._probabilities)
        rows = ops.arange(batch, dtype="int32")[:, None] * size + tokens[:, :, 0]
        return _log(ops.take(ops.reshape(self._probabilities, (-1, frames)), rows, axis=0))

    def _extend(self, old: _Prefixes, tokens: Tensor) -> _Prefixes:
        """Returns each prefix with its one of `tokens` appended. The start id appends nothing."""
        # A token that equals the last one is new only after a blank.
        repeats = ops.cast(ops.equal(tokens, old.last), "float32")
        before = log_add(old.ends_blank, old.ends_token + repeats * IMPOSSIBLE)
        ends_token = _enter_and_stay(before, self._frame_scores(tokens))
        ends_blank = _enter_and_stay(ends_token, self._blanks)
        is_start = ops.equal(tokens, self._start_id)
        return _Prefixes(
            ops.where(is_start, old.ends_blank, ends_blank),
            ops.where(is_start, old.ends_token, ends_token),
            tokens,
        )

    def _next_scores(self, prefixes: _Prefixes) -> Tensor:
        """Returns the log-probabilities of the next token, `(batch, prefixes, vocabulary)`."""
        total = log_add(prefixes.ends_blank, prefixes.ends_token)
        highest = ops.max(total, axis=2, keepdims=True)
        # A token can begin at any frame, so one product sums the paths of the whole vocabulary.
        before = ops.swapaxes(ops.exp(_delayed(total) - highest), 1, 2)
        scores = _log(ops.swapaxes(ops.matmul(self._probabilities, before), 1, 2))
        repeat = _log_sum(_delayed(prefixes.ends_blank) + self._frame_scores(prefixes.last))
        scores = ops.where(ops.equal(self._ids, prefixes.last), repeat - highest, scores)
        scores = ops.where(self._ids == self._end_id, total[:, :, -1:] - highest, scores)
        # Their sum is the prefix's own probability, so normalising divides by that.
        return log_softmax(scores + np.where(self._ids == BLANK, IMPOSSIBLE, 0).astype("float32"))


def _enter_and_stay(before: Tensor, scores: Tensor) -> Tensor:
    """Solves `x[t] = (x[t - 1] + before[t - 1]) * scores[t]` for all frames, all in logarithms."""
    stayed = ops.cumsum(scores, axis=2)
    return stayed + _log_cumsum(_delayed(before) - (stayed - scores))


def _log_cumsum(scores: Tensor) -> Tensor:
    """Returns `log(cumsum(exp(scores)))` over the frames, whose number is a multiple of `_BLOCK`.

    The scores span thousands of nats, so each sum needs its own scale. Summing within blocks and
    then across them gives that with no loop, and with no matrix of all pairs of frames.
    """

    def ruled_out(count: Tensor, offset: int) -> Tensor:
        steps = ops.arange(count, dtype="int32")
        return ops.cast(steps + offset > steps[:, None], "float32") * IMPOSSIBLE

    shape = ops.shape(scores)
    blocks = shape[2] // _BLOCK
    within = _log_sum(ops.reshape(scores, (-1, 1, _BLOCK)) + ruled_out(_BLOCK, 0))
    earlier = _log_sum(ops.reshape(within[:, -1:], (-1, 1, blocks)) + ruled_out(blocks, 1))
    return ops.reshape(log_add(within, ops.reshape(earlier, (-1, 1, 1))), shape)


def _delayed(scores: Tensor) -> Tensor:
    """Returns the score of the frame before each one."""
    return ops.pad(scores[:, :, :-1], ((0, 0), (0, 0), (1, 0)), constant_values=IMPOSSIBLE)


def _log_sum(scores: Tensor) -> Tensor:
    """Returns `log(sum(exp(scores)))` over the last axis, which is kept with size 1."""
    highest = ops.max(scores, axis=-1, keepdims=True)
    return highest + ops.log(ops.sum(ops.exp(scores - highest), axis=-1, keepdims=True))


def _log(probabilities: Tensor) -> Tensor:
    return ops.log(ops.maximum(probabilities, _FLOOR))
