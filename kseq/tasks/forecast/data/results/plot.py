"""Plots forecasts, their parts and anomalies with matplotlib."""

from collections.abc import Callable, Mapping

import matplotlib.dates
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from kseq.tasks.forecast.data.schema import Schema
from kseq.tasks.forecast.data.series.panel import Panel

BLUE, INK, RED = "#1f6fb2", "#222222", "#d62728"
_BANDS = {"95% interval": (0.025, 0.15), "80% interval": (0.1, 0.25)}  # (lower level, opacity)
_PART_COLOURS = [
    "#56b4e9",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#f0e442",
    "#d55e00",
    "#0072b2",
    "#aaa",
]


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
    axes, horizon = axes or _new_axes(), steps.shape[1]
    before = min(max(schema.context, horizon), max(3 * horizon, 2 * schema.season))
    _draw_actual(axes, panel, series, np.arange(max(0, steps.min() - before), steps.max() + 1))
    for i, times in enumerate(_times(panel, series, steps)):
        hide = "_" * (i > 0)  # The legend omits labels that start with an underscore.
        for label, (tail, opacity) in _BANDS.items():
            band = (quantile(level)[i] for level in (tail, 1 - tail))
            width = 6 * (horizon == 1)
            axes.fill_between(
                times, *band, color=BLUE, alpha=opacity, linewidth=width, label=hide + label
            )
        dot = "." if horizon < 5 else ""
        axes.plot(times, quantile(0.5)[i], color=BLUE, marker=dot, label=hide + "median")
    _legend_above(axes)
    return _labelled(axes, schema, panel, series)


def plot_parts(
    schema: Schema,
    panel: Panel,
    series: np.ndarray,
    steps: np.ndarray,
    parts: Mapping[str, np.ndarray],
    axes: Axes | None,
) -> Axes:
    """Draws one forecast's `parts`, each of the shape of `steps`, stacked on the first of them."""
    axes = axes or _new_axes()
    (_, baseline), *effects = parts.items()
    if len(effects) > len(_PART_COLOURS):
        effects.sort(key=lambda item: -abs(item[1]).sum())
        rest = np.sum([effect for _, effect in effects[len(_PART_COLOURS) - 1 :]], axis=0)
        effects[len(_PART_COLOURS) - 1 :] = [("others", rest)]
    around = _times(panel, series, np.arange(steps[0] - 1, steps[-1] + 2))
    edges = np.repeat(around[:-1] + np.diff(around) / 2, 2)[1:-1]
    handles: list[Artist] = []
    handles += axes.plot(around[1:-1], sum(parts.values()), color=INK, marker=".", markersize=4)
    handles += axes.plot(edges, np.repeat(baseline, 2), color=INK, linestyle="--", linewidth=1)
    top = bottom = np.repeat(baseline, 2)
    for (_, effect), colour in zip(effects, _PART_COLOURS, strict=False):
        up, down = (np.repeat(pick(effect, 0), 2) for pick in (np.maximum, np.minimum))
        axes.fill_between(edges, bottom, bottom + down, color=colour, linewidth=0)
        handles.append(axes.fill_between(edges, top, top + up, color=colour, linewidth=0))
        top, bottom = top + up, bottom + down
    labels = ["forecast", "baseline", *(name[:24] for name, _ in effects)]
    legend = axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _labelled(axes, schema, panel, series)


def plot_anomalies(
    schema: Schema,
    panel: Panel,
    series: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    is_odd: np.ndarray,
    coverage: float,
    axes: Axes | None,
) -> Axes:
    """Draws one series' readings at `steps` within their `bounds`, and marks the odd ones."""
    axes, shown = axes or _new_axes(), np.arange(steps[0], steps[-1] + 1)
    _draw_actual(axes, panel, series, shown)
    band = np.full((len(shown), 2), np.nan)
    band[steps - steps[0]] = bounds[:, [0, 2]]
    label = f"{100 * coverage:.10g}% interval"
    times = _times(panel, series, shown)
    axes.fill_between(times, *band.T, color=BLUE, alpha=0.2, linewidth=0, label=label)
    odd = steps[is_odd]
    values = panel.cut(series, odd[None], 0)[0]
    axes.plot(times[odd - steps[0]], values, "o", color=RED, fillstyle="none", label="anomaly")
    _legend_above(axes)
    return _labelled(axes, schema, panel, series)


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(9, 3.5), layout="constrained")[1]


def _times(panel: Panel, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    wall = panel.wall_times(series, steps)
    return wall.astype("datetime64[s]") if panel.frequency.dated else wall


def _draw_actual(axes: Axes, panel: Panel, series: np.ndarray, steps: np.ndarray) -> None:
    points = _times(panel, series, steps), panel.cut(series, steps[None], 0)[0]
    width = 1 if len(steps) < 1000 else 0.4
    axes.plot(*points, color=INK, linewidth=width, marker=".", markersize=2 * width, label="actual")


def _legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)


def _labelled(axes: Axes, schema: Schema, panel: Panel, series: np.ndarray) -> Axes:
    """Returns `axes` with short dates, the series' name and the target's."""
    if schema.frequency.dated:
        locator = axes.xaxis.get_major_locator()
        concise = matplotlib.dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(concise)
    # Text between two dollar signs would be set as mathematics.
    axes.set_title(panel.names[series[0]][:80], loc="left", parse_math=False)
    if len(schema.columns.target) == 1:
        axes.set_ylabel(schema.columns.target[0][:40], parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
