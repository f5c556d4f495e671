"""`kseq train lm`."""

from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from kseq.cli import opening
from kseq.cli.commands.train.base import (
    Sizes,
    TrainOnTokens,
    choice,
)
from kseq.cli.tasks import lm

_MOST_HELD_OUT = 3000


@dataclass(frozen=True, kw_only=True)
class LanguageModel(TrainOnTokens):
    """Learn to predict the next word."""

    file: Annotated[str, typer.Argument(help="Text, with a sentence or a paragraph on a line.")]
    architecture: Annotated[Literal["lstm", "gru", "rnn"] | None, choice("lstm")] = None
    size: Annotated[Sizes | None, choice("small")] = None
    tokenizer: Annotated[Literal["word", "subword", "character"] | None, choice("word")] = None
    window: Annotated[
        int | None, typer.Option(min=1, help="Steps that a gradient spans.", show_default="32")
    ] = None

    def run(self) -> None:
        from kseq.data.splits import held_out_count

        design = self.design("architecture", "size", "tokenizer")
        lines = [line for line in lm.read([self.file], self.encoding) if line.strip()]
        if self.valid:
            held_out = lm.read(self.valid, self.encoding)
        else:  # The last lines, as the order matters.
            cut = len(lines) - held_out_count(len(lines), _MOST_HELD_OUT)
            lines, held_out = lines[:cut], lines[cut:]

        from kseq import models

        model = self.start(models.LanguageModel) or models.LanguageModel.for_data(lines, **design)
        self.fit(
            opening.change(model, window=self.window),
            lines,
            validation_data=held_out or None,
            about=f"{len(lines):,} lines, validating on {len(held_out):,}",
        )
