"""The options that choose a model's search and constraints."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options


def _option(*flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, rich_help_panel="Other searches, and constraints", **settings)


Kind = Annotated[
    Literal["sample", "exact", "mbr"] | None,
    _option("--search", help="In place of beam search, with a .keras file."),
]
Temperature = Annotated[float | None, _option(help="Of sample and mbr.", show_default="1")]
TopK = Annotated[int | None, _option(help="Draw among so many of the likeliest tokens.")]
TopP = Annotated[float | None, _option(help="Draw among the likeliest that hold this share.")]
Seed = Annotated[int | None, _option(help="Of the draws.", show_default="0")]
Samples = Annotated[int | None, _option(help="For mbr to choose among.", show_default="32")]
Nodes = Annotated[int | None, _option(help="For exact: a step's budget.", show_default="1024")]
Allow = Annotated[str | None, _option(metavar="FILE", help="Every output is one of these lines.")]
Ban = Annotated[str | None, _option(metavar="FILE", help="No output holds any of these lines.")]
NoRepeats = Annotated[int | None, _option(metavar="N", help="No N tokens in a row stand twice.")]
Prefix = Annotated[str | None, _option(help="Every output starts with this text.")]
Typed = Annotated[str | None, _option(help="As --prefix, but it may stop inside a word.")]
GlossaryFile = Annotated[
    str | None,
    _option(metavar="FILE", help="Pairs of a term and its translation, which must appear."),
]
KeepPlaceholders = Annotated[
    bool, _option("--keep-placeholders", help="Keep URLs and such as %1$s, as a glossary does.")
]
Prefixes = Annotated[
    bool, _option("--prefixes", help="Let the file take a prefix, typed text or a glossary.")
]


def choose(model: Any, path: Path, kind: str | None, beam: dict[str, Any], **other: Any) -> None:
    """Give `model` the search that the options ask for. None means "as it is"."""
    if kind:
        _replace_search(model, kind, beam | other)
        return
    if unused := [name for name, value in other.items() if value is not None]:
        raise ValueError(f"{options.flag(unused[0])} needs --search.")
    if hasattr(model, "search") and not hasattr(model, "file"):
        model.search = changed_search(model.search, **beam)
    elif hasattr(model, "file") and "search" in model.file.manifest:
        options.confirm(path, {"width": 1, "num_results": 1, **model.file.manifest["search"]}, beam)
    else:
        options.refuse(model, **beam)


def changed_search(search: Any, **settings: Any) -> Any:
    from kseq.search import Beam, CtcBeam, CtcGreedy, CtcSearch, Greedy

    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(search, CtcSearch):
        width = given.pop("width", None)
        for name in given:
            raise ValueError(
                f"{options.flag(name)} is not an option for CTC search, which has only --beam."
            )
        return search if width is None else CtcBeam(width) if width > 1 else CtcGreedy()
    limits = {name: given.pop(name, getattr(search, name)) for name in ("min_length", "max_length")}
    if given.get("width") == 1:
        if (
            given.get("length_penalty")
            or given.get("length_ratio")
            or given.get("coverage_penalty")
            or given.get("num_results", 1) > 1
        ):
            raise ValueError("--beam 1 is greedy search: it has no penalties, and one result.")
        return Greedy(**limits)
    if given and not isinstance(search, Beam):
        search = Beam()
    return replace(search, **given, **limits)


def _replace_search(model: Any, kind: str, asked: dict[str, Any]) -> None:
    if not hasattr(model, "constraints"):
        raise ValueError(f"--search {kind} needs the .keras file of a seq2seq model.")
    from kseq.search import Exact, Mbr, Sampling

    settings = {name: value for name, value in asked.items() if value is not None}
    if kind == "mbr":
        names = {"temperature": "temperature", "top_k": "top_k", "top_p": "top_p", "seed": "seed"}
        names["samples"] = "num_results"
        drawing = {field: settings.pop(name) for name, field in names.items() if name in settings}
        settings["candidates"] = replace(Mbr().candidates, **drawing)
    search = {"sample": Sampling, "exact": Exact, "mbr": Mbr}[kind]
    for name in settings.keys() - {field.name for field in fields(search)}:
        raise ValueError(f"{options.flag(name)} is not an option for --search {kind}.")
    model.search = search(**settings)


def constrain(
    model: Any, encoding: str | None, allow: str | None, ban: str | None, no_repeats: int | None
) -> None:
    """Add to the model's constraints."""
    if allow is None and ban is None and no_repeats is None:
        return
    if not hasattr(model, "constraints"):
        raise ValueError(
            "--allow, --ban and --no-repeats need the .keras file of a seq2seq model. "
            "A .tflite file gets them from `kseq export`."
        )
    from kseq import search
    from kseq.data import read_lines

    lists = [(search.OneOf, allow), (search.Ban, ban)]
    rules: list[Any] = [kind(read_lines(path, encoding)) for kind, path in lists if path]
    rules += [] if no_repeats is None else [search.NoRepeats(no_repeats)]
    model.constraints = [*model.constraints, *rules]
