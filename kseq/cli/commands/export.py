"""The `kseq export` command."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq import registry
from kseq.cli import loading, options, terminal
from kseq.cli.command import Only, flag, refuse_options
from kseq.cli.search_options import SamplingOptions, for_search, replace_search, update_search
from kseq.data.files import check_writable, writing_to

_MICRO_ONLY = ("max_flash", "max_arena", "phrases", "threshold", "pause")


def _for_micro(**settings: Any) -> Any:
    """Returns an option that `--help` lists under "Microcontrollers"."""
    return typer.Option(rich_help_panel="Microcontrollers", **settings)


@dataclass(frozen=True, kw_only=True)
class Export(options.ReadsTables, options.ReadsExamples, options.ModelSettings, SamplingOptions):
    """Write the model, with all that it does before and after its network, as one checked file."""

    model: Annotated[Path, typer.Argument(help="A .keras file: kseq's, or a plain Keras model.")]
    out: Annotated[Path, typer.Argument(help="The .tflite file to write.")]
    quantize: Annotated[
        Literal["none", "float16", "int8", "int4"], typer.Option(help="How to store the weights.")
    ] = "int8"
    target: Annotated[
        Literal["cpu", "accelerator", "micro"],
        typer.Option(help="What will run the file: also a GPU or NPU, or a microcontroller."),
    ] = "cpu"
    check: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Sources, a table, a manifest or arrays to check, as well as random probes.",
        ),
    ] = None
    num_results: options.NumResults = None
    search: Annotated[
        Literal["sample"] | None,
        for_search(help="For a Transformer language model: in place of greedy search."),
        Only("lm"),
    ] = None
    shortlist: Annotated[
        str | None, for_search(metavar="FILE", help="Outputs from which to learn a shortlist.")
    ] = None
    min_rows: Annotated[
        int | None,
        for_search(min=1, help="Lines of --shortlist that must hold a token.", show_default="2"),
    ] = None
    prefixes: Annotated[
        bool,
        for_search("--prefixes", help="Let the file take a prefix or typed text."),
        Only("seq2seq", "lm"),
    ] = False
    glossary: Annotated[
        str | None,
        for_search(metavar="FILE", help="Terms and their translations, to store in the file."),
        Only("seq2seq"),
    ] = None
    step: Annotated[
        bool | None,
        options.for_forecast(help="Add a signature for one reading.", show_default="if recurrent"),
        options.FORECAST,
    ] = None
    split: options.Split = None
    max_flash: Annotated[
        float | None, _for_micro(min=1, help="The file's limit, in kB.", show_default="1000")
    ] = None
    max_arena: Annotated[
        float | None, _for_micro(min=1, help="The arena's limit, in kB.", show_default="256")
    ] = None
    phrases: Annotated[
        str | None,
        _for_micro(metavar="FILE", help="The voice commands.", show_default="each word"),
        options.SPEECH,
    ] = None
    threshold: Annotated[
        float | None,
        _for_micro(help="The probability that a command needs.", show_default="0.5"),
        options.SPEECH,
    ] = None
    pause: Annotated[
        float | None,
        _for_micro(help="Seconds that end a command.", show_default="1"),
        options.SPEECH,
    ] = None

    def run(self) -> None:
        check_writable(self.out, ".tflite")
        paths = (self.check, self.shortlist, self.allow, self.ban, self.replies, self.glossary)
        loading.check_files_exist(*paths, self.phrases)
        loading.check_not_input(self.out, self.model, *paths, self.phrases)
        micro_settings = self._micro_settings()
        if (sampling := self.sampling_settings()) and not self.search:
            raise ValueError(f"{flag(next(iter(sampling)))} needs --search sample.")
        if "tensorflow" not in sys.modules:  # It would claim a GPU that training may be using.
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        model = loading.load_keras_model(self.model, self.imports, plain=True)
        task = registry.task_name(model)
        settings = registry.find(task, "commands.export_options", export_options)(self, model)
        read = registry.find(task, "commands.read_check_inputs", read_check_lines)
        if self.target == "micro":
            settings.pop("search", None)
            settings |= micro_settings | self.options_given("max_source_length")
            read = registry.find(task, "micro.read_check_inputs", read)
        inputs = read(self, model, self.check) if self.check else None
        from kseq.export import to_tflite

        scratch = f"the temporary folder {tempfile.gettempdir()} (TMPDIR names another)"
        with terminal.progress_bar("converting and checking"), writing_to(scratch):
            report = to_tflite(model, self.out, self.quantize, inputs, self.target, **settings)
        print(report)

    def _micro_settings(self) -> dict[str, Any]:
        """Returns the options that only `--target micro` takes. Refuses those of another target."""
        settings = self.options_given(*_MICRO_ONLY)
        if self.target != "micro":
            for name in settings:
                raise ValueError(f"{flag(name)} is for --target micro.")
        elif self.options_given("step") or self.beam_settings(self.num_results):
            raise ValueError("A file for a microcontroller has no --step, and no search to set.")
        if self.phrases:
            settings["phrases"] = self.read_optional_lines(self.phrases)
        return settings


def export_options(command: Export, model: Any) -> dict[str, Any]:
    """Applies the command's settings to `model`, and returns the options of `to_tflite`."""
    command.refuse_other_tasks(model, registry.task_name(model))
    settings = command.options_given(
        "max_source_length", "max_target_length", "split_sentences", "language", "full_window"
    )
    settings["is_translator"] = command.translator
    loading.apply_settings(model, **settings, replies=command.read_optional_lines(command.replies))
    command.constrain(model, command.encoding)
    if command.min_rows and not command.shortlist:
        raise ValueError("--min-rows is for a --shortlist. The rest was set in training.")
    if not hasattr(model, "shortlist"):
        refuse_options(model, shortlist=command.shortlist)
    elif command.shortlist:
        model.learn_shortlist(
            command.read_optional_lines(command.shortlist), **command.options_given("min_rows")
        )
    if not hasattr(model, "search"):
        return command.options_given("step", "num_results")
    beam = command.beam_settings(command.num_results)
    if command.search:
        replace_search(model, command.search, beam | command.sampling_settings())
    search = model.search if command.search else update_search(model.search, beam)
    return {"search": search, **command.options_given("prefixes")}


def read_check_lines(command: Export, model: Any, path: str) -> list[str]:
    """Returns the lines of the `--check` file, for a task without `read_check_inputs`."""
    return command.file_options(model).lines(path)
