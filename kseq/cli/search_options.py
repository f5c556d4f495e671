"""The options that choose a model's search and constraints."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli.command import Command, Only, flag
from kseq.cli.loading import check_exported_with
from kseq.data.text import read_lines

MAX_WIDTH = 1024
"""A copy of beam search's limit, so that a wrong width is refused before Keras is imported."""

_HAS_BEAM = Only("seq2seq", "lm", "parse", "caption", "speech")
_CONSTRAINED = Only("seq2seq", "lm")


def for_search(*flags: str, **settings: Any) -> Any:
    """Returns an option that `--help` lists under "Search and constraints"."""
    return typer.Option(*flags, rich_help_panel="Search and constraints", **settings)


@dataclass(frozen=True, kw_only=True)
class BeamOptions(Command):
    """The search options and constraints that an exported file can store."""

    beam: Annotated[
        int | None,
        for_search(min=1, max=MAX_WIDTH, help="The beam's width; 1 is greedy search."),
        _HAS_BEAM,
    ] = None
    length_penalty: Annotated[
        float | None, for_search(help="Above 0 favours longer outputs."), _HAS_BEAM
    ] = None
    length_ratio: Annotated[
        float | None,
        for_search(help="Favour length only up to this many times the source's."),
        _HAS_BEAM,
    ] = None
    coverage_penalty: Annotated[
        float | None, for_search(help="Favours reading all of the source."), _HAS_BEAM
    ] = None
    min_length: Annotated[
        int | None, for_search(help="The fewest tokens in an output."), _HAS_BEAM
    ] = None
    max_length: Annotated[
        int | None, for_search(help="The most tokens in an output."), _HAS_BEAM
    ] = None
    allow: Annotated[
        str | None,
        for_search(metavar="FILE", help="Every output is one of these lines."),
        _CONSTRAINED,
    ] = None
    ban: Annotated[
        str | None,
        for_search(metavar="FILE", help="No output holds any of these lines."),
        _CONSTRAINED,
    ] = None
    no_repeats: Annotated[
        int | None, for_search(metavar="N", help="No N tokens in a row stand twice."), _CONSTRAINED
    ] = None

    def beam_settings(self, num_results: int | None) -> dict[str, Any]:
        """Returns the arguments of `Beam` that the user has set."""
        names = ("length_penalty", "length_ratio", "coverage_penalty", "min_length", "max_length")
        settings = {"width": self.beam, **self.options_given(*names), "num_results": num_results}
        return {name: value for name, value in settings.items() if value is not None}

    def constrain(self, model: Any, encoding: str | None) -> None:
        """Adds `--allow`, `--ban` and `--no-repeats` to the model's constraints."""
        if not self.options_given("allow", "ban", "no_repeats"):
            return
        if not hasattr(model, "constraints"):
            raise ValueError(
                "--allow, --ban and --no-repeats need the .keras file of a seq2seq model. "
                "A .tflite file gets them from `kseq export`."
            )
        from kseq import search

        files = [(search.OneOf, self.allow), (search.Ban, self.ban)]
        rules = [kind(read_lines(path, encoding=encoding)) for kind, path in files if path]
        no_repeats = [] if self.no_repeats is None else [search.NoRepeats(self.no_repeats)]
        model.constraints = [*model.constraints, *rules, *no_repeats]


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(BeamOptions):
    """The beam's options, and those of sampling."""

    temperature: Annotated[
        float | None, for_search(help="Of sample and mbr.", show_default="1")
    ] = None
    top_k: Annotated[int | None, for_search(help="Draw among so many of the likeliest tokens.")] = (
        None
    )
    top_p: Annotated[
        float | None, for_search(help="Draw among the likeliest that hold this share.")
    ] = None
    seed: Annotated[int | None, for_search(help="Of the draws.", show_default="0")] = None

    def sampling_settings(self) -> dict[str, Any]:
        """Returns the arguments of `Sampling` that the user has set."""
        return self.options_given("temperature", "top_k", "top_p", "seed")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(SamplingOptions):
    """Those options, and those of the searches that only a `.keras` file can run."""

    search: Annotated[
        Literal["sample", "exact", "mbr"] | None,
        for_search(help="In place of beam search, with a .keras file."),
        _CONSTRAINED,
    ] = None
    samples: Annotated[
        int | None, for_search(help="For mbr to choose among.", show_default="32")
    ] = None
    nodes: Annotated[
        int | None, for_search(help="For exact: a step's budget.", show_default="1024")
    ] = None

    def choose_search(self, model: Any, path: Path, num_results: int | None) -> None:
        """Sets the model's search from the options. An exported file's must match them."""
        beam = self.beam_settings(num_results)
        non_beam = self.sampling_settings() | self.options_given("samples", "nodes")
        if _takes_seeds(model) and not self.search:
            non_beam.pop("seed", None)
        if self.search:
            replace_search(model, self.search, beam | non_beam)
        elif non_beam and hasattr(model, "conversation") and hasattr(model, "file"):
            name = flag(next(iter(non_beam)))
            raise ValueError(f"For {name}, run `kseq export` with --search sample and its options.")
        elif non_beam:
            raise ValueError(f"{flag(next(iter(non_beam)))} needs --search.")
        elif beam and hasattr(model, "file"):
            exported = {"width": 1, "num_results": 1, **model.file.manifest["search"]}
            check_exported_with(path, exported, beam)
        elif beam:
            model.search = update_search(model.search, beam)

    def refuse_search(self, purpose: str, *more: str) -> None:
        """Raises `ValueError` if a search option, or one named in `more`, was set for `purpose`."""
        for name in self.options_given(*(field.name for field in fields(SearchOptions)), *more):
            raise ValueError(f"{flag(name)} is for continuing a line, not for {purpose}.")


