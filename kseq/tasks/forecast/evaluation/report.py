"""Writes a backtest as one HTML page."""

import html
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kseq.data.files import PathLike
from kseq.evaluation.page import image_tag, write_page
from kseq.tasks.forecast.data.results.anomalies import Anomalies
from kseq.tasks.forecast.data.results.explanation import Explanation
from kseq.tasks.forecast.data.results.forecast import Forecast
from kseq.tasks.forecast.data.results.horizons import RunSteps
from kseq.tasks.forecast.data.results.plot import BLUE, INK
from kseq.tasks.forecast.data.schema import DECILES

_MAX_WINDOWS = 7  # The limit for one plot.
# These limits keep a report quick, however large its backtest.
_MAX_EXPLAINED, _MAX_CHECKED, _MAX_LISTED = 12, 1000, 10
_GREY = "#999999"


def write_report(
    path: PathLike,
    forecasts: Forecast,
    run: RunSteps,
    naive: dict[float, np.ndarray],
    naive_errors: np.ndarray,
    extent: str,
    caution: str,
    scores: str,
) -> None:
    """Writes the page for the `Backtest` attributes of these names. `scores` is an HTML table."""
    facts = "".join(
        f"<tr><th>{label}</th><td>{html.escape(fact)}</td></tr>"
        for label, fact in forecasts.schema.facts().items()
    )
    order = _by_error(forecasts, naive_errors)
    sections = [
        f"<p>{extent}. Lower scores are better; coverage should be near 80%.</p>",
        f'<p class="warning">{caution}</p>' if caution else "",
        scores,
        "<h2>Errors and intervals</h2>",
        image_tag(_plot_errors(forecasts, naive), "Error and coverage by lead, and by quantile"),
        "<h2>Forecasts</h2>",
        *_example_sections(forecasts, order),
        *_explanation_sections(forecasts, run, order),
        *_anomaly_sections(forecasts, run, order),
        f"<h2>Model</h2><table>{facts}</table>",
    ]
    write_page(path, f"Backtest of {', '.join(forecasts.schema.columns.target)}", sections)


