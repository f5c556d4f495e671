"""Search under connectionist temporal classification (Graves et al. 2006). The blank is id 0.

A path has a token or the blank at each frame. It spells what is left when repeats are merged,
and then blanks dropped. Each function here takes one utterance's log-probabilities,
`(frames, vocabulary)`, of which the first `length` frames count.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.search.base import IMPOSSIBLE, Tensor
from kseq.search.beam import MAX_WIDTH

BLANK = 0


class Spelt(NamedTuple):
    """The best output. Past its `length`, `tokens` and `frames` are 0."""

    tokens: Tensor  # (frames,)
    frames: Tensor  # (frames,) Where each token began.
    length: Tensor  # ()
    score: Tensor  # () The log-probability of the paths that the search found for it.


@dataclass(frozen=True)
class CtcSearch:
    """A small, serialisable description of a CTC search. Call it to run it."""

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> Spelt:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CtcSearch":
        return cls(**config)


def new_tokens(log_probabilities: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest path with its repeats made blank, and its last step for the next call.

    `previous` `(1,)` is the step before the first frame.
    """
    path = ops.top_k(log_probabilities, 1)[1][:, 0]
    repeats = ops.equal(path, ops.concatenate([previous, path])[:-1])
    return ops.where(repeats, BLANK, path), path[-1:]


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CtcGreedy(CtcSearch):
    """What the likeliest path spells.

    >>> int(CtcGreedy()(ops.log(ops.array([[0.6, 0.4], [0.6, 0.4]])), 2).length)
    0
    """

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> Spelt:
        total = ops.shape(log_probabilities)[0]
        places = ops.arange(total)
        tokens, _ = new_tokens(log_probabilities, ops.zeros((1,), "int32"))
        kept = ops.not_equal(tokens, BLANK) & (places < length)
        # A sort that brings the tokens to the front, in their order.
        _, order = ops.top_k(ops.where(kept, -places, -total - places), total)
        count = ops.sum(ops.cast(kept, "int32"))
        frames = ops.where(places < count, order, 0)
        score = ops.sum(ops.where(places < length, ops.max(log_probabilities, axis=1), 0.0))
        return Spelt(ops.where(places < count, ops.take(tokens, order), 0), frames, count, score)


class _Prefixes(NamedTuple):
    tokens: Tensor  # (width, frames), then zeros
    frames: Tensor  # (width, frames)
    length: Tensor  # (width,)
    last: Tensor  # (width,) The last token, or the blank.
    ends_blank: Tensor  # (width,) The log-probability of the paths that end in a blank,
    ends_token: Tensor  # (width,) and of the others.


