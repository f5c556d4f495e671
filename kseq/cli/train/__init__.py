"""`kseq train`, with a command for each task."""

import typer

from kseq.cli.train import forecast, labels, lm, speech, text, writers

app = typer.Typer(help="Train a model for a task.")
for command in (
    text.seq2seq,
    forecast.forecast,
    speech.speech,
    text.reply,
    labels.classify,
    labels.tag,
    lm.lm,
    writers.parse,
    writers.caption,
):
    app.command()(command)
