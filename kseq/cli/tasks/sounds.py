"""The recognisers' side of the commands: sound in, and text out."""

import dataclasses
import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from kseq.cli import answering, terminal
from kseq.cli.command import refuse
from kseq.cli.reading import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.data.speech import Segment, Transcript

_AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus")
_HEADERS = (b"RIFF", b"fLaC", b"OggS", b"ID3")


def settings(model: Any, encoding: str | None, **given: Any) -> dict[str, Any]:
    """The options that were given, for `transcribe`. One that this model lacks is refused."""
    from kseq.data import read_lines

    known = inspect.signature(model.transcribe).parameters
    refuse(model, **{name: value for name, value in given.items() if name not in known})
    if "phrases" in given:
        given["phrases"] = read_lines(given["phrases"], encoding=encoding)
    elif "threshold" in given:
        raise ValueError("--threshold is for a list of --phrases.")
    return given


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    from kseq.data.speech import read_recordings

    for path in filter(_is_audio, paths):
        raise ValueError(f"{path} is sound. Give a manifest: a table with columns path and text.")
    return options.examples(read_recordings, paths)


def check_clips(path: str, options: FileOptions) -> list[Path]:
    if _is_audio(path):
        return [Path(path)]
    rows = options.input_rows(options.table(path), "path")
    return [clip for row in rows if (clip := row.named_file())]


def _is_audio(path: str) -> bool:
    return path.lower().endswith(_AUDIO_SUFFIXES)


def predict(
    model: Any,
    paths: Sequence[str],
    rate: int | None,
    as_json: bool,
    subtitles: str | None,
    **how: Any,
) -> None:
    piped = list(paths) == ["-"]
    if piped != (rate is not None):
        raise ValueError("Name audio files, or pipe in raw 16-bit mono sound and give its --rate.")
    if subtitles and (as_json or len(paths) > 1 or "phrases" in how):
        raise ValueError("--subtitles takes one recording, and neither --json nor --phrases.")
    if subtitles and "timestamps" in inspect.signature(model.transcribe).parameters:
        how["timestamps"] = True
    if piped and hasattr(model, "stream") and not subtitles:
        _follow(model.stream(rate, **how), as_json)
        return
    import numpy as np

    from kseq.data.incomplete import allow_incomplete

    clips = [(np.concatenate([np.zeros(0, "<i2"), *_raw_sound()]), rate)] if piped else paths
    failed = False
    for name, clip in zip(paths, clips, strict=True):
        (transcript,) = allow_incomplete(model.transcribe, [clip], **how)
        failed |= bool(transcript.error or transcript.truncated)
        if transcript.error:
            terminal.say(f"kseq: {transcript.error}")
        if transcript.truncated:
            source = "standard input" if piped else name
            terminal.say(f"kseq: The text of {source} is cut short by the model's length limit.")
        if subtitles:
            print(transcript.to_srt() if subtitles == "srt" else transcript.to_vtt(), end="")
        else:
            terminal.print_line(_json(transcript) if as_json else transcript.text)
    if failed:
        raise typer.Exit(2)


def _raw_sound() -> Iterator[Any]:
    """Standard input's samples, as soon as they arrive."""
    import numpy as np

    data = sys.stdin.buffer.read(64)
    if data.startswith(_HEADERS) or b"Xing" in data or b"Info" in data:  # The last two: MP3.
        raise ValueError("Standard input is an audio file, not raw sound. Give the file's name.")
    while data := data + (more := sys.stdin.buffer.read1(1 << 16)):  # type: ignore[union-attr]
        yield np.frombuffer(data, "<i2", len(data) // 2)
        data = data[len(data) // 2 * 2 :] if more else b""


def _follow(stream: Any, as_json: bool) -> None:
    def show(segments: list["Segment"]) -> None:
        for segment in segments:
            if as_json:
                terminal.print_line(_json(segment))
            elif segment.final:
                terminal.print_line(
                    segment.text if segment.match is None else segment.match.phrase or ""
                )

    try:
        for samples in _raw_sound():
            show(stream.push(samples))
    finally:  # Ctrl-C is how a microphone's stream ends.
        show(stream.finish())


def _json(result: "Segment | Transcript") -> str:
    return json.dumps(dataclasses.asdict(result), ensure_ascii=False)


def evaluate(model: Any, data: tuple[Any, Any], exact: bool, as_json: bool, **how: Any) -> None:
    from kseq.evaluation import evaluate_commands, evaluate_speech

    def show(scores: Any) -> None:
        figures = dataclasses.asdict(scores)
        if as_json:
            print(json.dumps(figures))
            return
        terminal.print_table(
            {name.replace("_", " "): f"{round(value, 2):g}" for name, value in figures.items()}
        )

    if "phrases" in how:
        score: Any = partial(evaluate_commands, model, *data, **how)
    else:
        score = partial(evaluate_speech, model, *data, exact=exact, **how)
    answering.show_scores(score, show, "transcribing")
