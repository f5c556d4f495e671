"""`kseq export`."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options, terminal
from kseq.cli.command import Only, refuse
from kseq.cli.searching import BeamOptions, changed_search, for_search
from kseq.cli.tasks import arrays, chats, labels, sounds, texts, writers


@dataclass(frozen=True, kw_only=True)
class Export(options.ReadsTables, options.ReadsExamples, options.ModelSettings, BeamOptions):
    """Write the model, with all that it does before and after its network, as one checked file."""

    model: Annotated[Path, typer.Argument(help="A .keras file: kseq's, or a plain Keras model.")]
    out: Annotated[Path, typer.Argument(help="The .tflite file to write.")]
    quantize: Annotated[
        Literal["none", "float16", "int8"], typer.Option(help="How to store the weights.")
    ] = "int8"
    check: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Sources, a table, a manifest or arrays to check, as well as random probes.",
        ),
    ] = None
    num_results: options.NumResults = None
    shortlist: Annotated[
        str | None, for_search(metavar="FILE", help="Outputs from which to learn a shortlist.")
    ] = None
    min_rows: Annotated[
        int | None,
        for_search(min=1, help="Lines of --shortlist that must hold a token.", show_default="2"),
    ] = None
    prefixes: Annotated[
        bool,
        for_search("--prefixes", help="Let the file take a prefix, typed text or a glossary."),
        Only("seq2seq", "lm"),
    ] = False
    step: Annotated[
        bool | None,
        options.for_tables(help="Add a signature for one reading.", show_default="if recurrent"),
        options.FORECAST,
    ] = None
    split: options.Split = None

    def run(self) -> None:
        from kseq.data.files import check_writable, writing_to

        check_writable(self.out, ".tflite")
        paths = (self.check, self.shortlist, self.allow, self.ban, self.replies)
        opening.check_exist(*paths)
        opening.check_not_input(self.out, self.model, *paths)
        if "tensorflow" not in sys.modules:  # It would claim a GPU that a training run may hold.
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        model, task = self._open()
        settings = self._settings(model, task)
        inputs = self._check_inputs(model, task, self.check) if self.check else None
        from kseq.export import to_tflite

        scratch = f"the temporary folder {tempfile.gettempdir()} (TMPDIR names another)"
        with terminal.progress_bar("converting and checking"), writing_to(scratch):
            report = to_tflite(model, self.out, self.quantize, inputs, **settings)
        print(report)

    def _open(self) -> tuple[Any, str]:
        from kseq.data import read_lines
        from kseq.evaluation.description import task_of

        model = opening.open_keras(self.model, self.imports, plain=True)
        task = task_of(model)
        if task == "keras" and self.max_length is not None:
            raise ValueError("--max-length is for a search. Did you mean --max-source-length?")
        self.refuse_other_tasks(model, task)
        opening.change(
            model,
            max_source_length=None if task == "keras" else self.max_source_length,
            replies=chats.read_replies(self.replies, self.encoding),
            **self.given("split_sentences", "language", "full_window"),
        )
        self.constrain(model, self.encoding)
        if self.min_rows and not self.shortlist:
            raise ValueError("--min-rows is for a --shortlist. The rest was set in training.")
        if not hasattr(model, "shortlist"):
            refuse(model, shortlist=self.shortlist)
        elif self.shortlist:
            outputs = read_lines(self.shortlist, encoding=self.encoding)
            model.learn_shortlist(outputs, **self.given("min_rows"))
        return model, task

    def _settings(self, model: Any, task: str) -> dict[str, Any]:
        """The options of `to_tflite`."""
        if task == "keras":
            return self.given("max_source_length")
        if not hasattr(model, "search"):
            return self.given("step", "num_results")
        search = changed_search(model.search, self.beam_settings(self.num_results))
        return {"search": search, **self.given("prefixes")}

    def _check_inputs(self, model: Any, task: str, path: str) -> Any:
        reading = self.file_options(model, self.split)
        match task:
            case "keras":
                return arrays.read(path)
            case "forecast":
                return self.read_tables([path], model.schema.columns.names)
            case "speech":
                return sounds.check_clips(path, reading)
            case "classify" | "tag":
                return labels.read_inputs(model, [path], reading)
            case "parse" | "caption":
                return list(dict.fromkeys(writers.read_inputs(model, [path], reading)))
            case "lm":
                return reading.lines(path)
        return texts.read_sources(path, reading, "context" if task == "reply" else "source")
