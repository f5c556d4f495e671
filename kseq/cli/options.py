"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from kseq.cli import loading
from kseq.cli.command import Command, Only, ReadsFiles
from kseq.cli.file_options import FileOptions
from kseq.cli.search_options import SearchOptions
from kseq.data.tables import TrainingColumns


def for_forecast(*flags: str, **settings: Any) -> Any:
    """Returns an option that `--help` lists under "Forecasters"."""
    return typer.Option(*flags, rich_help_panel="Forecasters", **settings)


def for_speech(*flags: str, **settings: Any) -> Any:
    """Returns an option that `--help` lists under "Speech"."""
    return typer.Option(*flags, rich_help_panel="Speech", **settings)


FORECAST, SPEECH = Only("forecast"), Only("speech")

Model = Annotated[Path, typer.Argument(help="A .keras or .tflite file.")]
Out = Annotated[Path, typer.Option(help="The .keras file to write.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON.")]
Threads = Annotated[int, typer.Option(min=1, help="CPU threads for a .tflite file.")]
MaxSourceLength = Annotated[int | None, typer.Option(help="The most tokens or steps in a source.")]
NumResults = Annotated[
    int | None,
    typer.Option(help="How many outputs to find for each source."),
    Only("seq2seq", "lm", "parse", "caption", "reply"),
]
Replies = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The replies to choose from, one on a line."),
    Only("reply", "lm"),
]
HAS_EXAMPLES = Only(
    "seq2seq", "reply", "embed", "classify", "multi_label", "regress", "tag", "caption", "speech"
)
Columns = Annotated[
    str | None,
    typer.Option(
        help="A table's input and target, as review,stars; or one of CoNLL-U's tags, as xpos.",
        show_default="those of training, or the task's",
    ),
    HAS_EXAMPLES,
]
Sheet = Annotated[
    str | None,
    typer.Option(help="The one of a workbook to read.", show_default="all with the columns"),
    Only(*HAS_EXAMPLES, "forecast"),
]
Translator = Annotated[
    bool | None,
    typer.Option(
        "--translator/--no-translator",
        help="Whether outputs keep their sources' placeholders, tags, emoji and capitals.",
        show_default="as the model does",
    ),
    Only("seq2seq"),
]
SplitSentences = Annotated[
    bool | None,
    typer.Option(
        "--split-sentences/--no-split-sentences",
        help="Whether to take a line one sentence at a time.",
        show_default="as the model does",
    ),
    Only("seq2seq"),
]
Strict = Annotated[
    bool,
    for_forecast(
        help="End with status 2 if a series is faulty. The others are written either way."
    ),
    FORECAST,
]
Horizon = Annotated[
    int | None,
    for_forecast(min=1, help="How many steps ahead.", show_default="as in training"),
    FORECAST,
]
Quantiles = Annotated[
    str | None, for_forecast(metavar="LEVELS", help="Such as 0.05,0.5,0.95."), FORECAST
]
Language = Annotated[
    str | None,
    for_speech(help="For Whisper: a code as de, or auto.", show_default="the model's"),
    SPEECH,
]
Split = Annotated[
    str | None,
    typer.Option(help="Use the rows with this in their column `split`, or their sheet's name."),
    HAS_EXAMPLES,
]


@dataclass(frozen=True, kw_only=True)
class ReadsExamples(ReadsFiles):
    """The options of commands that read inputs and targets from a table."""

    sheet: Sheet = None
    columns: Columns = None

    def file_options(self, model: Any, split: str | None = None) -> FileOptions:
        """Returns the options for reading files, by default with the columns `model` trained on."""
        if hasattr(model, "file"):
            return self.with_training_columns(model.file.manifest.get("table_columns"), split)
        return self.with_training_columns(getattr(model, "table_columns", None), split)

    def with_training_columns(self, trained_on: str | None, split: str | None) -> FileOptions:
        """Returns the options for reading files.

        Without `--columns`, a table is read by the columns `trained_on`, if it has them.
        """
        columns = self.columns or (trained_on and TrainingColumns(trained_on))
        return FileOptions(self.encoding, self.sheet, columns, split)


