"""The `kseq` commands of classifiers and regressors, and the parts that a tagger's share."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.command import flag
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.import_and_calibrate import Calibrate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.cli.commands.train_examples import TrainOnExamples, saved_config
from kseq.cli.commands.train_student import TrainsStudent
from kseq.cli.file_options import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.metrics.labels import LabelScores
    from kseq.metrics.numbers import NumberScores
    from kseq.tasks.labels.data.predictor import LabelPredictor
    from kseq.tasks.labels.model import Classifier, MultiLabelClassifier
    from kseq.tasks.labels.model.labeller import Labeller

    AnyPredictor = LabelPredictor[Any]

_MOST_LABELS_SHOWN = 20
_TARGETS = {"classify": "label", "multi_label": "labels", "regress": "number"}
_TASKS_OF_CLASSES = {"MultiLabelClassifier": "multi_label", "Regressor": "regress"}


def read(task: str, paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the texts of all the files, and the targets that a model of `task` takes."""
    from kseq.tasks.labels.data.tables import read_labelled

    return options.read_examples(partial(read_labelled, target=_TARGETS[task]), paths)


def read_check_inputs(command: Export, model: "AnyPredictor", path: str) -> list[Any]:
    """Returns the inputs on which an export is checked. An error about one names the file."""
    inputs = _read_inputs(model, path, command.file_options(model, command.split))
    with terminal.naming_file_in_errors(path):
        model.reader.encode_all(inputs)
    return inputs


def calibrate(command: Calibrate, model: "Classifier | MultiLabelClassifier") -> str:
    """Calibrates a classifier on the command's files, and returns a description of the result."""
    examples = read(model.task, command.files, command.file_options(model, command.split))
    temperature = model.calibrate(*examples)
    return f"a temperature of {temperature:.3g}" if temperature else "new thresholds"


def _read_inputs(model: "AnyPredictor", path: str, options: FileOptions) -> list[Any]:
    """Returns the inputs for `model` that a file holds."""
    from kseq.tasks.labels.data.readers import PairReader

    _check_reads_text(model)
    return _read_texts(path, options, isinstance(model.reader, PairReader))


def _read_texts(path: str, options: FileOptions, takes_pairs: bool) -> list[Any]:
    """Returns the file's lines or, if it has columns, its texts or its pairs of texts."""
    from kseq.tasks.labels.data.tables import pair_columns

    if not options.is_table(path):
        return options.lines(path)
    file = options.open_table(path)
    if takes_pairs and (names := pair_columns(file, options.columns)):
        return [tuple(row.cells) for row in file.rows(names, options.split, all_splits=True)]
    return [row.cells[0] for row in options.input_rows(file, "text")]


def _check_reads_text(model: "AnyPredictor") -> None:
    """Raises `ValueError` if the model reads arrays, which no command can give it."""
    if model.reader.name == "values":
        raise ValueError("This model classifies arrays of numbers. Use it from Python.")


def predict(command: Predict, model: "AnyPredictor") -> None:
    """Prints the label, the labels or the number of each text."""
    from kseq.tasks.labels.data.predictor import as_text

    def as_json(line: Any, answer: Any) -> str:
        if hasattr(answer, "probabilities"):
            probabilities = dict(zip(model.labels, answer.probabilities.tolist(), strict=True))
            answer = {**vars(answer), "probabilities": probabilities}
        return json.dumps(answer, ensure_ascii=False)

    options = command.file_options(model)
    files = [(path, _read_inputs(model, path, options)) for path in command.paths]
    if command.json:
        printing.print_predictions(files, model.decision_method(), as_json)
    else:
        printing.print_predictions(files, model.predict, lambda _, answer: as_text(model, answer))


def evaluate(command: Evaluate, model: "AnyPredictor") -> None:
    """Prints the accuracy and the F1 scores of the model's labels, or the errors of its numbers."""
    from kseq.tasks.labels.data.predictor import NumberPredictor
    from kseq.tasks.labels.evaluation import evaluate_labels, evaluate_numbers

    _check_reads_text(model)
    examples = read(model.task, command.files, command.file_options(model, command.split))
    if isinstance(model, NumberPredictor):
        errors = partial(evaluate_numbers, model, *examples)
        printing.show_scores(errors, partial(_print_errors, command.json))
    else:
        show = partial(print_scores, "texts", command.json)
        printing.show_scores(partial(evaluate_labels, model, *examples), show)


def _print_errors(as_json: bool, scores: "NumberScores") -> None:
    figures = dataclasses.asdict(scores)
    if as_json:
        print(json.dumps(figures))
        return
    rows = {"texts": str(figures.pop("count"))}
    rows |= {name.replace("_", " "): f"{x:.4g}" for name, x in figures.items() if x is not None}
    terminal.print_table(rows)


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
        if model.known_classes():
            terminal.say(f"There are {len(model.labels):,} labels.")
        self.fit_examples(model, data, valid, **kwargs)


