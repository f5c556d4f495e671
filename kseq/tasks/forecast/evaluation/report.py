"""Writes a backtest as one HTML page."""

import html
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kseq.data.files import PathLike
from kseq.evaluation.page import image_tag, write_page
from kseq.tasks.forecast.data.forecast import Forecast
from kseq.tasks.forecast.data.plot import BLUE, INK
from kseq.tasks.forecast.data.schema import DECILES

_MAX_WINDOWS = 7  # The limit for one plot.
_GREY = "#999999"


def write_report(
    path: PathLike,
    forecasts: Forecast,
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
    sections = [
        f"<p>{extent}. Lower scores are better; coverage should be near 80%.</p>",
        f'<p class="warning">{caution}</p>' if caution else "",
        scores,
        "<h2>Errors and intervals</h2>",
        image_tag(_plot_errors(forecasts, naive), "Error and coverage by lead, and by quantile"),
        "<h2>Forecasts</h2>",
        *_example_sections(forecasts, naive_errors),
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


def _example_sections(forecasts: Forecast, naive_errors: np.ndarray) -> list[str]:
    """Returns HTML plots of a typical series' latest windows, and the median and worst window."""
    mae = np.ma.masked_invalid(abs(forecasts.actual - forecasts.median)).mean(axis=1)
    mase = mae / np.ma.masked_invalid(naive_errors)
    ranked = mase if mase.count() else mae
    order = ranked.argsort(endwith=True)[: ranked.count()]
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
        figure = Figure(figsize=(9, 3), layout="constrained")
        forecasts.plot_windows(indices, figure.subplots())
        sections += [f"<h3>{title}</h3>", image_tag(figure, title)]
    return sections
