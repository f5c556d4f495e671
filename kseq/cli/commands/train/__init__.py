"""`kseq train`, with a command for each task."""

import typer

from kseq.cli.commands.train import forecast, labels, lm, speech, text, writers

app = typer.Typer(
    help="Train a model for a task. Run a command again after a kill, and it resumes."
)
text.Seq2Seq.register(app, "seq2seq")
forecast.Forecast.register(app, "forecast")
speech.Speech.register(app, "speech")
text.Reply.register(app, "reply")
labels.Classify.register(app, "classify")
labels.Tag.register(app, "tag")
lm.LanguageModel.register(app, "lm")
writers.Parse.register(app, "parse")
writers.Caption.register(app, "caption")
