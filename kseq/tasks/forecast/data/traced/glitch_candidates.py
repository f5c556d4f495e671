"""Picks the few readings of a context that may be glitches, and finds which of them are seasonal.

The *edges* of a context are its highest and lowest values once a few at each end are set aside.
Those few are the candidates, and later steps work on them alone, which keeps a long context cheap.
The second axis has the two sides. Low values are negated, so that one formula serves both.
"""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.traced.intervals import above
from kseq.text import ops
from kseq.text.ops import Tensor

MIN_READINGS = 5
"""A context with fewer readings is taken as it is."""

MAX_RUN = 3
"""More odd readings in a row are a change of level."""

LEEWAY = 10.0
"""A peak that may well be true must be this many times further out to count as a glitch."""

TINY = 1e-25
"""A context whose level is below this is all zeros."""

# Each side has this many candidates and this share of the readings, up to the largest share.
_CANDIDATES, _CANDIDATE_SHARE, _MAX_CANDIDATE_SHARE = 4.005, 0.03, 0.25
_MISSING = -4e30  # It is below every usable value.
_NEIGHBOURS = np.array([*range(-MAX_RUN, 0), *range(1, MAX_RUN + 1)], "int32")
_CYCLES = np.array([-3, -2, -1, 1, 2, 3], "int32")
_SLACK = np.array([[-1], [0], [1]], "int32")
_MAX_EXACT_SEASON = 40  # A longer one is taken for a year, unless it is whole days of hours.
_LIKE_PEAK = 0.2  # Another cycle peaks too if it has this share of a candidate's excess.
_AGREEING_CYCLES = 0.6  # The share of the other cycles that must peak.
_SOON = 12.0  # A peak is due soon within this many steps, or within half its season.


class Suspects(NamedTuple):
    """What one rule has found in a batch of contexts.

    Attributes:
        is_glitch: A mask of the glitches, shape `(batch, steps)`.
        is_odd_last: A mask of the odd last readings, in the same shape.
        jump: The change of level if those are true, or else zero, shape `(batch, 1)`.
    """

    is_glitch: Tensor
    is_odd_last: Tensor
    jump: Tensor


class Candidates(NamedTuple):
    """The highest values on each side of a batch of contexts. Shapes are `(batch, 2, candidates)`.

    Attributes:
        values: The values, highest first.
        places: Their steps, as int32.
        edges: The highest value that is no candidate, shape `(batch, 2, 1)`. It is zero in a
            context of under `MIN_READINGS`.
        beside: On a further axis, the `MAX_RUN` values before each candidate, and those after it.
        seasonal: On a further axis, the values at the same point of other cycles.
    """

    values: Tensor
    places: Tensor
    edges: Tensor
    beside: Tensor
    seasonal: Tensor

    @property
    def next_door(self) -> Tensor:
        """The values one step before and after each candidate, on a further axis."""
        return self.beside[..., MAX_RUN - 1 : MAX_RUN + 1]

    @property
    def short_cycles(self) -> Tensor:
        """The part of `seasonal` that is exactly a multiple of the shorter season away."""
        return self.seasonal[..., len(_CYCLES) : 2 * len(_CYCLES)]


def find_candidates(values: Tensor, seen: Tensor, seasons: Tensor) -> Candidates:
    """Returns the candidates among `values`. The arguments are as for `find_glitches`."""
    steps, count = values.shape[1], ops.sum(seen, axis=1)[:, None, None]
    most = int(min(_CANDIDATES + _CANDIDATE_SHARE * steps, _MAX_CANDIDATE_SHARE * steps))
    absent = (1.0 - seen) * _MISSING
    sides = ops.stack([absent + values, absent - values], axis=1)
    top, places = ops.top_k(sides, most + 1)
    places = ops.cast(places, "int32")

    rank = ops.minimum(_CANDIDATES + _CANDIDATE_SHARE * count, _MAX_CANDIDATE_SHARE * count)
    is_edge = above(0.5, ops.abs(ops.floor(rank) - np.arange(most + 1, dtype="float32")))
    edges = ops.sum(top * (is_edge * above(count, MIN_READINGS - 0.5)), axis=2, keepdims=True)

    padded = ops.pad(sides, ((0, 0), (0, 0), (1, 1)), constant_values=_MISSING)
    others = places[..., None] + (_offsets(seasons)[:, None, None] + 1)
    others = take(padded, ops.minimum(ops.maximum(others, 0), steps + 1))
    split = len(_NEIGHBOURS)
    return Candidates(top, places, edges, others[..., :split], others[..., split:])


