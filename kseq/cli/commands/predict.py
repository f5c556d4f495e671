"""`kseq predict`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options
from kseq.cli.command import Only, refuse
from kseq.cli.options import FORECAST, SPEECH, for_speech, for_tables
from kseq.cli.searching import for_search
from kseq.cli.tasks import chats, labels, lm, sounds, tables, texts, writers

_TRANSLATES = Only("seq2seq")


@dataclass(frozen=True, kw_only=True)
class Predict(options.RunsModel):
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
    prefix: Annotated[
        str | None, for_search(help="Every output starts with this text."), Only("seq2seq", "lm")
    ] = None
    typed: Annotated[
        str | None, for_search(help="As --prefix, but it may stop inside a word."), _TRANSLATES
    ] = None
    glossary: Annotated[
        str | None,
        for_search(metavar="FILE", help="Pairs of a term and its translation, which must appear."),
        _TRANSLATES,
    ] = None
    keep_placeholders: Annotated[
        bool,
        for_search("--keep-placeholders", help="Keep URLs and such as %1$s, as a glossary does."),
        _TRANSLATES,
    ] = False
    quantiles: options.Quantiles = None
    mean: Annotated[bool, for_tables("--mean", help="Add the mean."), FORECAST] = False
    total: Annotated[
        bool, for_tables("--total", help="Add quantiles of the sum up to each row."), FORECAST
    ] = False
    timestamps: Annotated[
        bool, for_speech("--timestamps", help="Have Whisper time its phrases, for --json."), SPEECH
    ] = False
    subtitles: Annotated[
        Literal["srt", "vtt"] | None, for_speech(help="Write one recording's subtitles."), SPEECH
    ] = None
    pause: Annotated[
        float | None,
        for_speech(help="Seconds that end an utterance, for CTC.", show_default="1"),
        SPEECH,
    ] = None
    rate: Annotated[
        int | None, for_speech(help="In Hz, of raw 16-bit mono sound on standard input."), SPEECH
    ] = None

    def run(self) -> None:
        if (self.num_results or 1) > 1 and not self.json:
            raise ValueError("Several results need --json, as plain output has one on a line.")
        opening.check_exist(self.glossary)
        model, paths = self.open(self.num_results), self.inputs or ["-"]
        reading = self.file_options(model)
        match model.task:
            case "speech":
                how = self.transcribing(model, "pause", "timestamps")
                sounds.predict(model, paths, self.rate, self.json, self.subtitles, **how)
            case "forecast":
                refuse(model, json=self.json)
                table = self.read_tables(paths, model.schema.columns.names)
                tables.predict(
                    model, table, self.quantiles, **self.given("mean", "total", "strict")
                )
            case "reply":
                chats.predict(model, paths, reading, self.json, self.num_results)
            case "classify" | "tag":
                labels.predict(model, paths, reading, self.json)
            case "parse" | "caption":
                writers.predict(model, paths, reading, self.json)
            case "lm" if self.suggest:
                self.refuse_search("--suggest", "prefix", "num_results")
                lm.suggest(model, paths, self.encoding, self.suggest, self.json)
            case _:
                self._write_texts(model, paths)

    def _write_texts(self, model: Any, paths: list[str]) -> None:
        if not (model.codec.source_tokenizer and model.codec.target_tokenizer):
            raise ValueError(f"{self.model} has no tokenizer: it works on ids. Use it from Python.")
        terms = texts.read_glossary(self.glossary, self.keep_placeholders, self.encoding)
        starts = {"prefixes": self.prefix, "typed": self.typed}
        texts.predict(model, paths, self.file_options(model), self.json, terms, **starts)
