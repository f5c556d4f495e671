"""Decoding for connectionist temporal classification (CTC; Graves et al. 2006).

A path has a token or the blank, id 0, at each frame. Its output is what remains after repeats are
merged and then blanks are dropped. Each function here takes one utterance's log-probabilities,
shape `(frames, vocabulary)`, of which the first `length` frames count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Configurable, Tensor
from kseq.search.beam import MAX_WIDTH

BLANK = 0


class CtcResult(NamedTuple):
    """The best output of a CTC search. After its `length`, `tokens` and `frames` are 0."""

    tokens: Tensor  # (frames,)
    frames: Tensor  # (frames,) The frame at which each token began.
    length: Tensor  # ()
    score: Tensor  # () The log-probability of the paths that the search found for it.


@dataclass(frozen=True)
class CtcSearch(Configurable):
    """The base class of CTC searches: small, serialisable settings that run when called."""

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> CtcResult:
        """Returns the best output for the first `length` frames of one utterance."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


def collapsed_best_path(log_probabilities: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the likeliest path with repeats replaced by blanks, and the path's last id `(1,)`.

    `previous`, shape `(1,)`, is the path's id before the first frame. To decode a stream in chunks,
    pass the last id from each call to the next.
    """
    path = ops.top_k(log_probabilities, 1)[1][:, 0]
    repeats = ops.equal(path, ops.concatenate([previous, path])[:-1])
    return ops.where(repeats, BLANK, path), path[-1:]


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CtcGreedy(CtcSearch):
    """Greedy CTC decoding, which returns the output of the single likeliest path.

    >>> int(CtcGreedy()(ops.log(ops.array([[0.6, 0.4], [0.6, 0.4]])), 2).length)
    0
    """

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> CtcResult:
        num_frames = ops.shape(log_probabilities)[0]
        steps = ops.arange(num_frames)
        tokens, _ = collapsed_best_path(log_probabilities, ops.zeros((1,), "int32"))
        kept = ops.not_equal(tokens, BLANK) & (steps < length)
        # This sort moves the tokens to the front, and keeps their order.
        _, order = ops.top_k(ops.where(kept, -steps, -num_frames - steps), num_frames)
        count = ops.sum(ops.cast(kept, "int32"))
        frames = ops.where(steps < count, order, 0)
        score = ops.sum(ops.where(steps < length, ops.max(log_probabilities, axis=1), 0.0))
        return CtcResult(ops.where(steps < count, ops.take(tokens, order), 0), frames, count, score)


class _Prefixes(NamedTuple):
    tokens: Tensor  # (width, frames) Padded with zeros.
    frames: Tensor  # (width, frames) The frame at which each token began.
    length: Tensor  # (width,)
    last: Tensor  # (width,) The last token, or the blank.
    ends_blank: Tensor  # (width,) The log-probability of the paths that end in a blank.
    ends_token: Tensor  # (width,) The log-probability of the paths that end in a token.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CtcBeam(CtcSearch):
    """CTC prefix beam search (Hannun et al. 2014), which sums the paths that give the same output.

    Args:
        width: The number of prefixes to keep at each frame.

    >>> int(CtcBeam(2)(ops.log(ops.array([[0.6, 0.4], [0.6, 0.4]])), 2).length)
    1
    """

    width: int = 8

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"The beam's width must be 1 to {MAX_WIDTH}, not {self.width}.")

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> CtcResult:
        empty = ops.zeros((self.width, ops.shape(log_probabilities)[0]), "int32")
        impossible = ops.full((self.width,), IMPOSSIBLE, "float32")
        first_only = ops.array([0.0] + [IMPOSSIBLE] * (self.width - 1), "float32")
        start = _Prefixes(empty, empty, empty[:, 0], empty[:, 0], first_only, impossible)
        _, final = ops.while_loop(
            lambda frame, _: frame < length,
            lambda frame, old: (frame + 1, self._advance(old, log_probabilities[frame], frame)),
            (ops.array(0, "int32"), start),
        )
        score = log_add(final.ends_blank, final.ends_token)[0]
        return CtcResult(final.tokens[0], final.frames[0], final.length[0], score)

    def _advance(self, old: _Prefixes, scores: Tensor, frame: Tensor) -> _Prefixes:
        """Returns the `width` best prefixes after a frame with the log-probabilities `scores`."""
        size, steps = scores.shape[0], ops.arange(ops.shape(old.tokens)[1])
        total = log_add(old.ends_blank, old.ends_token)
        is_last = ops.equal(np.arange(size, dtype="int32"), old.last[:, None])
        # A token that equals the last one is new only after a blank.
        extended = ops.where(is_last, old.ends_blank[:, None], total[:, None]) + scores
        extended += np.where(np.arange(size) == BLANK, IMPOSSIBLE, 0).astype("float32")

        # If extending one prefix (the stem) gives another on the beam, their paths are merged.
        stems = ops.where(steps < old.length[:, None] - 1, old.tokens, 0)
        is_stem = ops.all(ops.equal(old.tokens[:, None], stems), axis=2)  # (stem, prefix)
        is_stem &= (old.length > 0) & (total > IMPOSSIBLE / 2)
        from_stems = ops.where(is_stem, ops.take(extended, old.last, axis=1), IMPOSSIBLE)
        inherited, stem = (part[:, 0] for part in ops.top_k(ops.transpose(from_stems), 1))
        extended += IMPOSSIBLE * ops.matmul(
            ops.cast(is_stem, "float32"), ops.cast(is_last, "float32")
        )
        ends_token = log_add(old.ends_token + ops.take(scores, old.last), inherited)
        ends_blank = total + scores[BLANK]
        # A prefix enters the beam long before it is likely. Its frames follow most of its paths.
        is_end = ops.cast(ops.equal(steps, old.length[:, None] - 1), "int32")
        stem_frames = ops.take(old.frames, stem, axis=0) + is_end * frame
        frames = ops.where((inherited > total)[:, None], stem_frames, old.frames)

        # The blank's column holds the prefixes that stay as they are.
        options = ops.concatenate([log_add(ends_blank, ends_token)[:, None], extended[:, 1:]], 1)
        top, indices = ops.top_k(ops.reshape(ops.maximum(options, IMPOSSIBLE), (-1,)), self.width)
        parents, tokens = indices // size, indices % size
        stays, length = ops.equal(tokens, BLANK), ops.take(old.length, parents)
        slot = ops.cast(ops.equal(steps, length[:, None]) & ~stays[:, None], "int32")
        return _Prefixes(
            tokens=ops.take(old.tokens, parents, axis=0) + slot * tokens[:, None],
            frames=ops.take(frames, parents, axis=0) + slot * frame,
            length=length + ops.cast(~stays, "int32"),
            last=ops.where(stays, ops.take(old.last, parents), tokens),
            ends_blank=ops.where(stays, ops.take(ends_blank, parents), IMPOSSIBLE),
            ends_token=ops.where(stays, ops.take(ends_token, parents), top),
        )


def phrase_scores(log_probabilities: Tensor, length: Tensor, phrases: Tensor) -> Tensor:
    """Returns the log-probability of each phrase, summed over all its paths, shape `(count,)`.

    `phrases` has the shape `(count, tokens)`, and is padded with 0.
    """
    count, width = phrases.shape
    # This is the forward algorithm, over the states blank, token 1, blank, token 2, ..., blank.
    labels = ops.reshape(ops.stack([phrases * 0, phrases], axis=2), (count, 2 * width))
    labels = ops.pad(labels, ((0, 0), (0, 1)))

    def shifted(states: Tensor, offset: int, filler: float) -> Tensor:
        return ops.pad(states, ((0, 0), (offset, 0)), constant_values=filler)[:, :-offset]

    # Only a blank between two different tokens may be skipped.
    no_skip = ops.cast(ops.equal(labels, shifted(labels, 2, 0)), "float32") * IMPOSSIBLE

    def advance(frame: Tensor, forward: Tensor) -> tuple[Tensor, Tensor]:
        moved = log_add(shifted(forward, 1, IMPOSSIBLE), shifted(forward, 2, IMPOSSIBLE) + no_skip)
        return frame + 1, log_add(forward, moved) + ops.take(log_probabilities[frame], labels)

    states = ops.arange(2 * width + 1) + labels * 0
    start = ops.cast(states > 0, "float32") * IMPOSSIBLE
    first_frame = ops.array(0, "int32")
    _, forward = ops.while_loop(lambda frame, _: frame < length, advance, (first_frame, start))
    last = 2 * ops.sum(ops.cast(phrases > 0, "int32"), axis=1, keepdims=True)
    ends = (ops.where(ops.equal(states, end), forward, IMPOSSIBLE) for end in (last, last - 1))
    return log_add(*(ops.max(end, axis=1) for end in ends))


def log_add(first: Tensor, second: Tensor) -> Tensor:
    """Returns `log(exp(first) + exp(second))`, using only operators that LiteRT has."""
    return ops.maximum(first, second) + ops.log(1 + ops.exp(-ops.abs(first - second)))
