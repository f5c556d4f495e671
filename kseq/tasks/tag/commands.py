"""The `kseq` commands of a `Tagger`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kseq.cli import printing, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, defaults_to
from kseq.cli.file_options import Examples, FileOptions
from kseq.tasks.labels.commands import Encoders, TrainOnLabels, print_scores

if TYPE_CHECKING:
    from kseq.tasks.tag.data.predictor import TagPredictor

_CONLL_SUFFIXES = (".conll", ".conllu")


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the sentences and the tags of all the files."""
    from kseq.tasks.tag.data.tagged import read_tagged

    return options.read_examples(read_tagged, paths)


def read_check_inputs(command: Export, model: "TagPredictor", path: str) -> list[Any]:
    """Returns the sentences on which an export is checked. An error about one names the file."""
    inputs = _read_inputs(path, command.file_options(model, command.split))
    with terminal.naming_file_in_errors(path):
        model.reader.encode_all(inputs)
    return inputs


def _read_inputs(path: str, options: FileOptions) -> list[Any]:
    """Returns the file's lines or, if it has columns, its sentences."""
    from kseq.tasks.tag.data.tagged import words_to_tag

    if options.is_table(path) or path.lower().removesuffix(".gz").endswith(_CONLL_SUFFIXES):
        return words_to_tag(options.open_table(path), options.columns)
    return options.lines(path)


def predict(command: Predict, model: "TagPredictor") -> None:
    """Prints the tags of each sentence."""
    from kseq.tasks.labels.data.readers import as_words

    def as_line(line: Any, answer: Any) -> str:
        if not command.json:
            return " ".join(str(decision.label) for decision in answer)
        record = [
            {"word": word, "label": decision.label, "confidence": decision.confidence}
            for word, decision in zip(as_words(line, 1) if answer else [], answer, strict=True)
        ]
        return json.dumps(record, ensure_ascii=False)

    options = command.file_options(model)
    files = [(path, _read_inputs(path, options)) for path in command.paths]
    printing.print_predictions(files, model.tag, as_line)


def evaluate(command: Evaluate, model: "TagPredictor") -> None:
    """Prints the accuracy and the F1 scores of the model's tags."""
    from kseq.tasks.labels.evaluation import evaluate_labels

    examples = read(command.files, command.file_options(model, command.split))
    score = partial(evaluate_labels, model, *examples)
    printing.show_scores(score, partial(print_scores, "words", command.json))


@dataclass(frozen=True, kw_only=True)
class TrainTagger(TrainOnLabels):
    """Learn to tag each word."""

    file: Annotated[str, typer.Argument(help="CoNLL-U, or a word and its tag on each line.")]
    crf: Annotated[bool, typer.Option("--crf", help="Score whole sequences of tags.")] = False
    architecture: Annotated[Encoders | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None

    def run(self) -> None:
        design = self.new_model_options("architecture", "size", "crf", "keep_case")
        from kseq.tasks.labels.data.label_set import distinct_labels

        data = read([self.file], self.split_file_options(self.split))
        with terminal.naming_file_in_errors(self.file):
            distinct_labels([tag for tags in data[1] for tag in tags])
        valid = self.read_valid(read, self.file)

        from kseq.tasks.tag.model.tagger import Tagger

        self.fit_labels(self.start_run(Tagger) or Tagger.for_data(*data, **design), data, valid)


TRAIN = {"tag": TrainTagger}
