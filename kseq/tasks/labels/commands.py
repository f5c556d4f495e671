"""The `kseq` commands of a `Classifier`, and the parts that a tagger's share."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.import_and_calibrate import Calibrate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.cli.commands.train_examples import TrainOnExamples
from kseq.cli.file_options import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.metrics.labels import LabelScores
    from kseq.tasks.labels.data.predictor import ClassPredictor
    from kseq.tasks.labels.model import Classifier
    from kseq.tasks.labels.model.labeller import Labeller

_MOST_LABELS_SHOWN = 20


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the texts and the labels of all the files."""
    from kseq.tasks.labels.data.tables import read_labelled

    return options.read_examples(read_labelled, paths)


def read_check_inputs(command: Export, model: "ClassPredictor", path: str) -> list[Any]:
    """Returns the inputs on which an export is checked. An error about one names the file."""
    _check_reads_text(model)
    inputs = _read_inputs(path, command.file_options(model, command.split))
    with terminal.naming_file_in_errors(path):
        model.reader.encode_all(inputs)
    return inputs


def calibrate(command: Calibrate, model: "Classifier") -> str:
    """Calibrates a classifier on the command's files, and returns a description of the result."""
    examples = read(command.files, command.file_options(model, command.split))
    return f"a temperature of {model.calibrate(*examples):.3g}"


def _read_inputs(path: str, options: FileOptions) -> list[Any]:
    """Returns the file's lines or, if it has columns, its texts."""
    if not options.is_table(path):
        return options.lines(path)
    return [row.cells[0] for row in options.input_rows(options.open_table(path), "text")]


def _check_reads_text(model: "ClassPredictor") -> None:
    """Raises `ValueError` if the model reads arrays, which no command can give it."""
    if model.reader.name == "values":
        raise ValueError("This model classifies arrays of numbers. Use it from Python.")


def predict(command: Predict, model: "ClassPredictor") -> None:
    """Prints the label of each text."""

    def as_line(line: Any, answer: Any) -> str:
        if not command.json:
            return str(answer.label) if answer else ""
        if record := answer and dict(vars(answer)):
            probabilities = answer.probabilities.tolist()
            record["probabilities"] = dict(zip(model.labels, probabilities, strict=True))
        return json.dumps(record, ensure_ascii=False)

    _check_reads_text(model)
    options = command.file_options(model)
    files = [(path, _read_inputs(path, options)) for path in command.paths]
    printing.print_predictions(files, model.classify, as_line)


def evaluate(command: Evaluate, model: "ClassPredictor") -> None:
    """Prints the accuracy and the F1 scores of the model's labels."""
    from kseq.tasks.labels.evaluation import evaluate_labels

    _check_reads_text(model)
    examples = read(command.files, command.file_options(model, command.split))
    score = partial(evaluate_labels, model, *examples)
    printing.show_scores(score, partial(print_scores, "texts", command.json))


def print_scores(unit: str, as_json: bool, scores: "LabelScores") -> None:
    """Prints the scores of a classifier, whose `unit` is "texts", or of a tagger."""
    if as_json:
        print(json.dumps(dataclasses.asdict(scores), ensure_ascii=False))
        return
    figures = {"accuracy": scores.accuracy, "macro F1": scores.macro_f1, "span F1": scores.span_f1}
    figures["calibration error"] = scores.calibration_error
    figures |= {f"F1 of {label}": f1 for label, f1 in list(scores.f1.items())[:_MOST_LABELS_SHOWN]}
    rows = {name: f"{value:.2f}" for name, value in figures.items() if value is not None}
    if (not_shown := len(scores.f1) - _MOST_LABELS_SHOWN) > 0:
        rows[f"F1 of {not_shown} more labels"] = "see --json"
    terminal.print_table({unit: str(scores.count), **rows})


Encoders = Literal["transformer", "lstm", "gru", "rnn", "delay", "clockwork", "echo", "liquid"]


@dataclass(frozen=True, kw_only=True)
class TrainOnLabels(TrainOnTokens, TrainOnExamples):
    """The options and steps that the training of classifiers and taggers shares."""

    max_source_length: options.MaxSourceLength = None
    keep_case: Annotated[
        bool | None,
        typer.Option(help="Whether labels that differ only in letter case are different."),
    ] = None

    def fit_labels(self, model: "Labeller", data: Examples, valid: Examples, **kwargs: Any) -> None:
        """Applies the length limit, reports the number of labels, and trains the model."""
        loading.apply_settings(model, max_source_length=self.max_source_length)
        terminal.say(f"There are {len(model.labels):,} labels.")
        self.fit_examples(model, data, valid, **kwargs)


@dataclass(frozen=True, kw_only=True)
class TrainClassifier(TrainOnLabels):
    """Learn to label texts."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with text and label.")]
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Weigh each label by how rare it is.")
    ] = False
    architecture: Annotated[Encoders | None, defaults_to("gru")] = None
    size: Annotated[Sizes | None, defaults_to("tiny")] = None
    tokenizer: Annotated[Literal["subword", "word", "character"] | None, defaults_to("subword")] = (
        None
    )

    def run(self) -> None:
        # A Seq2Seq that --from gives has no labels yet, so these two options apply to it too.
        labelling = self.options_given("keep_case", "min_rows")
        design = replace(self, min_rows=None).new_model_options("architecture", "size", "tokenizer")
        from kseq.tasks.labels.data.label_set import distinct_labels

        data = read([self.table], self.split_file_options(self.split))
        with terminal.naming_file_in_errors(self.table):
            distinct_labels(data[1])
        valid = self.read_valid(read, self.table)

        from kseq.tasks.labels.model.classifier import Classifier
        from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

        model = self.start_run(Classifier, Seq2Seq)
        if model is None:
            model = Classifier.for_data(*data, **design | labelling)
        elif isinstance(model, Seq2Seq):
            model = Classifier.from_seq2seq(model, data[1], **labelling)
        elif self.min_rows:
            raise ValueError("--min-rows describes a new model, but --from gives one. Drop either.")
        self.fit_labels(model, data, valid, class_weight="balanced" if self.balanced else None)


TRAIN = {"classify": TrainClassifier}
