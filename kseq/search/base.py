"""What every search is given, and what it returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops

Tensor: TypeAlias = Any

IMPOSSIBLE = -1e9
"""The score of what must not be chosen. It is finite, as infinity less infinity is NaN."""


def take_rows(nested: Any, rows: Tensor) -> Any:
    """Keep `rows` of every tensor, in that order."""
    return keras.tree.map_structure(lambda tensor: ops.take(tensor, rows, axis=0), nested)


def log_softmax(logits: Tensor) -> Tensor:
    """From the best token's probability: XNNPACK has a fast SOFTMAX, and no LOG_SOFTMAX."""
    best = ops.max(logits, axis=-1, keepdims=True)
    return logits - (best - ops.log(ops.max(ops.softmax(logits), axis=-1, keepdims=True)))


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """All that a search knows of a model, for one batch of sources.

    Rows are hypotheses, `batch * beams` of them; the rows of one source are neighbours.

    Attributes:
        initial_state: `(beams, length)` to the state for a search of `length` steps: nested
            tensors, each `(rows, ...)`. What beams share stays in the closure of `step`.
        step: `(tokens (rows,), position, state)` to the next tokens' scores `(rows,
            vocabulary)`, the new state, and attention `(rows, source)` or None.
        grow: `(state, position, count)` to the state with room for `count` more steps.
        reorder: `(state, rows)` to the state of the hypotheses that go on from those rows.
        source_mask: Which places of each source are real, `(batch, source)`.
        source_keys: A number for each source, `(batch,)`, so that each draws its own samples.
        start_id, end_id, pad_id: The special ids. A search outputs only `end_id`, once.
        max_length: The most tokens in an output, for a search that sets no limit.
        prefix_length, max_prefix_length: How many first steps are forced, as by a prompt, and
            the most that may be. They are in the results, but no limit or penalty counts them.
        forced_lengths: `(batch,)` If a user's prefix is forced, its tokens. Their cost is in the
            scores, but no penalty divides it, or an unlikely prefix would favour long outputs.
        token_ids: None if the scores have a column for each token. With a shortlist they have
            fewer, all ids here are columns, and this turns `(batch, ...)` of them into tokens.
        attends: Whether `step` returns attention.
        never_positive: Whether a step can only lower a score, as log-probabilities do.
            Otherwise beam search may not stop before the limit.
        static_shapes: Whether the loop must keep its shapes, as under XLA. Buffers then have
            their full length from the start.
    """

    initial_state: Callable[[int, int], Any]
    step: Callable[[Tensor, Tensor, Any], tuple[Tensor, Any, Tensor | None]]
    grow: Callable[[Any, Tensor, int], Any] = lambda state, position, count: state
    reorder: Callable[[Any, Tensor], Any] = take_rows
    source_mask: Tensor
    source_keys: Tensor = 0
    start_id: int
    end_id: int
    pad_id: int
    max_length: int
    prefix_length: Tensor = 0
    max_prefix_length: int = 0
    forced_lengths: Tensor | None = None
    token_ids: Callable[[Tensor], Tensor] | None = None
    attends: bool = True
    never_positive: bool = True
    static_shapes: bool = True


class Found(NamedTuple):
    """Each source's results, best first. Past a result's end token, all is padding."""

    count: Tensor  # (batch,) How many of the results are real.
    tokens: Tensor  # (batch, results, max_length + 1), with the end token
    length: Tensor  # (batch, results), without the end token
    score: Tensor  # (batch, results), with penalties
    raw_score: Tensor  # (batch, results)
    token_scores: Tensor  # (batch, results, max_length + 1)
    truncated: Tensor  # (batch, results) Whether the output reached the limit.
    attention: Tensor | None  # (batch, results, max_length + 1, source)
    proven: Tensor | None = None  # (batch,) Whether no better results exist, if the search knows.


@dataclass(frozen=True, kw_only=True)
class Search:
    """A small, serialisable description of a search. Call it on a `Scorer` to run it.

    Attributes:
        min_length: The fewest tokens in an output, without the end token.
        max_length: The most; by default the model's limit. There the end token is forced,
            at its true cost, and the result is marked as truncated.
        exports: Whether a `.tflite` file can hold it.
    """

    exports: ClassVar[bool] = True

    min_length: int = 0
    max_length: int | None = None

    def __post_init__(self) -> None:
        if self.min_length < 0:
            raise ValueError(f"min_length cannot be negative, but is {self.min_length}.")
        if self.max_length is not None and self.max_length < max(1, self.min_length):
            raise ValueError(
                f"max_length must be at least 1 and at least min_length ({self.min_length}), "
                f"but is {self.max_length}."
            )

    def __call__(self, scorer: Scorer) -> Found:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(scorer).")

    def length_limit(self, model_limit: int) -> int:
        """The most tokens in an output of a model that allows `model_limit`."""
        if max(self.min_length, self.max_length or 0) > model_limit:
            raise ValueError(
                f"{self} asks for more than the model's limit of {model_limit} output tokens. "
                "Lower min_length or max_length."
            )
        return self.max_length or model_limit

    def check_global(self) -> None:
        """Refuse, unless this search is valid for scores that are not probabilities."""
        raise ValueError(
            f"{type(self).__name__} search is invalid for a globally normalised model: a step's "
            "scores are not probabilities, and a later step can make up for a low one. "
            "Use beam search with no penalties."
        )

    def most_steps(self, scorer: Scorer) -> int:
        """For a prefix, the longest output and its end token."""
        return scorer.max_prefix_length + self.length_limit(scorer.max_length) + 1

    def permitted(self, scores: Tensor, position: Tensor, scorer: Scorer) -> Tensor:
        """Rule out the tokens that may not stand at `position`. The others keep their scores."""
        # In floats, which LiteRT handles many times faster than a vocabulary of booleans.
        ids, position = np.arange(scores.shape[-1]), position - scorer.prefix_length
        is_end = ids == scorer.end_id
        special = np.isin(ids, [scorer.pad_id, scorer.start_id]) & ~is_end
        must_end = ops.cast(position >= self.length_limit(scorer.max_length), "float32")
        banned = must_end * (~is_end).astype("float32") + special.astype("float32")
        if self.min_length:
            banned += ops.cast(position < self.min_length, "float32") * is_end.astype("float32")
        return ops.maximum(scores + banned * IMPOSSIBLE, IMPOSSIBLE)

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Search":
        return cls(**config)


Result: TypeAlias = tuple[int, Mapping[str, np.ndarray]]
"""A source's place, and its row of each of the fields of `Found`."""

Run: TypeAlias = Callable[[Search, Sequence[Any]], Iterable[Result]]
Decode: TypeAlias = Callable[[list[int]], str]


@dataclass(frozen=True, kw_only=True)
class HostSearch(Search):
    """A search that runs others, and reads their results in Python."""

    exports: ClassVar[bool] = False

    def __call__(self, scorer: Scorer) -> Found:
        raise ValueError(f"{type(self).__name__} search works only in a Seq2Seq's `generate`.")

    def drive(self, run: Run, sources: Sequence[Any], decode: Decode) -> Iterator[Result]:
        """The result for each of `sources`, in any order. `run(search, sources)` gives such too."""
        raise NotImplementedError


def is_possible(scores: Tensor) -> Tensor:
    """Whether no step behind each of `scores` was ruled out."""
    return scores > IMPOSSIBLE / 2
