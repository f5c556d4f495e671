"""The `kseq` commands of a `LanguageModel`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kseq.cli import loading, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.tasks.seq2seq import commands as seq2seq_commands

if TYPE_CHECKING:
    from kseq.tasks.language import runtime
    from kseq.tasks.language.model import LanguageModel

_MOST_HELD_OUT = 3000


def read(paths: Sequence[str], encoding: str | None) -> list[str]:
    """Returns the lines of all the files. Raises `ValueError` if they hold no text."""
    from kseq.data.text import read_lines

    lines = [line for path in paths for line in read_lines(path, encoding=encoding)]
    if not "".join(lines).strip():
        raise ValueError(f"{', '.join(paths)}: there is no text.")
    return lines


def predict(command: Predict, model: "LanguageModel | runtime.LanguageModel") -> None:
    """Prints the continuation of each line or, with --suggest, its likeliest next words."""
    if not command.suggest:
        return seq2seq_commands.predict(command, model)
    command.refuse_search("--suggest", "prefix", "num_results")
    lines = [line for path in command.paths for line in command.file_options(model).lines(path)]
    with terminal.progress_bar("predicting") as progress:
        suggestions = model.suggest(lines, command.suggest, progress=progress)
    for words in suggestions:
        as_text = " ".join(suggestion.word for suggestion in words)
        records = [suggestion._asdict() for suggestion in words]
        terminal.print_line(json.dumps(records, ensure_ascii=False) if command.json else as_text)


def evaluate(command: Evaluate, model: "LanguageModel | runtime.LanguageModel") -> None:
    """Prints the perplexity of the text."""
    command.refuse_search("perplexity")
    lines = read(command.files, command.encoding)
    with terminal.progress_bar("reading") as progress:
        perplexity = model.perplexity(lines, progress=progress)
    if command.json:
        print(json.dumps({"perplexity": perplexity}))
    else:
        terminal.print_table({"perplexity, for each word and line end": f"{perplexity:.2f}"})


@dataclass(frozen=True, kw_only=True)
class TrainLanguageModel(TrainOnTokens):
    """Learn to predict the next word."""

    file: Annotated[str, typer.Argument(help="Text, with a sentence or a paragraph on a line.")]
    architecture: Annotated[Literal["lstm", "gru", "rnn"] | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None
    tokenizer: Annotated[Literal["word", "subword", "character"] | None, defaults_to("word")] = None
    window: Annotated[
        int | None, typer.Option(min=1, help="Steps that a gradient spans.", show_default="32")
    ] = None

    def run(self) -> None:
        from kseq.data.batching.splits import held_out_count

        design = self.new_model_options("architecture", "size", "tokenizer")
        lines = [line for line in read([self.file], self.encoding) if line.strip()]
        if self.valid:
            held_out = read(self.valid, self.encoding)
        else:  # The last lines, as the order matters.
            cut = len(lines) - held_out_count(len(lines), _MOST_HELD_OUT)
            lines, held_out = lines[:cut], lines[cut:]

        from kseq.tasks.language.model import LanguageModel

        model = self.start_run(LanguageModel) or LanguageModel.for_data(lines, **design)
        loading.apply_settings(model, window=self.window)
        about = f"{len(lines):,} lines, validating on {len(held_out):,}"
        self.fit(model, lines, validation_data=held_out or None, about=about)


TRAIN = {"lm": TrainLanguageModel}
