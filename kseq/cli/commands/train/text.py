"""`kseq train seq2seq` and `kseq train reply`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options, terminal
from kseq.cli.command import flag
from kseq.cli.commands.train.base import (
    Monitor,
    Sizes,
    Tokenizers,
    TrainOnTokens,
    choice,
)
from kseq.cli.commands.train.examples import TrainOnExamples
from kseq.cli.tasks import chats, texts

MOST_BYTES_IN_MEMORY = 16_000_000
_OBJECTIVES = {
    "likelihood": "Likelihood",
    "any-order": "AnyOrder",
    "global": "GlobalLikelihood",
    "risk": "MinimumRisk",
    "mixer": "Mixer",
    "beam": "BeamOptimization",
    "actor-critic": "ActorCritic",
    "raml": "Raml",
}


def _for_objective(help: str, default: str) -> Any:
    return typer.Option(help=help, show_default=default, rich_help_panel="Objective")


@dataclass(frozen=True, kw_only=True)
class _TrainOnPairs(TrainOnTokens, TrainOnExamples):
    size: Annotated[Sizes | None, choice("tiny")] = None
    tokenizer: Annotated[Tokenizers | None, choice("auto")] = None
    max_source_length: options.MaxSourceLength = None
    max_target_length: Annotated[int | None, typer.Option(help="The most in a target.")] = None

    def fit_pairs(self, model: Any, data: tuple[Any, Any], valid: Any) -> None:
        from kseq.data.feeds import skipped_for

        def encoded(sides: Any, purpose: str, quiet: bool = False) -> list[Any]:
            skipped = skipped_for(purpose, self.strict, quiet)
            return list(model.codec.usable_pairs(zip(*sides, strict=True), skipped))

        held_out = encoded(valid, "validation") if valid[0] else []
        if data[1] is not None:
            # Encoded before the split, so that skipped pairs are named by their lines.
            self.fit_examples(model, encoded(data, "training"), held_out)
            return
        files = data[0]
        if not valid[0]:
            files, chosen = files.hold_out()
            held_out = encoded(chosen, "validation", quiet=True) if chosen[0] else []
        about = f"pairs that stay on the disk, validating on {len(held_out):,}"
        self.fit(
            model, files, validation_data=tuple(zip(*held_out, strict=True)) or None, about=about
        )


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(_TrainOnPairs):
    """Learn to map each source to its target."""

    source_file: Annotated[str, typer.Argument(help="A source on each line, or a TSV of pairs.")]
    target_file: Annotated[str | None, typer.Argument(help="A target on each line.")] = None
    architecture: Annotated[
        Literal["transformer", "lstm", "gru", "rnn", "gnmt", "convs2s"] | None,
        choice("transformer"),
    ] = None
    attention: Annotated[
        Literal["luong", "bahdanau", "none"] | None, choice("luong", "For lstm, gru and rnn.")
    ] = None
    dilated: Annotated[
        bool, typer.Option("--dilated", help="For convs2s: ByteNet's convolutions.")
    ] = False
    experts: Annotated[
        int | None, typer.Option(min=1, help="For transformer: a mixture of so many.")
    ] = None
    objective: Annotated[
        Literal[
            "likelihood", "any-order", "global", "risk", "mixer", "beam", "actor-critic", "raml"
        ]
        | None,
        _for_objective("All but the first two go on --from a trained model.", "likelihood"),
    ] = None
    reward: Annotated[
        Literal["bleu", "chrf", "edit"] | None, _for_objective("Of a whole output.", "bleu")
    ] = None
    label_smoothing: Annotated[float | None, _for_objective("Of the token loss.", "0.1")] = None
    mmce_weight: Annotated[float | None, _for_objective("Of a calibration loss.", "0")] = None
    monitor: Monitor = None

    def run(self) -> None:
        design = self.design("architecture", "size", "attention", "dilated", "experts", "tokenizer")
        if self.objective == "any-order":
            design["tokenizer"] = (self.tokenizer or "auto", "word")
        if self.attention == "none":
            design["attention"] = None
        settings = self._objective_settings()
        names = [name for name in (self.source_file, self.target_file) if name]
        data, valid = self._corpus(names), self.read_valid(texts.read, *names)

        from kseq import models, objectives

        limits = self.given("max_source_length", "max_target_length")
        if model := self.start(models.Seq2Seq):
            opening.change(model, **limits)
        else:
            model = models.Seq2Seq.for_data(*data, **design | limits)
        if self.objective or settings:
            objective = getattr(objectives, _OBJECTIVES[self.objective or "likelihood"])
            model.compile(objective=objective(**settings))
        self.fit_pairs(model, data, valid)

    def _corpus(self, names: list[str]) -> tuple[Any, Any]:
        """`x` and `y` for `fit`. Large files stay on the disk."""
        from kseq.data import PairFiles

        paths, reading = list(map(Path, names)), self.reading(self.split)
        if (
            all(map(Path.is_file, paths))
            and sum(p.stat().st_size for p in paths) > MOST_BYTES_IN_MEMORY
        ):
            return PairFiles(*names, **vars(reading)), None
        return texts.read(names, reading)

    def _objective_settings(self) -> dict[str, Any]:
        settings = self.given("reward", "label_smoothing", "mmce_weight")
        if self.objective in (None, "likelihood"):
            if "reward" in settings:
                raise ValueError("--reward is for an --objective other than likelihood.")
        elif self.objective == "any-order":
            for name in settings:
                raise ValueError(f"{flag(name)} is not for --objective any-order.")
        elif "mmce_weight" in settings:
            raise ValueError("--mmce-weight is for --objective likelihood.")
        elif not self.start_from:
            raise ValueError(
                f"--objective {self.objective} refines a trained model. Give one with --from."
            )
        return settings


@dataclass(frozen=True, kw_only=True)
class Reply(_TrainOnPairs):
    """Learn to choose replies from a list."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with context and response.")]
    replies: options.Replies = None
    max_replies: Annotated[
        int | None, typer.Option(min=1, help="The most frequent to list.", show_default="10000")
    ] = None
    architecture: Annotated[
        Literal["transformer", "lstm", "gru", "rnn"] | None, choice("transformer")
    ] = None

    def run(self) -> None:
        design = self.design("architecture", "size", "tokenizer", "max_replies")
        if self.replies and self.max_replies:
            raise ValueError("--max-replies limits a list that is learnt, but --replies gives one.")
        data = chats.read([self.table], self.reading(self.split))
        valid = self.read_valid(chats.read, self.table)
        settings = self.given("max_source_length", "max_target_length")
        settings["replies"] = chats.read_replies(self.replies, self.encoding)

        from kseq.data.reply_list import refuse_stale_replies, share_answered
        from kseq.models import Replier

        if model := self.start(Replier):
            opening.change(model, **settings)
            if not self.replies:
                refuse_stale_replies(model.replies, data[1])
        else:
            model = Replier.for_data(*data, **design | settings)
        share = share_answered(model.replies, data[1])
        terminal.say(f"The list has {len(model.replies):,} replies, for {share:.0%} of the rows.")
        self.fit_pairs(model, data, valid)
