"""The `kseq` commands of a `Classifier` and of a `Tagger`."""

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
    from kseq.tasks.labels.data.predictor import AnyPredictor
    from kseq.tasks.labels.model import Classifier
    from kseq.tasks.labels.model.labeller import Labeller

_MOST_LABELS_SHOWN = 20
_CONLL_SUFFIXES = (".conll", ".conllu")


def read(tagged: bool, paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the inputs and targets of all the files: tagged sentences, or labelled texts."""
    from kseq.tasks.labels.data.tables import read_labelled
    from kseq.tasks.labels.data.tagged import read_tagged

    return options.read_examples(read_tagged if tagged else read_labelled, paths)


def read_check_inputs(command: Export, model: "AnyPredictor", path: str) -> list[Any]:
    """Returns the inputs on which an export is checked. An error about one names the file."""
    _check_reads_text(model)
    inputs = _read_inputs(path, model.is_tagger, command.file_options(model, command.split))
    with terminal.naming_file_in_errors(path):
        model.reader.encode_all(inputs)
    return inputs


def calibrate(command: Calibrate, model: "Classifier") -> str:
    """Calibrates a classifier on the command's files, and returns a description of the result."""
    examples = read(False, command.files, command.file_options(model, command.split))
    return f"a temperature of {model.calibrate(*examples):.3g}"


def _read_inputs(path: str, tagged: bool, options: FileOptions) -> list[Any]:
    """Returns the file's lines or, if it has columns, its sentences or its texts."""
    from kseq.tasks.labels.data.tagged import words_to_tag

    if not (options.is_table(path) or path.lower().removesuffix(".gz").endswith(_CONLL_SUFFIXES)):
        return options.lines(path)
    if tagged:
        return words_to_tag(options.open_table(path), options.columns)
    return [row.cells[0] for row in options.input_rows(options.open_table(path), "text")]


def _check_reads_text(model: "AnyPredictor") -> None:
    """Raises `ValueError` if the model reads arrays, which no command can give it."""
    if model.reader.name == "values":
        raise ValueError("This model classifies arrays of numbers. Use it from Python.")


def predict(command: Predict, model: "AnyPredictor") -> None:
    """Prints the label of each text, or the tags of each sentence."""
    from kseq.tasks.labels.data.readers import as_words

    def as_line(line: Any, answer: Any) -> str:
        if not command.json:
            decisions = answer if model.is_tagger else filter(None, [answer])
            return " ".join(str(decision.label) for decision in decisions)
        if model.is_tagger:
            record: Any = [
                {"word": word, "label": decision.label, "confidence": decision.confidence}
                for word, decision in zip(as_words(line, 1) if answer else [], answer, strict=True)
            ]
        elif record := answer and dict(vars(answer)):
            probabilities = answer.probabilities.tolist()
            record["probabilities"] = dict(zip(model.labels, probabilities, strict=True))
        return json.dumps(record, ensure_ascii=False)

    _check_reads_text(model)
    options = command.file_options(model)
    files = [(path, _read_inputs(path, model.is_tagger, options)) for path in command.paths]
    printing.print_predictions(files, model.decision_method(), as_line)


def evaluate(command: Evaluate, model: "AnyPredictor") -> None:
    """Prints the accuracy and the F1 scores of the model's labels."""
    from kseq.tasks.labels.evaluation import evaluate_labels

    _check_reads_text(model)
    examples = read(model.is_tagger, command.files, command.file_options(model, command.split))
    score = partial(evaluate_labels, model, *examples)
    printing.show_scores(score, partial(_print_scores, model.is_tagger, command.json))


def _print_scores(tagged: bool, as_json: bool, scores: "LabelScores") -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores), ensure_ascii=False))
        return
    figures = {"accuracy": scores.accuracy, "macro F1": scores.macro_f1, "span F1": scores.span_f1}
    figures["calibration error"] = scores.calibration_error
    figures |= {f"F1 of {label}": f1 for label, f1 in list(scores.f1.items())[:_MOST_LABELS_SHOWN]}
    rows = {name: f"{value:.2f}" for name, value in figures.items() if value is not None}
    if (not_shown := len(scores.f1) - _MOST_LABELS_SHOWN) > 0:
        rows[f"F1 of {not_shown} more labels"] = "see --json"
    terminal.print_table({"words" if tagged else "texts": str(scores.count), **rows})


_Encoders = Literal["transformer", "lstm", "gru", "rnn", "delay", "clockwork", "echo", "liquid"]


@dataclass(frozen=True, kw_only=True)
class _TrainOnLabels(TrainOnTokens, TrainOnExamples):
    max_source_length: options.MaxSourceLength = None
    keep_case: Annotated[
        bool | None,
        typer.Option(help="Whether labels that differ only in letter case are different."),
    ] = None

    def read(self, path: str, tagged: bool) -> tuple[Examples, Examples]:
        """Returns the training examples and the validation examples."""
        from kseq.tasks.labels.data.label_set import distinct_labels

        read_files = partial(read, tagged)
        data = read_files([path], self.split_file_options(self.split))
        with terminal.naming_file_in_errors(path):
            distinct_labels([tag for tags in data[1] for tag in tags] if tagged else data[1])
        return data, self.read_valid(read_files, path)

    def fit_labels(self, model: "Labeller", data: Examples, valid: Examples, **kwargs: Any) -> None:
        """Applies the length limit, reports the number of labels, and trains the model."""
        loading.apply_settings(model, max_source_length=self.max_source_length)
        terminal.say(f"There are {len(model.labels):,} labels.")
        self.fit_examples(model, data, valid, **kwargs)


@dataclass(frozen=True, kw_only=True)
class TrainClassifier(_TrainOnLabels):
    """Learn to label texts."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with text and label.")]
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Weigh each label by how rare it is.")
    ] = False
    architecture: Annotated[_Encoders | None, defaults_to("gru")] = None
    size: Annotated[Sizes | None, defaults_to("tiny")] = None
    tokenizer: Annotated[Literal["subword", "word", "character"] | None, defaults_to("subword")] = (
        None
    )

    def run(self) -> None:
        # A Seq2Seq that --from gives has no labels yet, so these two options apply to it too.
        labelling = self.options_given("keep_case", "min_rows")
        design = replace(self, min_rows=None).new_model_options("architecture", "size", "tokenizer")
        data, valid = self.read(self.table, tagged=False)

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


@dataclass(frozen=True, kw_only=True)
class TrainTagger(_TrainOnLabels):
    """Learn to tag each word."""

    file: Annotated[str, typer.Argument(help="CoNLL-U, or a word and its tag on each line.")]
    crf: Annotated[bool, typer.Option("--crf", help="Score whole sequences of tags.")] = False
    architecture: Annotated[_Encoders | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None

    def run(self) -> None:
        design = self.new_model_options("architecture", "size", "crf", "keep_case")
        data, valid = self.read(self.file, tagged=True)

        from kseq.tasks.labels.model.tagger import Tagger

        self.fit_labels(self.start_run(Tagger) or Tagger.for_data(*data, **design), data, valid)


TRAIN = {"classify": TrainClassifier, "tag": TrainTagger}
