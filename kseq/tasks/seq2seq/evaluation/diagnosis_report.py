"""A diagnosis as one HTML page."""

import html
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kseq.data.files import PathLike
from kseq.evaluation.page import image, write_page
from kseq.metrics import Reliability
from kseq.tasks.seq2seq.evaluation.attention_maps import AttentionMap
from kseq.tasks.seq2seq.evaluation.diagnosis import Diagnosis

_COLOURS = ("#1f6fb4", "#d95f02", "#1b9e77")
_GUIDE: dict[str, Any] = {"color": "#555555", "linewidth": 0.7, "linestyle": "--"}
_FEWEST = 5  # Tokens in a bin that is drawn.
_HEADINGS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "length_ratio": "length ratio",
    "empty": "empty, %",
    "search_errors": "search errors, %",
    "model_errors": "model errors, %",
}


def write_report(diagnosis: Diagnosis, path: PathLike) -> None:
    sentences = diagnosis.sentences
    widest = sentences[sentences.width == sentences.width.max()]
    beams = diagnosis.beams.rename(columns=_HEADINGS).rename_axis("beam").reset_index()
    shortest = widest.loc[(widest.length / widest.reference_length).nsmallest(5).index]
    sections = [
        f'<p class="warning">{html.escape(diagnosis.advice)}</p>',
        f"<h2>Search</h2><p>{len(widest):,} pairs, with no length penalty. In a search error, the "
        "reference or another beam's output scores higher. In a model error, none does.</p>",
        beams.to_html(border=0, classes="scores", index=False, float_format="{:.2f}".format),
        image(search_figure(diagnosis), "Quality, length and errors by beam width"),
        image(_lengths(sentences, widest), "Predicted against true lengths"),
        f"<h3>The shortest outputs at beam {widest.width.iloc[0]}</h3>",
        shortest[["line", "reference", "output"]].to_html(border=0, index=False, justify="left"),
    ]
    if diagnosis.reliability:
        sections += [
            "<h2>Calibration</h2><p>Each token is predicted from the true ones before it. Below "
            "the diagonal the model is too sure, and above it too unsure. ECE is the mean "
            "distance.</p>",
            image(reliability_figure(diagnosis.reliability), "Reliability plots"),
        ]
    if diagnosis.maps:
        sections.append("<h2>Attention</h2><p>On a reference of median length.</p>")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            for start in range(0, len(diagnosis.maps), 2):
                sections.append(image(_maps(diagnosis.maps[start : start + 2]), "Attention maps"))
    write_page(path, "Length bias and calibration", sections)


def _panels(count: int, height: float = 3) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height), layout="constrained")
    panels = figure.subplots(1, count)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def search_figure(diagnosis: Diagnosis) -> Figure:
    figure, (quality, length, errors) = _panels(3)
    beams = diagnosis.beams
    quality.plot(beams.bleu, marker="o", color=_COLOURS[0])
    length.plot(beams.length_ratio, marker="o", color=_COLOURS[0])
    length.axhline(1, **_GUIDE)
    for name, colour in zip(("search_errors", "model_errors", "empty"), _COLOURS, strict=True):
        errors.plot(beams[name], marker="o", color=colour, label=name.replace("_", " "))
    errors.legend(frameon=False)
    for axes, title in [
        (quality, "BLEU"),
        (length, "Length over true length"),
        (errors, "Outputs, %"),
    ]:
        axes.set(title=title, xlabel="beam width", xscale="log")
        axes.set_xticks(beams.index, map(str, beams.index))
        axes.minorticks_off()
    return figure


def _lengths(sentences: pd.DataFrame, widest: pd.DataFrame) -> Figure:
    figure, (spread, against) = _panels(2)
    narrowest = sentences[sentences.width == sentences.width.min()]
    top = 2 + round(1.5 * sentences.reference_length.quantile(0.99))  # Runaways lie at the edge.
    bins = np.arange(0, top + top // 40 + 2, 1 + top // 40) - 0.5
    spread.hist(widest.reference_length, bins, color="#cccccc", label="true")
    for rows, colour in zip((narrowest, widest), _COLOURS, strict=False):
        style = {"color": colour, "label": f"beam {rows.width.iloc[0]}"}
        spread.hist(rows.length.clip(upper=top), bins, histtype="step", **style)
        against.scatter(
            rows.reference_length,
            rows.length.clip(upper=top),
            s=10,
            alpha=0.25,
            linewidths=0,
            **style,
        )
    against.axline((0, 0), slope=1, **_GUIDE)
    spread.set(title="Lengths", xlabel="characters", ylabel="outputs")
    against.set(title="Each output", xlabel="true length", ylabel="predicted length")
    spread.legend(frameon=False)
    return figure


def reliability_figure(curves: Mapping[str, Reliability]) -> Figure:
    panels = {"All tokens": ["all tokens", "weighted"], "End token": ["end token"]}
    if by_entropy := [name for name in curves if name.endswith("attention")]:
        panels["By attention's entropy"] = by_entropy
    figure, row = _panels(len(panels), height=3.4)
    for axes, (title, names) in zip(row, panels.items(), strict=True):
        for name, colour in zip(names, _COLOURS, strict=False):
            draw_reliability(axes, curves[name], name.removesuffix(" attention"), colour)
        axes.set_title(title)
    return figure


def draw_reliability(axes: Any, curve: Reliability, name: str, colour: str) -> None:
    """Accuracy against confidence. A dot's area follows its bin's share."""
    kept = curve.weight >= _FEWEST
    points = curve.confidence[kept] / curve.weight[kept], curve.accuracy[kept] / curve.weight[kept]
    axes.plot(*points, color=colour, linewidth=1, label=f"{name}: ECE {curve.error:.1%}")
    sizes = 4 + 150 * curve.weight[kept] / max(1, curve.weight.sum())
    axes.scatter(*points, s=sizes, color=colour, linewidths=0, clip_on=False)
    axes.axline((0, 0), slope=1, **_GUIDE)
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False, fontsize="small", loc="lower right", handlelength=1)


def _maps(maps: Sequence[AttentionMap]) -> Figure:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    for place, (title, weights, rows, columns) in enumerate(maps, 1):
        axes = figure.add_subplot(1, 2, place, title=title)
        axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto")
        text = {"fontsize": min(9, 220 / max(weights.shape)), "parse_math": False}
        axes.set_xticks(range(len(columns)), columns, rotation=90, **text)
        axes.set_yticks(range(len(rows)), rows, **text)
    return figure