def _plot_errors(forecasts: Forecast, naive: dict[float, np.ndarray]) -> Figure:
    """Plots the MAE and the coverage by lead time, and the share of values below each decile."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    errors, coverage, reliability = figure.subplots(1, 3)
    actual, model = forecasts.actual, {level: forecasts.quantile(level) for level in DECILES}
    known, leads = ~np.isnan(actual), np.arange(1, actual.shape[1] + 1)

    def mean_by_lead(values: np.ndarray) -> Any:
        return np.ma.masked_array(values, ~known).mean(axis=0)

    for label, deciles, colour in [("seasonal naive", naive, _GREY), ("model", model, BLUE)]:
        style: dict[str, Any] = {"color": colour, "label": label, "marker": ".", "markersize": 3}
        errors.plot(leads, mean_by_lead(abs(actual - deciles[0.5])), **style)
        inside = (deciles[0.1] <= actual) & (actual <= deciles[0.9])
        coverage.plot(leads, 100 * mean_by_lead(inside), **style)
    # Where values tie with a quantile, as zeros do, any level between the two shares is right.
    levels = [100 * level for level in DECILES]
    below, not_above = (
        [100 * compare(actual, decile)[known].mean() for decile in model.values()]
        for compare in (np.less, np.less_equal)
    )
    reliability.vlines(levels, below, not_above, color=BLUE)
    reliability.plot(levels, np.transpose([below, not_above]), "_", color=BLUE, markeredgewidth=2)
    for axes, ends in [(coverage, [(1, 80), (2, 80)]), (reliability, [(0, 0), (100, 100)])]:
        axes.axline(*ends, color=INK, linewidth=0.7, linestyle="--")
    errors.set(title="MAE", xlabel="steps ahead", ylim=(0, None))
    coverage.set(title="Within q10 to q90, %", xlabel="steps ahead", ylim=(0, 101))
    reliability.set(title="Below each quantile, %", xlabel="its level, %")
    coverage.legend(frameon=False, loc="lower left")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _by_error(forecasts: Forecast, naive_errors: np.ndarray) -> np.ndarray:
    """Returns the windows that have true values, from the lowest MASE to the highest."""
    mae = np.ma.masked_invalid(abs(forecasts.actual - forecasts.median)).mean(axis=1)
    mase = mae / np.ma.masked_invalid(naive_errors)
    ranked = mase if mase.count() else mae
    return np.asarray(ranked.argsort(endwith=True)[: ranked.count()])


def _example_sections(forecasts: Forecast, order: np.ndarray) -> list[str]:
    """Returns HTML plots of a typical series' latest windows, and the median and worst window."""
    typical = np.flatnonzero(forecasts.series == forecasts.series[order[len(order) // 2]])
    apart = [typical[-1]]
    for window in typical[::-1]:  # Windows that overlap would hide each other.
        if forecasts.origins[apart[0]] - forecasts.origins[window] >= forecasts.horizon:
            apart.insert(0, window)
    several = len(forecasts.panel) > 1
    choices = {"The latest" + " of a typical series" * several: np.array(apart[-_MAX_WINDOWS:])}
    if len(order) > 2:
        choices |= {"The median window, by MASE": order[[len(order) // 2]], "The worst": order[-1:]}
    sections = []
    for title, indices in choices.items():
        sections += [f"<h3>{title}</h3>", _image(partial(forecasts.plot_windows, indices), title)]
    return sections


def _explanation_sections(forecasts: Forecast, run: RunSteps, order: np.ndarray) -> list[str]:
    """Returns HTML with the mean effect of each cause in some windows, and the median window's."""
    spread = np.sort(order)[:: -(-len(order) // _MAX_EXPLAINED)]
    median = order[len(order) // 2]
    chosen = np.append(spread[spread != median], median)  # A series' last one is plotted.
    arrays = ("series", "origins", "reach", "quantiles", "total", "mean", "status")
    some = replace(forecasts, **{name: getattr(forecasts, name)[chosen] for name in arrays})
    is_rare = forecasts.schema.counts and np.mean(some.median == 0) > 0.5
    explanation = Explanation.of(some, run, mean=is_rare)
    _, *effects = explanation.parts.items()
    if not effects:
        return []
    rows = "".join(
        f"<tr><th>{html.escape(name)}</th><td>{abs(part).mean():,.4g}</td></tr>"
        for name, part in sorted(effects, key=lambda item: -abs(item[1]).mean())
    )
    name = forecasts.panel.names[forecasts.series[median]]
    return [
        "<h2>What moves the forecasts</h2>",
        f"<p>The average size of each effect on the {'mean' if is_rare else 'median'}, in "
        f"{len(chosen)} of the windows. The plot shows the median window.</p>",
        f'<table class="scores">{rows}</table>',
        _image(partial(explanation.plot, name), "The parts of a forecast"),
    ]


def _anomaly_sections(forecasts: Forecast, run: RunSteps, order: np.ndarray) -> list[str]:
    """Returns HTML with the anomalies in and around the worst window."""
    panel, series, origin = (
        forecasts.panel,
        forecasts.series[order[-1]],
        forecasts.origins[order[-1]],
    )
    first, end = np.zeros((2, len(panel)), int)
    scored = forecasts.origins[forecasts.series == series].min()
    first[series] = max(scored, origin - _MAX_CHECKED // 2)
    end[series] = first[series] + _MAX_CHECKED
    found = Anomalies.from_steps(forecasts.schema, panel, run, first, end)
    if not len(found.steps):
        return []
    table = found.table()
    excess = np.maximum(found.values - found.bounds[:, 2], found.bounds[:, 0] - found.values)
    furthest = table.iloc[np.sort(np.argsort(-excess[found.sides != 0])[:_MAX_LISTED])]
    listing = furthest.to_html(
        border=0, index=False, classes="scores", float_format="{:.6g}".format
    )
    return [
        "<h2>Anomalies</h2>",
        f"<p>Around the worst window, {found.extent}, as forecast from one step before."
        + f" The table has the {_MAX_LISTED} furthest out." * (len(table) > _MAX_LISTED)
        + "</p>",
        _image(partial(found.plot, None), "Readings and anomalies"),
        listing if len(table) else "",
    ]


def _image(draw: Callable[[Axes], object], description: str) -> str:
    """Returns the HTML tag of a new figure, on whose axes `draw` has drawn."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    draw(figure.subplots())
    return image_tag(figure, description)