@keras.saving.register_keras_serializable("kseq")
@dataclass(frozen=True)
class CtcBeam(CtcSearch):
    """Prefix beam search (Hannun et al. 2014): it adds up the paths that spell the same.

    >>> int(CtcBeam(2)(ops.log(ops.array([[0.6, 0.4], [0.6, 0.4]])), 2).length)
    1
    """

    width: int = 8

    def __post_init__(self) -> None:
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"The beam's width must be 1 to {MAX_WIDTH}, not {self.width}.")

    def __call__(self, log_probabilities: Tensor, length: Tensor) -> Spelt:
        empty = ops.zeros((self.width, ops.shape(log_probabilities)[0]), "int32")
        never = ops.full((self.width,), IMPOSSIBLE, "float32")
        only_first = ops.array([0.0] + [IMPOSSIBLE] * (self.width - 1), "float32")
        start = _Prefixes(empty, empty, empty[:, 0], empty[:, 0], only_first, never)
        _, end = ops.while_loop(
            lambda frame, _: frame < length,
            lambda frame, old: (frame + 1, self._advance(old, log_probabilities[frame], frame)),
            (ops.array(0, "int32"), start),
        )
        score = _log_sum(end.ends_blank, end.ends_token)[0]
        return Spelt(end.tokens[0], end.frames[0], end.length[0], score)

    def _advance(self, old: _Prefixes, scores: Tensor, frame: Tensor) -> _Prefixes:
        size, places = scores.shape[0], ops.arange(ops.shape(old.tokens)[1])
        total = _log_sum(old.ends_blank, old.ends_token)
        is_last = ops.equal(np.arange(size, dtype="int32"), old.last[:, None])
        # A token that equals the last one is new only after a blank.
        longer = ops.where(is_last, old.ends_blank[:, None], total[:, None]) + scores
        longer += np.where(np.arange(size) == BLANK, IMPOSSIBLE, 0).astype("float32")

        # Where one prefix is another and a token, that extension's paths belong to it.
        stems = ops.where(places < old.length[:, None] - 1, old.tokens, 0)
        is_stem = ops.all(ops.equal(old.tokens[:, None], stems), axis=2)  # (stem, prefix)
        is_stem &= (old.length > 0) & (total > IMPOSSIBLE / 2)
        offered = ops.where(is_stem, ops.take(longer, old.last, axis=1), IMPOSSIBLE)
        inherited, stem = (part[:, 0] for part in ops.top_k(ops.transpose(offered), 1))
        longer += IMPOSSIBLE * ops.matmul(
            ops.cast(is_stem, "float32"), ops.cast(is_last, "float32")
        )
        ends_token = _log_sum(old.ends_token + ops.take(scores, old.last), inherited)
        ends_blank = total + scores[BLANK]
        # A prefix enters the beam long before it is likely. Its times follow most of its paths.
        is_end = ops.cast(ops.equal(places, old.length[:, None] - 1), "int32")
        renewed = ops.take(old.frames, stem, axis=0) + is_end * frame
        frames = ops.where((inherited > total)[:, None], renewed, old.frames)

        # The blank's column holds the prefixes that stay as they are.
        options = ops.concatenate([_log_sum(ends_blank, ends_token)[:, None], longer[:, 1:]], 1)
        best, choices = ops.top_k(ops.reshape(ops.maximum(options, IMPOSSIBLE), (-1,)), self.width)
        parents, tokens = choices // size, choices % size
        stays, length = ops.equal(tokens, BLANK), ops.take(old.length, parents)
        slot = ops.cast(ops.equal(places, length[:, None]) & ~stays[:, None], "int32")
        return _Prefixes(
            tokens=ops.take(old.tokens, parents, axis=0) + slot * tokens[:, None],
            frames=ops.take(frames, parents, axis=0) + slot * frame,
            length=length + ops.cast(~stays, "int32"),
            last=ops.where(stays, ops.take(old.last, parents), tokens),
            ends_blank=ops.where(stays, ops.take(ends_blank, parents), IMPOSSIBLE),
            ends_token=ops.where(stays, ops.take(ends_token, parents), best),
        )


def phrase_scores(log_probabilities: Tensor, length: Tensor, phrases: Tensor) -> Tensor:
    """The log-probability of each of `phrases` `(count, tokens)`, which are padded with 0."""
    count, width = phrases.shape
    # The forward algorithm, over the states blank, token 1, blank, token 2, ..., blank.
    labels = ops.reshape(ops.stack([phrases * 0, phrases], axis=2), (count, 2 * width))
    labels = ops.pad(labels, ((0, 0), (0, 1)))

    def shifted(states: Tensor, places: int, filler: float) -> Tensor:
        return ops.pad(states, ((0, 0), (places, 0)), constant_values=filler)[:, :-places]

    # Only a blank between two different tokens may be skipped.
    no_skip = ops.cast(ops.equal(labels, shifted(labels, 2, 0)), "float32") * IMPOSSIBLE

    def advance(frame: Tensor, reached: Tensor) -> tuple[Tensor, Tensor]:
        moved = _log_sum(shifted(reached, 1, IMPOSSIBLE), shifted(reached, 2, IMPOSSIBLE) + no_skip)
        return frame + 1, _log_sum(reached, moved) + ops.take(log_probabilities[frame], labels)

    states = ops.arange(2 * width + 1) + labels * 0
    start = ops.cast(states > 0, "float32") * IMPOSSIBLE
    _, reached = ops.while_loop(
        lambda frame, _: frame < length, advance, (ops.array(0, "int32"), start)
    )
    last = 2 * ops.sum(ops.cast(phrases > 0, "int32"), axis=1, keepdims=True)
    ends = (ops.where(ops.equal(states, end), reached, IMPOSSIBLE) for end in (last, last - 1))
    return _log_sum(*(ops.max(end, axis=1) for end in ends))


def _log_sum(first: Tensor, second: Tensor) -> Tensor:
    """`logaddexp` in operators that LiteRT has."""
    return ops.maximum(first, second) + ops.log(1 + ops.exp(-ops.abs(first - second)))