@dataclass(frozen=True, kw_only=True)
class ReadsTables(ReadsFiles):
    """The options of commands that read tables of time series."""

    sheet: Sheet = None
    day_first: Annotated[
        bool | None,
        for_forecast(
            "--day-first/--month-first", help="Of dates as 01/02/2024.", show_default="found"
        ),
        FORECAST,
    ] = None
    decimal: Annotated[
        str | None, for_forecast(help="The decimal mark: . or ,", show_default="found"), FORECAST
    ] = None
    time_format: Annotated[
        str | None,
        for_forecast(help="Such as weeks, months, spreadsheet or steps.", show_default="found"),
        FORECAST,
    ] = None


@dataclass(frozen=True, kw_only=True)
class ShowsForecasts(Command):
    """The options that choose what is written of a forecast."""

    quantiles: Quantiles = None
    mean: Annotated[bool, for_forecast("--mean", help="Add the mean."), FORECAST] = False
    total: Annotated[
        bool, for_forecast("--total", help="Add quantiles of the sum up to each row."), FORECAST
    ] = False
    explain: Annotated[
        bool, for_forecast("--explain", help="Split each forecast into its causes."), FORECAST
    ] = False
    anomalies: Annotated[
        bool, for_forecast("--anomalies", help="List the table's odd readings instead."), FORECAST
    ] = False
    coverage: Annotated[
        float | None,
        for_forecast(help="Of the interval that an anomaly lies outside.", show_default="0.999"),
        FORECAST,
    ] = None
    last: Annotated[
        int | None,
        for_forecast(min=1, help="The steps to check for anomalies.", show_default="all"),
        FORECAST,
    ] = None


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Command):
    """The options that can change after training, because no weight depends on them."""

    max_source_length: MaxSourceLength = None
    max_target_length: Annotated[
        int | None, typer.Option(help="The most tokens in a continuation."), Only("lm")
    ] = None
    split_sentences: SplitSentences = None
    translator: Translator = None
    replies: Replies = None
    language: Language = None
    full_window: Annotated[
        bool | None,
        for_speech("--full-window/--no-full-window", help="Pad each clip to Whisper's 30 s."),
        SPEECH,
    ] = None


@dataclass(frozen=True, kw_only=True)
class RunsModel(ReadsTables, ReadsExamples, ModelSettings, SearchOptions):
    """The options that `kseq predict` and `kseq evaluate` share."""

    model: Model
    json: Json = False
    threads: Threads = 1
    strict: Strict = True
    translate: Annotated[
        bool, for_speech("--translate", help="Have Whisper write English."), SPEECH
    ] = False
    prompt: Annotated[
        str | None, for_speech(help="Text that suggests names and a style to Whisper."), SPEECH
    ] = None
    phrases: Annotated[
        str | None,
        for_speech(metavar="FILE", help="Accept only these lines, with a CTC model."),
        SPEECH,
    ] = None
    threshold: Annotated[
        float | None,
        for_speech(help="The probability that a phrase needs.", show_default="0.5"),
        SPEECH,
    ] = None
    whole_utterance: Annotated[
        bool | None,
        for_speech(
            "--whole-utterance/--no-whole-utterance",
            help="Accept no phrase among other words.",
            show_default="whole-utterance",
        ),
        SPEECH,
    ] = None

    def open(self, num_results: int | None = None) -> Any:
        """Loads the model, and gives it the settings, search and constraints of the options."""
        loading.check_files_exist(self.allow, self.ban)
        model = loading.open_model(self.model, self.imports, self.threads)
        self.refuse_other_tasks(model, model.task)
        settings = self.options_given(
            "max_source_length", "max_target_length", "split_sentences", "full_window"
        )
        settings["is_translator"] = self.translator
        if model.task != "lm":  # A language model gets its list with each message.
            settings["replies"] = self.read_optional_lines(self.replies)
        if hasattr(model, "file"):
            loading.apply_exported_settings(model, self.model, **settings)
        else:
            loading.apply_settings(model, **settings)
        searches = hasattr(model, "search") and not self.replies
        self.choose_search(model, self.model, num_results if searches else None)
        self.constrain(model, self.encoding)
        return model
