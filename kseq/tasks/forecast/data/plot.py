"""Plots forecasts with matplotlib."""

from collections.abc import Callable

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes

from kseq.tasks.forecast.data.panel import Panel
from kseq.tasks.forecast.data.schema import Schema

BLUE, INK = "#1f6fb2", "#222222"
_BANDS = {"95% interval": (0.025, 0.15), "80% interval": (0.1, 0.25)}  # (lower level, opacity)


def plot_forecasts(
    schema: Schema,
    panel: Panel,
    series: np.ndarray,
    steps: np.ndarray,
    quantile: Callable[[float], np.ndarray],
    axes: Axes | None,
) -> Axes:
    """Draws forecasts of one series over its actual values, and returns the axes.

    Args:
        schema: The schema of the model that made the forecasts.
        panel: The panel that holds the series.
        series: The index of the series in `panel`, shape `(1,)`.
        steps: The steps of each forecast, in time order, shape `(forecasts, horizon)`.
        quantile: A function that returns the quantile at a level, in the shape of `steps`.
        axes: The axes to draw on, or `None` for a new figure.
    """
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=(9, 3.5), layout="constrained")[1]

    def times(steps: np.ndarray) -> np.ndarray:
        wall = panel.wall_times(series, steps)
        return wall.astype("datetime64[s]") if schema.frequency.dated else wall

    horizon = steps.shape[1]
    before = min(max(schema.context, horizon), max(3 * horizon, 2 * schema.season))
    shown = np.arange(max(0, steps.min() - before), steps.max() + 1)
    actual = panel.cut(series, shown[None], 0)[0]
    axes.plot(
        times(shown), actual, color=INK, linewidth=1, marker=".", markersize=2, label="actual"
    )
    for i, ahead in enumerate(steps):
        hide = "_" * (i > 0)  # The legend omits labels that start with an underscore.
        for label, (tail, opacity) in _BANDS.items():
            band = (quantile(level)[i] for level in (tail, 1 - tail))
            width = 6 * (horizon == 1)
            axes.fill_between(
                times(ahead), *band, color=BLUE, alpha=opacity, linewidth=width, label=hide + label
            )
        dot = "." if horizon < 5 else ""
        axes.plot(times(ahead), quantile(0.5)[i], color=BLUE, marker=dot, label=hide + "median")
    if schema.frequency.dated:
        locator = axes.xaxis.get_major_locator()
        concise = matplotlib.dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(concise)
    # Text between two dollar signs would be set as mathematics.
    axes.set_title(panel.names[series[0]][:80], loc="left", parse_math=False)
    if len(schema.columns.target) == 1:
        axes.set_ylabel(schema.columns.target[0][:40], parse_math=False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
