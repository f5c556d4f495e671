"""The `kseq` commands of a `LanguageModel`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.tasks.seq2seq import commands as seq2seq_commands

if TYPE_CHECKING:
    from kseq.data.batching.examples import InputSubset
    from kseq.tasks.language import runtime
    from kseq.tasks.language.model import LanguageModel

_MOST_HELD_OUT_LINES, _MOST_HELD_OUT_CHATS = 3000, 100
_LORA_RANK = 16
_CHAT_START = re.compile(r"""[\s\[{]*["'](messages|conversations?|role)["']\s*:""", re.IGNORECASE)


def read(paths: Sequence[str], encoding: str | None) -> "InputSubset":
    """Returns the files' lines that are not blank or, from JSON Lines, their conversations."""
    from kseq.data.batching.examples import InputSubset
    from kseq.data.text import read_lines
    from kseq.tasks.language.data.messages import parse_conversations

    numbered: list[tuple[int, Any]] = []
    for path in paths:
        lines = read_lines(path, encoding=encoding)
        is_json = {".jsonl", ".ndjson", ".json"} & {*Path(path.lower()).suffixes}
        if is_json or any(map(_CHAT_START.match, lines[:10])):
            with terminal.naming_file_in_errors(path):
                numbered += parse_conversations(lines)
        else:
            numbered += [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not numbered:
        raise ValueError(f"{', '.join(paths)}: there is no text.")
    return InputSubset((item for _, item in numbered), [number for number, _ in numbered])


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
    """Learn to predict the next word, or to answer in a conversation."""

    file: Annotated[
        str,
        typer.Argument(
            help="Text with a sentence or a paragraph on a line, or JSON Lines of chats."
        ),
    ]
    architecture: Annotated[
        Literal["lstm", "gru", "rnn", "transformer"] | None,
        defaults_to("lstm; for chats transformer"),
    ] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None
    tokenizer: Annotated[
        Literal["word", "subword", "character"] | None,
        defaults_to("word; for a transformer subword"),
    ] = None
    window: Annotated[
        int | None,
        typer.Option(
            min=1, help="Steps that a gradient spans.", show_default="32; for a transformer 256"
        ),
    ] = None
    lora: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="RANK",
            help="Of the change to a pretrained model. With 0, all weights learn.",
            show_default=f"{_LORA_RANK}",
        ),
    ] = None

    def run(self) -> None:
        from kseq.data.batching.examples import InputSubset
        from kseq.data.batching.splits import held_out_count

        design = self.new_model_options("architecture", "size", "tokenizer")
        if self.lora is not None and not self.start_from:
            raise ValueError("--lora is for a pretrained model, which --from gives.")
        data = read([self.file], self.encoding)
        has_lines = isinstance(data[0], str)
        if self.valid:
            held_out = read(self.valid, self.encoding)
        else:  # The last ones, as the order of lines matters.
            most = _MOST_HELD_OUT_LINES if has_lines else _MOST_HELD_OUT_CHATS
            cut = len(data) - held_out_count(len(data), most)
            parts = slice(cut), slice(cut, None)
            data, held_out = (InputSubset(data[part], data.lines[part]) for part in parts)

        from kseq.tasks.language.model import LanguageModel, TransformerLanguageModel

        if model := self.start_run(LanguageModel, TransformerLanguageModel):
            self._set_lora(model)
            loading.apply_settings(model, window=self.window)
        else:
            design.setdefault("architecture", "lstm" if has_lines else "transformer")
            model = LanguageModel.for_data(data, **design, **self.options_given("window"))
        noun = "lines" if has_lines else "conversations"
        about = f"{len(data):,} {noun}, validating on {len(held_out):,}"
        self.fit(model, data, validation_data=held_out or None, about=about)

    def _set_lora(self, model: Any) -> None:
        """Applies `--lora`. A model that has been trained here goes on as it began."""
        if getattr(model, "is_pretrained", False) and not (model.compiled or model.lora_rank):
            if rank := _LORA_RANK if self.lora is None else self.lora:
                model.enable_lora(rank)
        elif self.lora not in (None, rank := getattr(model, "lora_rank", None) or 0):
            raise ValueError(f"{self.start_from} was trained with --lora {rank}. Leave that out.")


TRAIN = {"lm": TrainLanguageModel}
