"""The `kseq evaluate` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from kseq import registry
from kseq.cli import loading, options
from kseq.cli.command import Only
from kseq.cli.options import FORECAST, SPEECH, for_forecast, for_speech
from kseq.data.files import check_writable


@dataclass(frozen=True, kw_only=True)
class Evaluate(options.RunsModel):
    """Score a model on data with known answers, by the measures of its task."""

    files: Annotated[
        list[str],
        typer.Argument(help="Sources and references, a TSV of pairs, tables or manifests."),
    ]
    merge_references: Annotated[
        bool,
        typer.Option(
            "--merge-references", help="Score a repeated source once, by its closest reference."
        ),
        Only("seq2seq"),
    ] = False
    report: Annotated[
        Path | None,
        typer.Option(help="An HTML page to write: a diagnosis, or a backtest."),
        Only("seq2seq", "forecast"),
    ] = None
    widths: Annotated[
        str | None,
        typer.Option(help="The beams of a diagnosis.", show_default="1,4,16,64"),
        Only("seq2seq"),
    ] = None
    num_results: Annotated[
        int | None,
        typer.Option(min=1, help="How many replies count.", show_default="5"),
        Only("reply"),
    ] = None
    per: Annotated[
        Literal["word", "token"] | None,
        typer.Option(help="The unit of perplexity.", show_default="word"),
        Only("lm"),
    ] = None
    horizon: options.Horizon = None
    windows: Annotated[
        int | None,
        for_forecast(min=1, help="In each series.", show_default="all after training"),
        FORECAST,
    ] = None
    stride: Annotated[
        int | None,
        for_forecast(min=1, help="Between origins.", show_default="the horizon"),
        FORECAST,
    ] = None
    season: Annotated[int | None, for_forecast(min=1, help="For naive and MASE."), FORECAST] = None
    split: options.Split = None
    exact: Annotated[
        bool, for_speech("--exact", help="Count letter case and punctuation."), SPEECH
    ] = False

    def run(self) -> None:
        loading.check_files_exist(*self.files)
        if self.report:
            check_writable(self.report, ".html")
        elif self.widths:
            raise ValueError("--widths is for --report.")
        model = self.open()
        evaluate = registry.find(model.task, "commands.evaluate", None)
        if evaluate is None:
            raise ValueError(
                f"kseq evaluate has no measures for the task {model.task!r}. "
                "Load the .keras file in Python, and call model.evaluate(x, y)."
            )
        evaluate(self, model)