def update_search(search: Any, settings: dict[str, Any]) -> Any:
    """Returns `search` with `settings` applied. The result may be another kind of search."""
    from kseq.search import Beam, CtcBeam, CtcGreedy, CtcSearch, Greedy

    changes = dict(settings)
    if isinstance(search, CtcSearch):
        width = changes.pop("width", None)
        for name in changes:
            message = f"{flag(name)} is not an option for CTC search, which has only --beam."
            raise ValueError(message)
        return search if width is None else CtcBeam(width) if width > 1 else CtcGreedy()
    limits = {
        name: changes.pop(name, getattr(search, name)) for name in ("min_length", "max_length")
    }
    if changes.get("width") == 1:
        penalties = map(changes.get, ("length_penalty", "length_ratio", "coverage_penalty"))
        if any(penalties) or changes.get("num_results", 1) > 1:
            raise ValueError("--beam 1 is greedy search: it has no penalties, and one result.")
        return Greedy(**limits)
    if changes and not isinstance(search, Beam):
        search = Beam()
    return replace(search, **changes, **limits)


def _takes_seeds(model: Any) -> bool:
    """Returns whether a model samples, and can be given another seed for each job."""
    if not hasattr(model, "conversation"):
        return False
    return "seed" in (model.search if hasattr(model, "file") else vars(model.search))


def replace_search(model: Any, kind: str, settings: dict[str, Any]) -> None:
    """Gives `model` a new search of the `kind` that `--search` names."""
    if not hasattr(model, "constraints"):
        raise ValueError(f"--search {kind} needs the .keras file of a seq2seq or language model.")
    from kseq.search import Exact, Mbr, Sampling

    if kind == "mbr":
        names = {"temperature": "temperature", "top_k": "top_k", "top_p": "top_p", "seed": "seed"}
        names["samples"] = "num_results"
        sampling = {field: settings.pop(name) for name, field in names.items() if name in settings}
        settings["candidates"] = replace(Mbr().candidates, **sampling)
    search = {"sample": Sampling, "exact": Exact, "mbr": Mbr}[kind]
    for name in settings.keys() - {field.name for field in fields(search)}:
        raise ValueError(f"{flag(name)} is not an option for --search {kind}.")
    model.search = search(**settings)
