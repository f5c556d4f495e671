"""The `kseq predict` command."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from kseq import registry
from kseq.cli import loading, options, printing
from kseq.cli.command import Only
from kseq.cli.options import SPEECH, for_speech
from kseq.cli.search_options import for_search
from kseq.data.incomplete import require_complete

_SEQ2SEQ = Only("seq2seq")


@dataclass(frozen=True, kw_only=True)
class Predict(options.ShowsForecasts, options.RunsModel):
    """Write a line for each line of text or recording, with more if --json; or a forecast."""

    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            help="Text files, tables, images or recordings; by default, standard input."
        ),
    ] = None
    num_results: options.NumResults = None
    suggest: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="For a language model: N next words."),
        Only("lm"),
    ] = None
    complete: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="As --suggest, but a line may stop inside a word."),
        Only("lm"),
    ] = None
    chat: Annotated[
        bool, typer.Option("--chat", help="Answer the lines as one conversation."), Only("lm")
    ] = False
    system: Annotated[
        str | None, typer.Option(help="The system message of a --chat."), Only("lm")
    ] = None
    prefix: Annotated[
        str | None, for_search(help="Every output starts with this text."), Only("seq2seq", "lm")
    ] = None
    typed: Annotated[
        str | None, for_search(help="As --prefix, but it may stop inside a word."), _SEQ2SEQ
    ] = None
    glossary: Annotated[
        str | None,
        for_search(metavar="FILE", help="Pairs of a term and its translation, which must appear."),
        _SEQ2SEQ,
    ] = None
    task: Annotated[
        str | None,
        for_search(help='One of the model\'s translation prefixes, or a part such as "French".'),
        _SEQ2SEQ,
    ] = None
    keep_placeholders: Annotated[
        bool,
        for_search("--keep-placeholders", help="Keep URLs and such as %1$s, as a translator does."),
        _SEQ2SEQ,
    ] = False
    spans: Annotated[
        bool,
        typer.Option("--spans", help="For a tagger: each raw text's spans, as JSON."),
        Only("tag"),
    ] = False
    horizon: options.Horizon = None
    timestamps: Annotated[
        bool, for_speech("--timestamps", help="Have Whisper time its phrases, for --json."), SPEECH
    ] = False
    subtitles: Annotated[
        Literal["srt", "vtt"] | None, for_speech(help="Write one recording's subtitles."), SPEECH
    ] = None
    pause: Annotated[
        float | None,
        for_speech(help="Seconds that end an utterance.", show_default="1; live Whisper 0.8"),
        SPEECH,
    ] = None
    rate: Annotated[
        int | None, for_speech(help="In Hz, of raw 16-bit mono sound on standard input."), SPEECH
    ] = None

    def run(self) -> None:
        if (self.num_results or 1) > 1 and not self.json:
            raise ValueError("Several results need --json, as plain output has one on a line.")
        loading.check_files_exist(self.glossary)
        model = self.open(self.num_results)
        registry.find(model.task, "commands.predict", predict_lines)(self, model)

    @property
    def paths(self) -> list[str]:
        """The input files, where "-" is standard input."""
        return self.inputs or ["-"]


def predict_lines(command: Predict, model: Any) -> None:
    """Prints the model's prediction for each line, for a task without its own `predict`."""
    from kseq.data.inputs import encode_each
    from kseq.data.results import describe_input_errors

    def predict(lines: list[str], progress: object) -> list[Any]:
        try:
            return list(model.predict(lines))
        except ValueError:  # One at a time, so that only the lines at fault go unanswered.
            outputs, errors = encode_each(lambda line, _: model.predict([line])[0], lines)
            return require_complete(outputs, describe_input_errors(errors), strict=True)

    def as_line(line: str, output: Any) -> str:
        if command.json:
            return json.dumps(output, ensure_ascii=False, default=_to_json)
        return "" if output is None else str(output)

    files = [(path, command.file_options(model).lines(path)) for path in command.paths]
    printing.print_predictions(files, predict, as_line)


def _to_json(value: Any) -> Any:
    """Returns a NumPy value as a list or number, and a record as a dictionary, for JSON."""
    return value.tolist() if hasattr(value, "tolist") else vars(value)
