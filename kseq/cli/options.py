"""Arguments that several commands take, and what they stand for."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

Model = Annotated[Path, typer.Argument(help="A .keras or .tflite file.")]
Imports = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="A module or .py file with classes of yours."),
]
Encoding = Annotated[
    str | None, typer.Option(help="Of the text files, if not UTF-8, UTF-16 or cp1252.")
]
Threads = Annotated[int, typer.Option(min=1, help="CPU threads for a .tflite file.")]
Beam = Annotated[int | None, typer.Option(min=1, help="The beam's width; 1 is greedy search.")]
LengthPenalty = Annotated[float | None, typer.Option(help="Above 0 favours longer outputs.")]
LengthRatio = Annotated[
    float | None, typer.Option(help="Favour length only up to this many times the source's.")
]
CoveragePenalty = Annotated[float | None, typer.Option(help="Favours reading all of the source.")]
MinLength = Annotated[int | None, typer.Option(help="The fewest tokens in an output.")]
MaxLength = Annotated[int | None, typer.Option(help="The most tokens in an output.")]
MaxSourceLength = Annotated[int | None, typer.Option(help="The most tokens in a source.")]
NumResults = Annotated[int | None, typer.Option(help="How many outputs to find for each source.")]
Replies = Annotated[
    str | None, typer.Option(metavar="FILE", help="For a reply model: its list, one on a line.")
]
Columns = Annotated[
    str | None,
    typer.Option(
        help="To classify or tag: a table's two, as review,stars; or one of CoNLL-U's, as xpos.",
        show_default="text,label or upos",
    ),
]
SplitSentences = Annotated[
    bool | None,
    typer.Option(
        "--split-sentences/--no-split-sentences",
        help="Whether to take a line one sentence at a time.",
        show_default="as the model does",
    ),
]


def for_tables(*flags: str, **settings: Any) -> Any:
    """An option of forecasters alone."""
    return typer.Option(*flags, rich_help_panel="Forecasters", **settings)


DayFirst = Annotated[
    bool | None,
    for_tables("--day-first/--month-first", help="Of dates as 01/02/2024.", show_default="found"),
]
Decimal = Annotated[str | None, for_tables(help="The decimal mark: . or ,", show_default="found")]
Strict = Annotated[
    bool, for_tables("--strict", help="Stop at a faulty series, rather than leave it out.")
]
Quantiles = Annotated[str | None, for_tables(metavar="LEVELS", help="Such as 0.05,0.5,0.95.")]


def for_speech(*flags: str, **settings: Any) -> Any:
    """An option of recognisers alone."""
    return typer.Option(*flags, rich_help_panel="Speech", **settings)


Language = Annotated[
    str | None, for_speech(help="For Whisper: a code as de, or auto.", show_default="the model's")
]
Translate = Annotated[bool, for_speech("--translate", help="Have Whisper write English.")]
Prompt = Annotated[str | None, for_speech(help="Text that suggests names and a style to Whisper.")]
FullWindow = Annotated[
    bool | None,
    for_speech("--full-window/--no-full-window", help="Pad each clip to Whisper's 30 s."),
]
Phrases = Annotated[
    str | None, for_speech(metavar="FILE", help="Accept only these lines, with a CTC model.")
]
Threshold = Annotated[
    float | None, for_speech(help="The probability that a phrase needs.", show_default="0.5")
]
Split = Annotated[str | None, for_speech(help="Use the manifest's rows with this in `split`.")]


def refuse(model: Any, **options: Any) -> None:
    """Options that were given, but mean nothing for this model's task."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise ValueError(f"{flag(name)} is not an option for a {type(model).__name__} model.")


def check_exist(*paths: str | None) -> None:
    """A wrong path is refused before the seconds that Keras takes to import."""
    for path in paths:
        if path not in (None, "-"):
            Path(str(path)).stat()


def flag(name: str) -> str:
    return "--beam" if name == "width" else f"--{name.replace('_', '-')}"


def import_modules(names: list[str] | None) -> None:
    for name in names or ():
        path = Path(name)
        folder, module = Path(), name
        if path.suffix == ".py":
            folder, module = path.resolve(strict=True).parent, path.stem
        sys.path.insert(0, str(folder.resolve()))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(
                f"Cannot import {name}: {error}. Give its path, as in x.py."
            ) from error


def open_keras(
    path: Path, imports: list[str] | None, compile: bool = False, **settings: Any
) -> Any:
    """A Keras model with `settings` such as its length limits changed, where they are not None."""
    if path.suffix != ".keras":
        raise ValueError(f"{path} is not a .keras file, which `kseq train` writes.")
    path.stat()  # A wrong path is refused before the seconds that Keras takes to import.
    from kseq.models import load_model

    import_modules(imports)
    return change(load_model(path, compile), **settings)


def change(model: Any, **settings: Any) -> Any:
    for name, value in settings.items():
        if not hasattr(model, name):
            refuse(model, **{name: value})
        elif value is not None:
            setattr(model, name, value)
    return model


def open_model(
    path: Path,
    imports: list[str] | None,
    threads: int = 1,
    split_sentences: bool | None = None,
    **settings: Any,
) -> Any:
    """A model of either kind, with `settings` changed. A file can only confirm them."""
    if path.suffix == ".keras":
        return open_keras(path, imports, split_sentences=split_sentences, **settings)
    if path.suffix != ".tflite":
        raise ValueError(f"{path} is not a model: expected a .keras or a .tflite file.")
    from kseq import runtime

    model = runtime.load(path, threads)
    manifest = model.file.manifest
    if manifest["task"] != "seq2seq":
        refuse(model, split_sentences=split_sentences)
    elif split_sentences is not None:
        if split_sentences and "OneOf" in manifest.get("constraints", ()):
            raise ValueError(f"{path} has constraints on whole outputs, so it cannot split lines.")
        model.codec = replace(model.codec, split_sentences=split_sentences)
    if settings.pop("replies", None):
        raise ValueError("A .tflite file gets its --replies from `kseq export`.")
    fixed = {**manifest, **manifest.get("codec", {})}
    if "reader" in fixed:
        fixed["max_source_length"] = fixed["reader"]["max_length"]
    refuse(model, **{name: value for name, value in settings.items() if name not in fixed})
    confirm(path, fixed, settings)
    return model


def confirm(path: Path, fixed: dict[str, Any], asked: dict[str, Any]) -> None:
    """Refuse what is `asked` of a file that was exported with something else."""
    for name, value in asked.items():
        if value is not None and value != fixed.get(name):
            raise ValueError(
                f"{path} was exported with {_typed(name, fixed.get(name))}. "
                f"Run `kseq export` with {_typed(name, value)}, or use the .keras file."
            )


def _typed(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)} {value}"
