"""The work of the `kseq` commands for a speech recogniser."""

import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.command import refuse_options
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import (
    Dropout,
    MinRows,
    Monitor,
    Tokenizers,
    VocabularySize,
    defaults_to,
    for_run,
)
from kseq.cli.commands.train_examples import TrainOnExamples
from kseq.cli.file_options import Examples, FileOptions
from kseq.data.files import check_writable
from kseq.tasks.speech.data.audio_formats import has_audio_header, has_audio_suffix

if TYPE_CHECKING:
    from kseq.tasks.speech.data.stream import Stream
    from kseq.tasks.speech.data.transcriber import Transcriber
    from kseq.tasks.speech.data.transcript import Segment, Transcript

_Architectures = Literal["ctc", "attention"]


def _model_options(command: options.RunsModel, model: "Transcriber", *more: str) -> dict[str, Any]:
    """Returns the command's options for `transcribe`. Raises if the model lacks one of them."""
    settings = command.options_given(
        "language", "translate", "prompt", "phrases", "threshold", "whole_utterance", *more
    )
    accepted = inspect.signature(model.transcribe).parameters
    refuse_options(
        model, **{name: value for name, value in settings.items() if name not in accepted}
    )
    if "phrases" in settings:
        settings["phrases"] = command.read_optional_lines(command.phrases)
    elif settings.keys() & {"threshold", "whole_utterance"} and not hasattr(model, "commands"):
        raise ValueError("--threshold and --whole-utterance are for a list of --phrases.")
    return settings


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the clips and the texts of all the manifests."""
    from kseq.tasks.speech.data.recordings import read_recordings

    for path in filter(has_audio_suffix, paths):
        raise ValueError(f"{path} is sound. Give a manifest: a table with columns path and text.")
    return options.read_examples(read_recordings, paths)


def read_check_inputs(command: Export, model: "Transcriber", path: str) -> list[Path]:
    """Returns the recording, or the manifest's recordings, on which an export is checked."""
    options = command.file_options(model, command.split)
    if has_audio_suffix(path):
        return [Path(path)]
    rows = options.input_rows(options.open_table(path), "path")
    return [clip for row in rows if (clip := row.linked_path())]


def predict(command: Predict, model: "Transcriber") -> None:
    """Prints the text or the subtitles of each recording, or follows sound on standard input."""
    settings = _model_options(command, model, "pause", "timestamps")
    paths, rate, as_json, subtitles = command.paths, command.rate, command.json, command.subtitles
    piped = list(paths) == ["-"]
    if piped != (rate is not None):
        raise ValueError("Name audio files, or pipe in raw 16-bit mono sound and give its --rate.")
    if subtitles and (as_json or len(paths) > 1 or "phrases" in settings):
        raise ValueError("--subtitles takes one recording, and neither --json nor --phrases.")
    if subtitles and "timestamps" in inspect.signature(model.transcribe).parameters:
        settings["timestamps"] = True
    if piped and hasattr(model, "stream") and not subtitles:
        _stream_stdin(model.stream(rate, **settings), as_json)
        return
    import numpy as np

    from kseq.data.incomplete import allow_incomplete

    clips = [(np.concatenate([np.zeros(0, "<i2"), *_stdin_samples()]), rate)] if piped else paths
    failed = False
    for name, clip in zip(paths, clips, strict=True):
        (transcript,) = allow_incomplete(model.transcribe, [clip], **settings)
        failed |= bool(transcript.error or transcript.truncated)
        if transcript.error:
            terminal.say(f"kseq: {transcript.error}")
        if transcript.truncated:
            source = "standard input" if piped else name
            terminal.say(f"kseq: The text of {source} is cut short by the model's length limit.")
        if subtitles:
            print(transcript.to_srt() if subtitles == "srt" else transcript.to_vtt(), end="")
        else:
            terminal.print_line(_to_json(transcript) if as_json else transcript.text)
    if failed:
        raise typer.Exit(2)


