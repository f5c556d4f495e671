"""`kseq train classify` and `kseq train tag`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options, terminal
from kseq.cli.commands.train.base import (
    Sizes,
    TrainOnTokens,
    choice,
)
from kseq.cli.commands.train.examples import TrainOnExamples
from kseq.cli.reading import Examples
from kseq.cli.tasks import labels

_Encoders = Literal["transformer", "lstm", "gru", "rnn", "delay", "clockwork", "echo", "liquid"]


@dataclass(frozen=True, kw_only=True)
class _TrainOnLabels(TrainOnTokens, TrainOnExamples):
    max_source_length: options.MaxSourceLength = None
    keep_case: Annotated[
        bool | None,
        typer.Option(help="Whether labels that differ only in letter case are different."),
    ] = None

    def read(self, path: str, tagged: bool) -> tuple[Examples, Examples]:
        """The examples of training and of validation."""
        from kseq.data.labelling.label_set import distinct_labels

        read = partial(labels.read, tagged)
        data = read([path], self.reading(self.split))
        with terminal.naming(path):
            distinct_labels([one for tags in data[1] for one in tags] if tagged else data[1])
        return data, self.read_valid(read, path)

    def fit_labels(self, model: Any, *both: Examples, **settings: Any) -> None:
        opening.change(model, max_source_length=self.max_source_length)
        data, valid = (zip(*one, strict=True) for one in both)
        terminal.say(f"There are {len(model.labels):,} labels.")
        self.fit_examples(model, data, valid, **settings)


@dataclass(frozen=True, kw_only=True)
class Classify(_TrainOnLabels):
    """Learn to label texts."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with text and label.")]
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Weigh each label by how rare it is.")
    ] = False
    architecture: Annotated[_Encoders | None, choice("gru")] = None
    size: Annotated[Sizes | None, choice("tiny")] = None
    tokenizer: Annotated[Literal["subword", "word", "character"] | None, choice("subword")] = None

    def run(self) -> None:
        # A Seq2Seq that --from gives has no labels yet, so these two options apply to it too.
        labelling = self.given("keep_case", "min_rows")
        design = replace(self, min_rows=None).design("architecture", "size", "tokenizer")
        data, valid = self.read(self.table, tagged=False)

        from kseq.models import Classifier, Seq2Seq

        model = self.start(Classifier, Seq2Seq)
        if model is None:
            model = Classifier.for_data(*data, **design | labelling)
        elif isinstance(model, Seq2Seq):
            model = Classifier.from_seq2seq(model, data[1], **labelling)
        elif self.min_rows:
            raise ValueError("--min-rows describes a new model, but --from gives one. Drop either.")
        self.fit_labels(model, data, valid, class_weight="balanced" if self.balanced else None)


@dataclass(frozen=True, kw_only=True)
class Tag(_TrainOnLabels):
    """Learn to tag each word."""

    file: Annotated[str, typer.Argument(help="CoNLL-U, or a word and its tag on each line.")]
    crf: Annotated[bool, typer.Option("--crf", help="Score whole sequences of tags.")] = False
    architecture: Annotated[_Encoders | None, choice("lstm")] = None
    size: Annotated[Sizes | None, choice("small")] = None

    def run(self) -> None:
        design = self.design("architecture", "size", "crf", "keep_case")
        data, valid = self.read(self.file, tagged=True)

        from kseq.models import Tagger

        self.fit_labels(self.start(Tagger) or Tagger.for_data(*data, **design), data, valid)
