"""Tables and a plot of recall by the length of the true reply, with 95% intervals."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy import stats

BINS = {"1-4": 1, "5-8": 5, "9-12": 9, "13-16": 13, "17+": 17}  # The fewest words in each.
COLOURS = ["#1f6fb4", "#d95f02", "#7570b3", "#1b9e77"]


def print_recall(hits: dict[str, np.ndarray], responses: list[str]) -> None:
    """Prints each system's recall in percent, and how far the first is ahead on the same pairs."""
    bins = _bins(responses)
    groups = bins | {"5+": ~bins["1-4"], "all": np.ones(len(responses), bool)}
    _print_row("words (pairs)", [f"{name} ({group.sum()})" for name, group in groups.items()])
    for name, found in hits.items():
        _print_row(name, [_format(*_recall(found[group])) for group in groups.values()])
    (first, leading), *others = hits.items()
    for name, found in others:
        gains = 100.0 * leading - 100.0 * found
        cells = [_format(*_bootstrap(gains[group])) for group in groups.values()]
        _print_row(f"{first} less {name}", cells)


def print_lengths(best: dict[str, list[str]], responses: list[str]) -> None:
    """Prints the percentage of each system's best replies in each bin of length."""
    print("\nLength of the best reply")
    _print_row("words", [*BINS, "mean", "distinct replies"])
    for name, texts in {"true replies": responses, **best}.items():
        figures = [*_shares(texts), np.mean([len(text.split()) for text in texts])]
        _print_row(name, [*(f"{figure:.1f}" for figure in figures), str(len(set(texts)))])


def plot(
    hits: dict[str, np.ndarray], best: dict[str, list[str]], responses: list[str], path: Path
) -> None:
    """Draws recall by length, and the lengths of the best replies. Bounds are dashed."""
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    recall, lengths = figure.subplots(1, 2)
    bins, places = _bins(responses), np.arange(len(BINS))
    colours = dict(zip(best, COLOURS, strict=False))
    lengths.bar(places, _shares(responses), color="#dddddd", label="true replies")
    for number, (name, found) in enumerate(hits.items()):
        means, low, high = np.transpose([_recall(found[group]) for group in bins.values()])
        style = {"color": colours.get(name, "#555555"), "marker": "o", "markersize": 4}
        shifted = places + 0.06 * (number - (len(hits) - 1) / 2)
        recall.plot(shifted, means, linestyle="-" if name in best else "--", label=name, **style)
        recall.vlines(shifted, low, high, color=style["color"], linewidth=0.8)
        if name in best:
            lengths.plot(places, _shares(best[name]), **style)
    recall.set_xticks(places, [f"{name}\n({group.sum()})" for name, group in bins.items()])
    recall.set(title="Recall, %", xlabel="words in the true reply (pairs)")
    lengths.set_xticks(places, BINS)
    lengths.set(title="Share of the best replies, %", xlabel="words in the reply")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def _bins(texts: list[str]) -> dict[str, np.ndarray]:
    """Returns for each bin of length whether each text is in it."""
    numbers = np.digitize([len(text.split()) for text in texts], list(BINS.values()))
    return {name: numbers == number for number, name in enumerate(BINS, 1)}


def _shares(texts: list[str]) -> list[float]:
    return [100 * group.mean() for group in _bins(texts).values()]


def _recall(hits: np.ndarray) -> np.ndarray:
    """Returns the percentage of hits, and the ends of its Wilson interval."""
    interval = stats.binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
    return 100 * np.array([hits.mean(), *interval])


def _bootstrap(gains: np.ndarray) -> tuple[float, float, float]:
    """Returns the mean of the pairs' differences, and the ends of its bootstrap interval."""
    means = np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1)
    return gains.mean(), *np.percentile(means, [2.5, 97.5])


def _format(mean: float, low: float, high: float) -> str:
    return f"{mean:.1f} ({low:.1f} to {high:.1f})"


def _print_row(name: str, cells: list[str]) -> None:
    print(f"| {' | '.join([name, *cells])} |", flush=True)