@dataclass(frozen=True, kw_only=True)
class TrainClassifier(TrainsStudent, TrainOnLabels):
    """Learn to give texts a label, several labels or a number."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with text and label.")]
    multi_label: Annotated[
        bool | None, typer.Option(help="Whether a cell lists any number of labels, as in a,b.")
    ] = None
    regression: Annotated[
        bool, typer.Option("--regression", help="Predict a number, in place of a label.")
    ] = False
    other_label: Annotated[
        str | None, typer.Option(help='The answer to input that is out of scope, such as "none".')
    ] = None
    keep: Annotated[
        float | None, defaults_to("0.95", "With --other-label: the share that stays in scope.")
    ] = None
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Weigh each label by how rare it is.")
    ] = False
    architecture: Annotated[Literal["ngrams", Encoders] | None, defaults_to("ngrams")] = None
    size: Annotated[Sizes | None, defaults_to("tiny")] = None
    tokenizer: Annotated[Literal["subword", "word", "character"] | None, defaults_to("subword")] = (
        None
    )

    def run(self) -> None:
        design = replace(self, min_rows=None).new_model_options("architecture", "size", "tokenizer")
        saved = [saved_config(path) for path in (self.teacher, self.start_from)]
        task = self._task(saved)
        data = self._read_training_table(task)
        valid = self.read_valid(partial(read, task), self.table)

        from kseq.models.transfer import has_token_encoder
        from kseq.tasks.embed.model import Embedder
        from kseq.tasks.labels.data.learning import FEW_ROWS
        from kseq.tasks.labels.model import Classifier, MultiLabelClassifier, Regressor
        from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

        classes = {kind.task: kind for kind in (Classifier, MultiLabelClassifier, Regressor)}
        kind = classes[task]
        source = self.start_run(kind, Seq2Seq, Embedder, *classes.values())
        # An encoder that --from gives has no labels yet, so these options apply to it too.
        labelling = self.options_given("keep_case", "min_rows")
        scope = self.options_given("other_label", "keep")
        if task == "classify":
            scope = _inherited_scope(saved) | scope
        if source is None:
            unlabelled = self.unlabelled_inputs(data[0], valid[0])
            model = kind.for_data(*data, unlabelled=unlabelled, **design | labelling | scope)
        elif isinstance(source, Seq2Seq):
            model = kind.from_seq2seq(source, data[1], **labelling | scope)
        elif (obstacle := self._obstacle(source, task, data[1])) is None:
            model = source
        elif has_token_encoder(source):
            if not isinstance(source, Embedder):
                terminal.say(f"{obstacle}, so its encoder gets a new head.")
            model = kind.from_encoder(source, *data, **labelling | scope)
        else:
            raise ValueError(f"{obstacle}. Train without --from.")
        settings: dict[str, Any] = {"class_weight": "balanced" if self.balanced else None}
        # A student cannot rehearse for its thresholds: most of its rows are the teacher's.
        if model.reads_ids and len(data[0]) < FEW_ROWS and self.teacher is None:
            settings["most_held_out"] = 0
        self.fit_labels(model, data, valid, **settings)

    def _obstacle(self, model: Any, task: str, targets: Sequence[Any]) -> str | None:
        """Returns why the model of `--from` cannot go on training with its own head, or None."""
        from kseq.models.transfer import has_token_encoder

        if model.task != task:
            return f"{self.start_from} holds a model of the class {type(model).__name__}"
        labels = (label for target in targets for label in model.target_classes(target, 1))
        known = set(model.known_classes())
        if known and (new := next((label for label in labels if label not in known), None)):
            return f"{self.start_from} lacks the label {new!r}"
        for name, value in self.options_given("other_label", "keep").items():
            if value != getattr(model, name):
                return f"{self.start_from} has another {flag(name)}"
        if self.min_rows and not has_token_encoder(model):
            raise ValueError("--min-rows describes a new model, but --from gives one. Drop either.")
        return None

    def _task(self, saved: Sequence[dict[str, Any]]) -> str:
        """Returns the task that the options ask for, or else that of a `saved` model."""
        if self.multi_label and self.regression:
            raise ValueError("Give --multi-label or --regression, not both.")
        classes = (model.get("class_name", "") for model in saved)
        task = next(filter(None, map(_TASKS_OF_CLASSES.get, classes)), "classify")
        if self.regression or self.multi_label is not None:
            task = (
                "regress" if self.regression else "multi_label" if self.multi_label else "classify"
            )
        if task != "classify" and (names := self.options_given("other_label", "balanced")):
            raise ValueError(f"{flag(min(names))} is for a model that gives one label.")
        if self.keep is not None and self.other_label is None:
            raise ValueError("--keep is for --other-label.")
        return task

    def _read_training_table(self, task: str) -> Examples:
        """Returns the training examples, once their labels are found to be of the task's kind."""
        from kseq.tasks.labels.data.label_set import distinct_labels, look_like_lists

        data = read(task, [self.table], self.split_file_options(self.split))
        with terminal.naming_file_in_errors(self.table):
            labels = distinct_labels(data[1]) if task == "classify" else []
            if self.multi_label is None and look_like_lists(labels):
                raise ValueError(
                    "Some cells seem to list several labels. Give --multi-label if they do, or "
                    "--no-multi-label if each cell is one label."
                )
        return data

    def read_inputs(self, path: str, options: FileOptions) -> list[Any]:
        return _read_texts(path, options, takes_pairs=True)


def _inherited_scope(saved: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns `other_label` and `keep` from the last of the `saved` models that has them."""
    config = {name: value for model in saved for name, value in model.get("config", {}).items()}
    return {name: config[name] for name in ("other_label", "keep") if name in config}


TRAIN = {"classify": TrainClassifier}
