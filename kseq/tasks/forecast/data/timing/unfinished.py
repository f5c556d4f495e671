"""Finds the first and last periods that a table covers only in part, whose sums would be low."""

from typing import NamedTuple

import numpy as np

from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.timing.frequency import JITTER
from kseq.tasks.forecast.data.timing.frequency_inference import infer_frequency
from kseq.tasks.forecast.data.timing.periods import Periods

_REGULAR = 0.9  # The share of a series' rows that must follow the one before by a single step.
_SAMPLE = 5000  # The latest times that show the rows' own frequency.


class Coverage(NamedTuple):
    """The first and last period that the table covers in full, for each series."""

    first: np.ndarray
    last: np.ndarray
    regular: np.ndarray  # Whether the series has rows at a steady step, shorter than a period.


def coverage(periods: Periods, wall: np.ndarray, series: np.ndarray, size: int) -> Coverage:
    """Returns the whole periods of `size` series, given the sorted times of rows with a target.

    A series with regular rows, such as a meter's, shows by itself where it starts and ends. The
    others are logs of events, which all start and end with the table.
    """
    dated = periods.frequency.dated
    times = np.unique(wall)
    sample = times[-_SAMPLE:]
    own = infer_frequency(sample, np.zeros(len(sample), int), dated)
    # Rows that come about once in a period stand for all of it.
    if periods.due is not None or (own and own.seconds > 0.75 * periods.frequency.seconds):
        own = None
    ends = periods.number(times[[0, -1]])
    if own and dated:
        ends += [_is_cut(periods, times, last=False), -_is_cut(periods, times, last=True)]
    first, last = np.full(size, ends[0]), np.full(size, ends[1])
    present, starts = np.unique(series, return_index=True)
    earliest, latest = wall[starts], wall[np.append(starts[1:], len(wall)) - 1]
    if not dated:  # Step numbers share no clock.
        first[present], last[present] = periods.number(earliest), periods.number(latest)
    if own is None:
        return Coverage(first, last, np.zeros(size, bool))

    advances = np.diff(own.steps(sample[:1], wall))
    moves = (np.diff(series) == 0) & (np.diff(wall) > 0)
    single = np.bincount(series[1:], moves & (abs(advances - 1) <= 2 * JITTER), size)
    count = np.bincount(series[1:], moves, size)
    regular = ((single >= _REGULAR * count) & (count >= min(10, len(times) - 1)))[present]
    # A regular series is whole from the period after that of the row it would have had before.
    slack = int(JITTER * own.seconds) * bool((advances % 1).any())
    before = own.time_after(earliest[regular], np.array([-1])) - slack
    after = own.time_after(latest[regular], np.array([1])) + slack
    first[present[regular]] = np.minimum(
        periods.number(before) + 1, periods.number(earliest[regular]) + 1
    )
    last[present[regular]] = np.minimum(periods.number(after) - 1, periods.number(latest[regular]))
    return Coverage(first, last, np.isin(np.arange(size), present[regular]))


def _is_cut(periods: Periods, times: np.ndarray, last: bool) -> int:
    """Returns 1 if a log's distinct `times` end too early in its last period, or else 0.

    A shop's day is over when it shuts, so the other periods show how early is too early. If not
    `last`, it tells whether they start too late in the first period.
    """
    number = periods.number(times)
    margin = periods.time(number + 1) - times if last else times - periods.time(number)
    edge = -1 if last else 0
    others = number != number[edge]
    if not others.any():
        return 0
    beyond = others & (margin < margin[edge])
    lost = beyond.sum() / others.sum()
    is_unusual = len(np.unique(number[beyond])) > 0.95 * len(np.unique(number[others]))
    return int(lost > (0.02 if is_unusual else 0.1 if periods.frequency.seconds > DAY else 1))
