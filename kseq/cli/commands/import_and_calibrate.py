"""The `kseq import` and `kseq calibrate` commands, which write a model without training it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq import registry
from kseq.cli import loading, options, terminal
from kseq.cli.command import Command, Only, flag
from kseq.data.files import check_writable
from kseq.data.text import read_lines


@dataclass(frozen=True, kw_only=True)
class Import(Command):
    """Make a model of a checkpoint: Llama, GPT-2, T5, Marian, Whisper, Chronos-Bolt or BERT."""

    checkpoint: Annotated[str, typer.Argument(help="A name on the Hugging Face Hub, or a folder.")]
    out: options.Out
    source_prefix: Annotated[
        str, typer.Option(help='Goes before every source, as "translate English to German:".')
    ] = ""
    revision: Annotated[
        str | None,
        typer.Option(help="The hub's branch, tag or full commit hash.", show_default="main"),
    ] = None
    split_sentences: options.SplitSentences = None
    language: options.Language = None
    trim_vocabulary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Keep only the tokens of this text's language. One file for each."
        ),
    ] = None
    vocabulary_size: Annotated[
        int | None,
        typer.Option(
            min=1, help="The tokens that trimming keeps.", show_default="by the languages"
        ),
    ] = None
    min_rows: Annotated[
        int | None,
        typer.Option(min=1, help="Lines that must hold a token to count.", show_default="2"),
    ] = None
    encoding: Annotated[
        str | None, typer.Option(help="Of the text files, such as cp1252.", show_default="found")
    ] = None

    def run(self) -> None:
        check_writable(self.out, ".keras")
        samples = self._read_samples()
        from kseq.pretrained import import_model

        with terminal.progress_bar("importing"):
            model = import_model(
                self.checkpoint, source_prefix=self.source_prefix, revision=self.revision
            )
            loading.apply_settings(model, **self.options_given("split_sentences", "language"))
            note = ""
            if samples:
                whole, model = model, self._trimmed(model, samples)
                note = f" Trimming removed {whole.count_params() - model.count_params():,}."
            model.save(self.out)
        if hasattr(model, "codec") and model.task != "lm":
            how = "split into sentences" if model.codec.splits else "taken whole"
            note += f" Paragraphs are {how}."
        terminal.say(f"Wrote {self.out}: {model.count_params():,} parameters.{note}")

    def _read_samples(self) -> list[list[str]]:
        """Returns the lines of each file of `--trim-vocabulary`."""
        paths = self.trim_vocabulary or []
        for name in self.options_given("vocabulary_size", "min_rows", "encoding"):
            if not paths:
                raise ValueError(f"{flag(name)} is for --trim-vocabulary, which needs a text file.")
        loading.check_not_input(self.out, *paths)
        return [read_lines(path, encoding=self.encoding) for path in paths]

    def _trimmed(self, model: Any, samples: list[list[str]]) -> Any:
        if not hasattr(model, "trim_vocabulary"):
            raise ValueError(
                f"{self.checkpoint} is a {type(model).__name__}. Only the "
                "vocabularies of T5, Marian and text encoders can be trimmed."
            )
        options = self.options_given("min_rows")
        return model.trim_vocabulary(*samples, size=self.vocabulary_size, **options)


@dataclass(frozen=True, kw_only=True)
class Calibrate(options.ReadsExamples):
    """Make a model's probabilities true, and give each of its outputs a confidence."""

    model: Annotated[
        Path, typer.Argument(help="A .keras file of a seq2seq, lm, classify or tag model.")
    ]
    files: Annotated[list[str], typer.Argument(help="Held-out data, as for training.")]
    out: options.Out
    method: Annotated[
        Literal["coverage", "temperature"] | None,
        typer.Option(help="The first also reads attention.", show_default="coverage, if it can"),
        Only("seq2seq"),
    ] = None
    split: options.Split = None

    def run(self) -> None:
        check_writable(self.out, ".keras")
        loading.check_files_exist(*self.files)
        loading.check_not_input(self.out, *self.files)  # Overwriting the model loses nothing.
        # The optimizer and objective are loaded too, so that the new file keeps them.
        model = loading.load_keras_model(self.model, self.imports, compile=True)
        calibrate = registry.find(model.task, "commands.calibrate", None)
        if not (calibrate and hasattr(model, "calibrate")):
            raise ValueError(
                f"{self.model} is no Seq2Seq, Classifier or Tagger, nor a Transformer language "
                "model. Only those are calibrated this way, an ensemble's members before they "
                "are joined."
            )
        self.refuse_other_tasks(model, model.task)
        with terminal.progress_bar("calibrating"):
            calibrator = calibrate(self, model)
        model.save(self.out)
        terminal.say(f"Wrote {self.out}, with {calibrator}.")
