"""`kseq train parse` and `kseq train caption`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options
from kseq.cli.commands.train.base import (
    Sizes,
    TrainOnTokens,
    choice,
)
from kseq.cli.tasks import writers


@dataclass(frozen=True, kw_only=True)
class _TrainToWrite(TrainOnTokens):
    def read(self, task: str, path: str) -> list[writers.Examples]:
        """The examples of training and of validation."""
        return [writers.read(task, one, self.encoding) for one in ([path], self.valid or [])]

    def fit_both(self, model: Any, *both: writers.Examples) -> None:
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
        data, valid = self.read("parse", self.file)

        from kseq.models import Parser

        model = self.start(Parser) or Parser.for_data(*data, **design)
        self.fit_both(opening.change(model, max_source_length=self.max_source_length), data, valid)


@dataclass(frozen=True, kw_only=True)
class Caption(_TrainToWrite):
    """Learn to describe pictures."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and caption.")]
    backbone: Annotated[str | None, choice("ResNet-18", "A keras-nlp preset.")] = None
    architecture: Annotated[Literal["lstm", "gru", "rnn"] | None, choice("lstm")] = None
    size: Annotated[Sizes | None, choice("tiny")] = None

    def run(self) -> None:
        design = self.design("backbone", "architecture", "size")
        data, valid = self.read("caption", self.table)

        from kseq.models import Captioner

        self.fit_both(self.start(Captioner) or Captioner.for_data(*data, **design), data, valid)