def _stdin_samples() -> Iterator[Any]:
    """Yields the 16-bit samples on standard input as soon as they arrive."""
    import numpy as np

    data = sys.stdin.buffer.read(64)
    if has_audio_header(data):
        raise ValueError("Standard input is an audio file, not raw sound. Give the file's name.")
    while data := data + (more := sys.stdin.buffer.read1(1 << 16)):  # type: ignore[union-attr]
        yield np.frombuffer(data, "<i2", len(data) // 2)
        data = data[len(data) // 2 * 2 :] if more else b""


def _stream_stdin(stream: "Stream", as_json: bool) -> None:
    """Pushes standard input into `stream`, and prints each utterance as it ends.

    With `as_json`, partial results are printed too.
    """

    def show(segments: list["Segment"]) -> None:
        for segment in segments:
            if as_json:
                terminal.print_line(_to_json(segment))
            elif segment.final:
                match = segment.match
                terminal.print_line(segment.text if match is None else match.phrase or "")

    try:
        for samples in _stdin_samples():
            show(stream.push(samples))
    finally:  # Ctrl-C is how a microphone's stream ends.
        show(stream.finish())
    if stream.truncated:
        terminal.say("kseq: The text of standard input is cut short by the model's length limit.")
        raise typer.Exit(2)


def _to_json(result: "Segment | Transcript") -> str:
    return json.dumps(dataclasses.asdict(result), ensure_ascii=False)


def evaluate(command: Evaluate, model: "Transcriber") -> None:
    """Prints the model's error rates or, with `--phrases`, its scores on commands."""
    from kseq.tasks.speech.evaluation import evaluate_commands, evaluate_speech

    settings = _model_options(command, model)
    data = read(command.files, command.file_options(model, command.split))

    if hasattr(model, "commands"):
        settings.setdefault("phrases", model.commands)
    if "phrases" in settings:
        score: Any = partial(evaluate_commands, model, *data, **settings)
    else:
        score = partial(evaluate_speech, model, *data, exact=command.exact, **settings)
    printing.show_scores(score, partial(_print_scores, as_json=command.json), "transcribing")


def _print_scores(scores: Any, as_json: bool) -> None:
    figures = dataclasses.asdict(scores)
    if as_json:
        print(json.dumps(figures))
        return
    rows = {name.replace("_", " "): f"{round(value, 2):g}" for name, value in figures.items()}
    terminal.print_table(rows)


@dataclass(frozen=True, kw_only=True)
class TrainRecognizer(TrainOnExamples):
    """Learn to write what is said."""

    manifest: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and text.")]
    architecture: Annotated[_Architectures | None, defaults_to("ctc", "ctc streams.")] = None
    size: Annotated[Literal["tiny", "small", "base"] | None, defaults_to("tiny")] = None
    tokenizer: Annotated[Tokenizers | None, defaults_to("auto")] = None
    vocabulary_size: VocabularySize = None
    min_rows: MinRows = None
    sample_rate: Annotated[int | None, defaults_to("found", "The model's, in Hz.")] = None
    dropout: Dropout = None
    ctc_weight: Annotated[
        float | None, typer.Option(min=0, help="Of attention's second loss.", show_default="1")
    ] = None
    nonwords: Annotated[
        float | None,
        defaults_to(
            "0.6 for a list of commands", "The share of clips to alter, to learn to reject."
        ),
    ] = None
    language: Annotated[str | None, typer.Option(help="Of the texts, for Whisper.")] = None
    batch_seconds: Annotated[
        float | None, for_run("Of sound in a batch.", "60; attention 30", min=1)
    ] = None
    monitor: Monitor = None

    def run(self) -> None:
        shape = ("architecture", "size", "tokenizer", "vocabulary_size", "sample_rate")
        design = self.new_model_options(*shape, "min_rows", "dropout", "ctc_weight", "nonwords")
        if self.ctc_weight is not None and self.architecture != "attention":
            raise ValueError("--ctc-weight is for --architecture attention.")
        data = read([self.manifest], self.split_file_options(self.split))
        valid = self.read_valid(read, self.manifest)

        from kseq.data.tables.file import links_in
        from kseq.tasks.speech.data.augmentation import Augmentation
        from kseq.tasks.speech.model.recognizer import Recognizer

        if "nonwords" in design:
            design["augmentation"] = Augmentation(nonwords=design.pop("nonwords"))
        model = self.start_run(Recognizer) or Recognizer.for_data(*data, **design)
        loading.apply_settings(model, language=self.language)
        terminal.say(f"Its tokens are {model.tokenizer.kind}s.")
        links = links_in(self.manifest, data[0])
        self.fit_examples(model, data, valid, most_held_out=300, as_written=links)


@dataclass(frozen=True, kw_only=True)
class Enrol(options.ReadsExamples):
    """Make a model of voice commands from five recordings of each, with no training."""

    manifest: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and text.")]
    out: options.Out
    pretrained: Annotated[
        str, typer.Option(help="A Whisper: its .keras file, its name on the hub, or its folder.")
    ] = "openai/whisper-tiny"
    layers: Annotated[
        int | None,
        typer.Option(min=1, help="Of its encoder, to keep.", show_default="three quarters"),
    ] = None
    split: options.Split = None

    def run(self) -> None:
        check_writable(self.out, ".keras")
        loading.check_not_input(self.out, self.manifest, self.pretrained)
        data = read([self.manifest], self.with_training_columns(None, self.split))

        from kseq.pretrained import import_model
        from kseq.tasks.speech.model import EnrolledCommands

        with terminal.progress_bar("enrolling"):
            if self.pretrained.endswith(".keras"):
                whisper = loading.load_keras_model(Path(self.pretrained), self.imports)
            else:
                whisper = import_model(self.pretrained)
            model = EnrolledCommands.enrol(whisper, *data, layers=self.layers)
        model.table_columns = self.columns
        model.save(self.out)
        terminal.say(f"Wrote {self.out}, with the commands {', '.join(model.commands)}.")


TRAIN = {"speech": TrainRecognizer}
