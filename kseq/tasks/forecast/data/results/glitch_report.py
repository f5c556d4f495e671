"""Names the readings that a forecaster takes for glitches."""

from collections.abc import Mapping, Sequence

import numpy as np

from kseq.tasks.forecast.data.series.panel import Panel, sentence_listing
from kseq.tasks.forecast.data.timing.dates import DAY
from kseq.tasks.forecast.data.traced.glitch_candidates import MAX_RUN
from kseq.tasks.forecast.data.traced.glitches import GLITCH, ODD_LAST

_YEARS_IN_DAYS = (364, 365, 366, 371)  # To the same date, or the same weekday.
_NEARBY = 8  # The steps to either side that give a reading's usual level.
# A peak may grow threefold in a year, or shrink to a quarter. A dip must be as deep.
_LIKE_PEAK, _MAX_LIKE, _LIKE_DIP = 0.3, 4.0, 0.9
_LISTED = 5


def marked_readings(
    panel: Panel,
    series: np.ndarray,
    origins: np.ndarray,
    batches: Sequence[Mapping[str, np.ndarray]],
) -> np.ndarray:
    """Returns the series, step and mark of each reading in the batches' `glitches`, as columns.

    It leaves out the readings that are not in the panel, as a stream's earlier ones are, and those
    that the rest of the table shows to be true. The shape is `(3, readings)`.
    """
    found, done = [np.zeros((3, 0), int)], 0
    for marks in (batch["glitches"] for batch in batches if "glitches" in batch):
        rows, places = np.nonzero(marks)
        steps = origins[done + rows] - marks.shape[1] + places
        goes_on = _ends_earlier_level(panel, series[done + rows], steps, places)
        readings = np.stack([series[done + rows], steps, marks[rows, places]])
        # In a backtest, later readings settle what an odd last one was.
        is_settled = (readings[2] == ODD_LAST) & (origins < panel.history[series])[done + rows]
        found.append(readings[:, (steps >= 0) & ~goes_on & ~is_settled])
        done += len(marks)
    readings = np.unique(np.concatenate(found, axis=1), axis=1)
    return np.asarray(readings[:, ~recur_yearly(panel, *readings[:2])])


def _ends_earlier_level(
    panel: Panel, series: np.ndarray, steps: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Returns a mask of the readings that begin a context, and are like the one just before it."""
    values = panel.cut(series, steps[:, None], 0)
    around = panel.cut(series, (steps - places)[:, None] + np.arange(-1, MAX_RUN + _NEARBY), 0)
    distances = abs(around - values)
    to_later = np.fmin.reduce(distances[:, 1 + MAX_RUN :], axis=1, initial=np.inf)
    return np.asarray((places < MAX_RUN) & (distances[:, 0] <= to_later / 2))


def recur_yearly(panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns a mask of the odd readings at `steps` that have their like a year earlier or later.

    A context of weeks cannot show that. Among many glitches, some are a year apart by chance, so
    it counts only in a series where at least half of the odd readings recur.
    """
    if not panel.frequency.dated or not len(series):
        return np.zeros(len(series), bool)
    lags = DAY * np.outer([-1, 1], _YEARS_IN_DAYS).ravel()
    times = panel.wall_times(series, steps)[:, None] + lags
    others = np.rint(panel.frequency.steps(panel.anchor[series, None], times)).astype(int)
    value, usual = _with_usual(panel, series, steps[:, None])
    other, others_usual = _with_usual(panel, series, others)
    change, others_change = value - usual, other - usual
    size, sign = abs(change), np.sign(change)
    is_like = others_change * sign > size * np.where(change > 0, _LIKE_PEAK, _LIKE_DIP)
    is_like &= abs(others_change) < _MAX_LIKE * size
    is_like &= (other - others_usual) * sign > _LIKE_PEAK * size  # Not just the level of that year.
    recurs = (is_like & (others != steps[:, None])).any(axis=1)
    return np.asarray(recurs & (np.bincount(series, recurs - 0.5)[series] >= 0))


def _with_usual(
    panel: Panel, series: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the readings at `steps`, shape `(series, any)`, and the median around each."""
    nearby = steps[..., None] + np.arange(-_NEARBY, _NEARBY + 1)
    around = panel.cut(series, nearby.reshape(len(series), -1), 0).reshape(nearby.shape)
    values = around[..., _NEARBY]
    return values, np.nanmedian(np.where(np.isnan(values[..., None]), 0, around), axis=2)


def describe_readings(panel: Panel, readings: np.ndarray) -> list[str]:
    """Returns a warning for each kind of mark among the `readings` of `marked_readings`."""
    notes = []
    series, steps, _ = readings[:, readings[2] == GLITCH]
    if len(series):
        notes.append(describe_glitches(panel, series, steps, "so they count as missing"))
    series, steps, _ = readings[:, readings[2] == ODD_LAST]
    if len(series):
        lead = (
            "The latest readings may be glitches or a new level, so they widen the intervals but "
            "do not move the forecast"
        )
        notes.append(sentence_listing(lead, _cite(panel, series, steps)))
    return notes


def describe_glitches(panel: Panel, series: np.ndarray, steps: np.ndarray, outcome: str) -> str:
    """Returns a warning that names the glitches at `steps` of `series`, and says what follows."""
    lead = f"Some readings look like glitches, {outcome}"
    advice = "To keep them, give --no-glitches (in Python, glitches=False) to train or forecast."
    return f"{sentence_listing(lead, _cite(panel, series, steps))} {advice}"


def input_rows(panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns the index in `panel.times` of the row at each step, or -1 if the step has none."""
    positions = panel.positions
    cells, wanted = panel.start[positions.series] + positions.step, panel.start[series] + steps
    places = np.minimum(np.searchsorted(cells, wanted), len(cells) - 1)
    return np.where(cells[places] == wanted, positions.row[places], -1)


def _cite(panel: Panel, series: np.ndarray, steps: np.ndarray) -> list[str]:
    """Returns the value and row of the first few readings, and a placeholder for each other."""
    citations = ["more"] * len(series)
    series, steps = series[:_LISTED], steps[:_LISTED]
    values = panel.values[panel.start[series] + steps, 0]
    for n, row in enumerate(input_rows(panel, series, steps).tolist()):
        name = panel.names[series[n]]
        place = panel.location(row) if row >= 0 else "a step with no row"
        citations[n] = f"{values[n]:.7g} in {place}" + f" (series {name})" * bool(name)
    return citations
