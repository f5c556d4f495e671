"""The `kseq` commands of a `Tagger`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kseq.cli import printing, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.import_and_calibrate import Calibrate
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, defaults_to
from kseq.cli.commands.train_student import TrainsStudent
from kseq.cli.file_options import Examples, FileOptions
from kseq.tasks.labels.commands import Encoders, TrainOnLabels, print_scores

if TYPE_CHECKING:
    from kseq.tasks.tag.data.predictor import TagPredictor
    from kseq.tasks.tag.model import Tagger

_CONLL_SUFFIXES = (".conll", ".conllu")


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the sentences and the tags of all the files; for JSON Lines, texts and spans."""
    from kseq.tasks.tag.data.span_files import is_json_lines, read_spans
    from kseq.tasks.tag.data.tagged import read_tagged

    def read_file(path: str, sheet: str | None, **settings: Any) -> Examples:
        if is_json_lines(path):
            return read_spans(path, **settings)
        return read_tagged(path, sheet=sheet, **settings)

    return options.read_examples(read_file, paths)


def calibrate(command: Calibrate, model: "Tagger") -> str:
    """Calibrates a tagger on the command's files, and returns a description of the result."""
    examples = read(command.files, command.file_options(model, command.split))
    return f"a temperature of {model.calibrate(*examples):.3g}"


def read_check_inputs(command: Export, model: "TagPredictor", path: str) -> list[Any]:
    """Returns the sentences on which an export is checked. An error about one names the file."""
    inputs = _read_inputs(path, command.file_options(model, command.split))
    with terminal.naming_file_in_errors(path):
        model.reader.encode_all(inputs)
    return inputs


def _read_inputs(path: str, options: FileOptions) -> list[Any]:
    """Returns the file's lines or, if it has columns or keys, its sentences or its texts."""
    from kseq.tasks.tag.data.span_files import is_json_lines, read_texts
    from kseq.tasks.tag.data.tagged import words_to_tag

    if is_json_lines(path):
        return read_texts(path, options.columns, options.encoding)
    if options.is_table(path) or path.lower().removesuffix(".gz").endswith(_CONLL_SUFFIXES):
        return words_to_tag(options.open_table(path), options.columns)
    return options.lines(path)


def predict(command: Predict, model: "TagPredictor") -> None:
    """Prints the tags of each sentence, or the spans of each text."""
    from kseq.tasks.labels.data.readers import as_words
    from kseq.tasks.tag.data.spans import as_json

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
    if not command.spans:
        printing.print_predictions(files, model.tag, as_line)
        return
    for path, inputs in files:
        if not all(isinstance(item, str) for item in inputs):
            raise ValueError(
                f"{path} has single words, but --spans counts the characters of whole texts. "
                "Give a text on each line."
            )
    printing.print_predictions(files, model.find_spans, lambda _, spans: as_json(spans))


def evaluate(command: Evaluate, model: "TagPredictor") -> None:
    """Prints the accuracy and the F1 scores of the model's tags."""
    from kseq.tasks.labels.evaluation import evaluate_labels

    examples = read(command.files, command.file_options(model, command.split))
    score = partial(evaluate_labels, model, *examples)
    printing.show_scores(score, partial(print_scores, "words", command.json))


@dataclass(frozen=True, kw_only=True)
class TrainTagger(TrainOnLabels, TrainsStudent):
    """Learn to tag each word, or to find spans such as names."""

    file: Annotated[
        str,
        typer.Argument(
            help="CoNLL-U, a word and its tag on each line, or .jsonl of text and spans."
        ),
    ]
    crf: Annotated[bool, typer.Option("--crf", help="Score whole sequences of tags.")] = False
    by_character: Annotated[
        bool, typer.Option("--by-character", help="Let a span start and end inside a word.")
    ] = False
    architecture: Annotated[Encoders | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None

    def run(self) -> None:
        # A pretrained encoder that --from gives has no head yet, so these options apply to it too.
        head = self.options_given("crf", "by_character", "keep_case", "min_rows", "dropout")
        design = replace(self, min_rows=None, dropout=None).new_model_options(
            "architecture", "size"
        )
        from kseq.tasks.tag.data.tag_set import learn_tag_set

        data = read([self.file], self.split_file_options(self.split))
        with terminal.naming_file_in_errors(self.file):
            tags = learn_tag_set(*data, True, 1, self.by_character).labels
        valid = self.read_valid(read, self.file)

        from kseq.models.base import TaskModel
        from kseq.models.transfer import has_token_encoder
        from kseq.tasks.labels.data.label_set import LabelIndex
        from kseq.tasks.tag.model import Tagger

        model = self.start_run(TaskModel)
        is_tagger = isinstance(model, Tagger)
        index = LabelIndex(model.labels if is_tagger else ())
        lacked = [tag for tag in tags if is_tagger and index.find(tag) is None]
        if model is None:
            model = Tagger.for_data(*self._with_unlabelled(data, valid), **design | head)
        elif has_token_encoder(model) and (lacked or not is_tagger):
            if lacked:
                terminal.say(f"The tagger lacks the tag {lacked[0]}, so it gets a new head.")
            model = Tagger.from_encoder(model, *data, **head)
        elif not is_tagger:
            raise ValueError(
                f"{self.start_from} holds a model of the class {type(model).__name__}, not a "
                "Tagger or a pretrained text encoder."
            )
        else:
            self.new_model_options(*head)
        self.fit_labels(model, data, valid)

    def read_inputs(self, path: str, options: FileOptions) -> list[Any]:
        return _read_inputs(path, options)

    def _with_unlabelled(self, data: Examples, valid: Examples) -> Examples:
        """Returns `data` and the unlabelled inputs without tags, as a student needs their words."""
        from kseq.tasks.tag.data.words import split_words

        more = [
            split_words(item, self.by_character)[0] if isinstance(item, str) else item
            for item in self.unlabelled_inputs(data[0], valid[0])
        ]
        return [*data[0], *more], [*data[1], *[""] * len(more)]


TRAIN = {"tag": TrainTagger}
