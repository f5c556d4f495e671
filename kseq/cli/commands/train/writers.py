"""`kseq train parse` and `kseq train caption`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options
from kseq.cli.commands.train.base import (
    Sizes,
    TrainOnTokens,
    choice,
)
from kseq.cli.commands.train.examples import TrainOnExamples
from kseq.cli.reading import Examples, FileOptions
from kseq.cli.tasks import writers


@dataclass(frozen=True, kw_only=True)
class _TrainToWrite(TrainOnTokens):
    def fit_both(self, model: Any, *both: Examples) -> None:
        data, valid = (zip(*one, strict=True) for one in both)
        self.fit_examples(model, data, valid, most_held_out=1000)


@dataclass(frozen=True, kw_only=True)
class Parse(_TrainToWrite):
    """Learn to write a sentence's tree."""

    file: Annotated[str, typer.Argument(help="Bracketed trees, as the Penn Treebank's.")]
    architecture: Annotated[Literal["transformer", "lstm", "gru", "rnn"] | None, choice("lstm")] = (
        None
    )
    size: Annotated[Sizes | None, choice("small")] = None
    max_source_length: options.MaxSourceLength = None

    def run(self) -> None:
        design = self.design("architecture", "size")
        read = partial(writers.read, "parse", options=FileOptions(self.encoding))
        data, valid = read([self.file]), read(self.valid or [])

        from kseq.models import Parser

        model = self.start(Parser) or Parser.for_data(*data, **design)
        self.fit_both(opening.change(model, max_source_length=self.max_source_length), data, valid)


@dataclass(frozen=True, kw_only=True)
class Caption(_TrainToWrite, TrainOnExamples):
    """Learn to describe pictures."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and caption.")]
    backbone: Annotated[str | None, choice("ResNet-18", "A keras-nlp preset.")] = None
    architecture: Annotated[Literal["lstm", "gru", "rnn"] | None, choice("lstm")] = None
    size: Annotated[Sizes | None, choice("tiny")] = None

    def run(self) -> None:
        design = self.design("backbone", "architecture", "size")
        read = partial(writers.read, "caption")
        data, valid = (
            read([self.table], self.reading(self.split)),
            self.read_valid(read, self.table),
        )

        from kseq.models import Captioner

        self.fit_both(self.start(Captioner) or Captioner.for_data(*data, **design), data, valid)
