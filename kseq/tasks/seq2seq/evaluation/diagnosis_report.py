"""Writes a diagnosis as one HTML page with plots."""

import html
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kseq.data.files import PathLike
from kseq.evaluation.page import image_tag, write_page
from kseq.metrics import Reliability
from kseq.tasks.seq2seq.evaluation.attention_maps import AttentionMap

_COLOURS = ("#1f6fb4", "#d95f02", "#1b9e77")
_GUIDE_LINE: dict[str, Any] = {"color": "#555555", "linewidth": 0.7, "linestyle": "--"}
_MIN_BIN_TOKENS = 5  # A bin with fewer tokens is not drawn.
_HEADINGS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "length_ratio": "length ratio",
    "empty": "empty, %",
    "search_errors": "search errors, %",
    "model_errors": "model errors, %",
}


def write_report(
    path: PathLike,
    advice: str,
    sentences: pd.DataFrame,
    beams: pd.DataFrame,
    reliability: Mapping[str, Reliability],
    maps: Sequence[AttentionMap],
) -> None:
    """Writes the page to `path`. The other arguments are the attributes of a `Diagnosis`."""
    widest = sentences[sentences.width == sentences.width.max()]
    table = beams.rename(columns=_HEADINGS).rename_axis("beam").reset_index()
    shortest = widest.loc[(widest.length / widest.reference_length).nsmallest(5).index]
    sections = [
        f'<p class="warning">{html.escape(advice)}</p>',
        f"<h2>Search</h2><p>{len(widest):,} pairs, with no length penalty. In a search error, the "
        "reference or another beam's output scores higher. In a model error, none does.</p>",
        table.to_html(border=0, classes="scores", index=False, float_format="{:.2f}".format),
        image_tag(_search_figure(beams), "Quality, length and errors by beam width"),
        image_tag(_length_figure(sentences, widest), "Predicted against true lengths"),
        f"<h3>The shortest outputs at beam {widest.width.iloc[0]}</h3>",
        shortest[["line", "reference", "output"]].to_html(border=0, index=False, justify="left"),
    ]
    if reliability:
        sections += [
            "<h2>Calibration</h2><p>Each token is predicted from the true ones before it. Below "
            "the diagonal the model is too sure, and above it too unsure. ECE is the mean "
            "distance.</p>",
            image_tag(_reliability_figure(reliability), "Reliability plots"),
        ]
    if maps:
        sections.append("<h2>Attention</h2><p>On a reference of median length.</p>")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            for start in range(0, len(maps), 2):
                sections.append(
                    image_tag(_attention_figure(maps[start : start + 2]), "Attention maps")
                )
    write_page(path, "Length bias and calibration", sections)


def _figure_with_panels(count: int, height: float = 3) -> tuple[Figure, Any]:
    """Returns a new figure, and its row of `count` axes."""
    figure = Figure(figsize=(9, height), layout="constrained")
    panels = figure.subplots(1, count)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _search_figure(beams: pd.DataFrame) -> Figure:
    """Plots BLEU, the length ratio and the error rates against the beam width."""
    figure, (quality, length, errors) = _figure_with_panels(3)
    quality.plot(beams.bleu, marker="o", color=_COLOURS[0])
    length.plot(beams.length_ratio, marker="o", color=_COLOURS[0])
    length.axhline(1, **_GUIDE_LINE)
    for name, colour in zip(("search_errors", "model_errors", "empty"), _COLOURS, strict=True):
        errors.plot(beams[name], marker="o", color=colour, label=name.replace("_", " "))
    errors.legend(frameon=False)
    titles = {quality: "BLEU", length: "Length over true length", errors: "Outputs, %"}
    for axes, title in titles.items():
        axes.set(title=title, xlabel="beam width", xscale="log")
        axes.set_xticks(beams.index, map(str, beams.index))
        axes.minorticks_off()
    return figure


def _length_figure(sentences: pd.DataFrame, widest: pd.DataFrame) -> Figure:
    """Plots the output lengths of the narrowest and the widest beam against the true lengths."""
    figure, (histogram, points) = _figure_with_panels(2)
    narrowest = sentences[sentences.width == sentences.width.min()]
    top = 2 + round(1.5 * sentences.reference_length.quantile(0.99))  # Longer outputs are clipped.
    bins = np.arange(0, top + top // 40 + 2, 1 + top // 40) - 0.5
    histogram.hist(widest.reference_length, bins, color="#cccccc", label="true")
    for rows, colour in zip((narrowest, widest), _COLOURS, strict=False):
        style = {"color": colour, "label": f"beam {rows.width.iloc[0]}"}
        lengths = rows.length.clip(upper=top)
        histogram.hist(lengths, bins, histtype="step", **style)
        points.scatter(rows.reference_length, lengths, s=10, alpha=0.25, linewidths=0, **style)
    points.axline((0, 0), slope=1, **_GUIDE_LINE)
    histogram.set(title="Lengths", xlabel="characters", ylabel="outputs")
    points.set(title="Each output", xlabel="true length", ylabel="predicted length")
    histogram.legend(frameon=False)
    return figure


def _reliability_figure(curves: Mapping[str, Reliability]) -> Figure:
    """Plots the reliability curves of all tokens, of the end token, and by attention's entropy."""
    panels = {"All tokens": ["all tokens", "weighted"], "End token": ["end token"]}
    if by_entropy := [name for name in curves if name.endswith("attention")]:
        panels["By attention's entropy"] = by_entropy
    figure, row = _figure_with_panels(len(panels), height=3.4)
    for axes, (title, names) in zip(row, panels.items(), strict=True):
        for name, colour in zip(names, _COLOURS, strict=False):
            _draw_reliability(axes, curves[name], name.removesuffix(" attention"), colour)
        axes.set_title(title)
    return figure


def _draw_reliability(axes: Any, curve: Reliability, name: str, colour: str) -> None:
    """Draws accuracy against confidence. A dot's area grows with its bin's share of tokens."""
    kept = curve.weight >= _MIN_BIN_TOKENS
    points = curve.confidence[kept] / curve.weight[kept], curve.accuracy[kept] / curve.weight[kept]
    axes.plot(*points, color=colour, linewidth=1, label=f"{name}: ECE {curve.error:.1%}")
    sizes = 4 + 150 * curve.weight[kept] / max(1, curve.weight.sum())
    axes.scatter(*points, s=sizes, color=colour, linewidths=0, clip_on=False)
    axes.axline((0, 0), slope=1, **_GUIDE_LINE)
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False, fontsize="small", loc="lower right", handlelength=1)


def _attention_figure(maps: Sequence[AttentionMap]) -> Figure:
    """Plots up to two attention maps side by side."""
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    for position, (title, weights, rows, columns) in enumerate(maps, 1):
        axes = figure.add_subplot(1, 2, position, title=title)
        axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto")
        text = {"fontsize": min(9, 220 / max(weights.shape)), "parse_math": False}
        axes.set_xticks(range(len(columns)), columns, rotation=90, **text)
        axes.set_yticks(range(len(rows)), rows, **text)
    return figure