def recurrence(
    candidates: Candidates, seasons: Tensor, steps: int, is_far: Tensor, is_plausible: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns which candidates recur with a season, and a factor on the limits of the others.

    The factor is `LEEWAY` for those that may recur, for all the context shows, and otherwise 1.

    Args:
        candidates: The candidates of a batch of contexts.
        seasons: The two seasons, as for `find_glitches`.
        steps: The length of the contexts.
        is_far: A mask of the candidates that would be glitches if nothing explained them.
        is_plausible: A mask of those that could be seasonal, if no other cycle shows their point.
    """

    def count_cycles(is_so: Tensor) -> Tensor:
        by_cycle = ops.max(ops.reshape(is_so, (-1, len(_SLACK), len(_CYCLES))), axis=1)
        return ops.reshape(ops.sum(by_cycle, axis=1), (-1, 2, candidates.values.shape[2], 2))

    excess = ops.maximum(candidates.values - candidates.edges, 0.0)
    peak = candidates.edges + _LIKE_PEAK * excess
    cycles = count_cycles(is_present(candidates.seasonal))
    peaks = count_cycles(above(candidates.seasonal, peak[..., None]))
    lengths = ops.cast(seasons, "float32")[:, None, None]
    is_season = above(lengths, 1.5)
    agreed = above(peaks, ops.maximum(_AGREEING_CYCLES * (cycles - 0.5), 0.5)) * is_season

    # A peak with no other cycle to go by is worth the risk only if it would be due again soon.
    ages = ops.cast(steps - candidates.places, "float32")
    is_due = above(ages[..., None], ops.minimum(0.5 * lengths, lengths - _SOON))
    untested = ops.max(above(0.5, cycles) * is_season * is_due, axis=3) * is_plausible
    # Two glitches may be a long season apart by chance, but then there are usually others too.
    only_twice = agreed[..., 1] * above(1.5, peaks[..., 1])
    most = above(ops.sum(is_far * (only_twice - 0.5), axis=(1, 2), keepdims=True), -0.25)
    recurs = ops.maximum(agreed[..., 0], agreed[..., 1] - only_twice)
    return recurs, 1.0 + (LEEWAY - 1.0) * ops.maximum(untested, only_twice * most)


def is_present(others: Tensor) -> Tensor:
    """Returns a mask of the values in `beside` or `seasonal` that were observed."""
    return above(others, 0.5 * _MISSING)


def take(values: Tensor, places: Tensor) -> Tensor:
    """Returns `values` at `places` along their last axis. The leading axes of both agree."""
    flat = _flat_places(places, values[..., 0], values.shape[-1])
    return ops.take(ops.reshape(values, (-1,)), flat, axis=0)


def spread_out(numbers: Tensor, places: Tensor, steps: int) -> Tensor:
    """Returns the sum of the `numbers` at each of their `places`, shape `(batch, steps)`."""
    firsts = places[(slice(None), *[0] * (len(places.shape) - 1))]
    flat = ops.reshape(_flat_places(places, firsts, steps), (-1, 1))
    size = ops.shape(places)[0] * steps
    return ops.reshape(ops.scatter(flat, ops.reshape(numbers, (-1,)), (size,)), (-1, steps))


def _flat_places(places: Tensor, outer: Tensor, steps: int) -> Tensor:
    """Returns `places` as indices of a flattened array, whose rows have the shape of `outer`."""
    rows = ops.cumsum(ops.reshape(ops.cast(ops.ones_like(outer), "int32"), (-1,)), axis=0) - 1
    shape = (-1, *outer.shape[1:], *[1] * (len(places.shape) - len(outer.shape)))
    return places + ops.reshape(rows * steps, shape)


def _offsets(seasons: Tensor) -> Tensor:
    """Returns the steps from a reading to its neighbours and to its other seasons.

    The shape is `(batch or 1, offsets)`. A year is no whole number of weeks, and its peaks move by
    a day, so each lag of a long season comes with a step to either side.
    """
    is_inexact = ops.cast(seasons > _MAX_EXACT_SEASON, "int32") * ops.minimum(seasons % 24, 1)
    lags = seasons[..., None, None] * _CYCLES + is_inexact[..., None, None] * _SLACK
    lags = ops.reshape(lags, (-1, 2 * len(_SLACK) * len(_CYCLES)))
    return ops.concatenate([ops.minimum(seasons[:, :1], 1) * _NEIGHBOURS, lags], axis=1)
