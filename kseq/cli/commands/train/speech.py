"""`kseq train speech`."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from kseq.cli import opening, terminal
from kseq.cli.commands.train.base import (
    Dropout,
    MinRows,
    Monitor,
    Tokenizers,
    VocabularySize,
    choice,
    for_run,
)
from kseq.cli.commands.train.examples import TrainOnExamples
from kseq.cli.tasks import sounds


@dataclass(frozen=True, kw_only=True)
class Speech(TrainOnExamples):
    """Learn to write what is said."""

    manifest: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and text.")]
    architecture: Annotated[Literal["ctc", "attention"] | None, choice("ctc", "ctc streams.")] = (
        None
    )
    size: Annotated[Literal["tiny", "small", "base"] | None, choice("tiny")] = None
    tokenizer: Annotated[Tokenizers | None, choice("auto")] = None
    vocabulary_size: VocabularySize = None
    min_rows: MinRows = None
    sample_rate: Annotated[int | None, choice("found", "The model's, in Hz.")] = None
    dropout: Dropout = None
    ctc_weight: Annotated[
        float | None, typer.Option(min=0, help="Of attention's second loss.", show_default="0.5")
    ] = None
    language: Annotated[str | None, typer.Option(help="Of the texts, for Whisper.")] = None
    batch_seconds: Annotated[float | None, for_run("Of sound in a batch.", "60", min=1)] = None
    monitor: Monitor = None

    def run(self) -> None:
        shape = ("architecture", "size", "tokenizer", "vocabulary_size", "sample_rate")
        design = self.design(*shape, "min_rows", "dropout", "ctc_weight")
        if self.ctc_weight is not None and self.architecture != "attention":
            raise ValueError("--ctc-weight is for --architecture attention.")
        data = sounds.read([self.manifest], self.reading(self.split))
        valid = self.read_valid(sounds.read, self.manifest)

        from kseq.models import Recognizer

        model = self.start(Recognizer) or Recognizer.for_data(*data, **design)
        opening.change(model, language=self.language)
        terminal.say(f"Its tokens are {model.tokenizer.kind}s.")
        self.fit_examples(
            model, zip(*data, strict=True), zip(*valid, strict=True), most_held_out=300
        )
