"""A backtest as one HTML page."""

import html
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kseq.data.files import PathLike
from kseq.evaluation.page import image, write_page
from kseq.tasks.forecast.data.plot import BLUE, INK, plot_forecasts
from kseq.tasks.forecast.evaluation.backtesting import Backtest, figure_text

_MOST_WINDOWS = 7  # In one plot.
_GREY = "#999999"


def write_report(backtest: Backtest, path: PathLike) -> None:
    schema = backtest.forecasts.schema
    scores = backtest.summary().to_html(border=0, classes="scores", float_format=figure_text)
    facts = "".join(
        f"<tr><th>{label}</th><td>{html.escape(fact)}</td></tr>"
        for label, fact in schema.facts().items()
    )
    sections = [
        f"<p>{backtest.extent}. Lower scores are better; coverage should be near 80%.</p>",
        f'<p class="warning">{backtest.caution}</p>' if backtest.caution else "",
        scores,
        "<h2>Errors and intervals</h2>",
        image(_by_lead_and_level(backtest), "Error and coverage by lead, and by quantile"),
        "<h2>Forecasts</h2>",
        *_examples(backtest),
        f"<h2>Model</h2><table>{facts}</table>",
    ]
    write_page(path, f"Backtest of {', '.join(schema.columns.target)}", sections)


def _by_lead_and_level(backtest: Backtest) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    errors, coverage, reliability = figure.subplots(1, 3)
    actual = backtest.forecasts.actual
    known, leads = ~np.isnan(actual), np.arange(1, actual.shape[1] + 1)

    def by_lead(values: np.ndarray) -> Any:
        return np.ma.masked_array(values, ~known).mean(axis=0)

    for label, deciles, colour in [
        ("seasonal naive", backtest.naive, _GREY),
        ("model", backtest.deciles, BLUE),
    ]:
        style: dict[str, Any] = {"color": colour, "label": label, "marker": ".", "markersize": 3}
        errors.plot(leads, by_lead(abs(actual - deciles[0.5])), **style)
        inside = (deciles[0.1] <= actual) & (actual <= deciles[0.9])
        coverage.plot(leads, 100 * by_lead(inside), **style)
    # Where values tie with a quantile, as zeros do, any level between the two shares is right.
    levels = [100 * level for level in backtest.deciles]
    below, not_above = (
        [100 * compare(actual, one)[known].mean() for one in backtest.deciles.values()]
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


def _examples(backtest: Backtest) -> list[str]:
    """The latest windows of a typical series, then the median and the worst window of all."""
    forecasts = backtest.forecasts
    misses = np.ma.masked_invalid(abs(forecasts.actual - forecasts.median)).mean(axis=1)
    scaled = misses / np.ma.masked_invalid(backtest.naive_errors)
    ranked = scaled if scaled.count() else misses
    order = ranked.argsort(endwith=True)[: ranked.count()]
    own = np.flatnonzero(forecasts.series == forecasts.series[order[len(order) // 2]])
    apart = [own[-1]]
    for one in own[::-1]:  # Windows that overlap would hide each other.
        if forecasts.origins[apart[0]] - forecasts.origins[one] >= forecasts.schema.horizon:
            apart.insert(0, one)
    several = len(forecasts.panel) > 1
    choices = {"The latest" + " of a typical series" * several: np.array(apart[-_MOST_WINDOWS:])}
    if len(order) > 2:
        choices |= {"The median window, by MASE": order[[len(order) // 2]], "The worst": order[-1:]}
    sections = []
    for title, which in choices.items():
        figure = Figure(figsize=(9, 3), layout="constrained")
        plot_forecasts(forecasts, which, figure.subplots())
        sections += [f"<h3>{title}</h3>", image(figure, title)]
    return sections
