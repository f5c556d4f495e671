"""The work of the `kseq` commands for a `Captioner`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from kseq.cli import printing
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.cli.commands.train_examples import TrainOnExamples
from kseq.cli.file_options import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.data.array_predictor import ArrayPredictor


def _images_in(path: str, options: FileOptions) -> list[Any]:
    """Returns the image itself, or the one in each row of a table or line of standard input."""
    from kseq.data.tables import has_table_suffix
    from kseq.tasks.caption.data import images_in

    if path == "-":
        return [line.strip() for line in options.lines(path)]
    if has_table_suffix(path):
        rows = options.input_rows(options.open_table(path), "path")
        return [image or "" for _, image in images_in(rows)]
    return [path]


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    """Returns the images and the captions of all the tables."""
    from kseq.tasks.caption.data import read_captions

    return options.read_examples(read_captions, paths)


def read_check_inputs(command: Export, model: "ArrayPredictor", path: str) -> list[Any]:
    """Returns the distinct images on which an export is checked."""
    images = _images_in(path, command.file_options(model, command.split))
    return list(dict.fromkeys(filter(None, images)))


def predict(command: Predict, model: "ArrayPredictor") -> None:
    """Prints the caption of each image."""
    # One list for all the paths, since each image may be an argument of its own.
    images = []
    for path in command.paths:
        images += _images_in(path, command.file_options(model))
    printing.print_hypotheses([(None, images)], model.generate, command.json)


def evaluate(command: Evaluate, model: "ArrayPredictor") -> None:
    """Prints the text scores of the model's captions."""
    from kseq.tasks.caption.evaluation import evaluate_captions

    examples = read(command.files, command.file_options(model, command.split))
    show = partial(printing.print_text_scores, as_json=command.json)
    printing.show_scores(partial(evaluate_captions, model, *examples), show)


@dataclass(frozen=True, kw_only=True)
class TrainCaptioner(TrainOnTokens, TrainOnExamples):
    """Learn to describe pictures."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV or xlsx file with path and caption.")]
    backbone: Annotated[
        str | None, defaults_to("DINOv2-small", "A checkpoint of DINOv2, or a keras-nlp preset.")
    ] = None
    architecture: Annotated[Literal["lstm", "gru", "rnn"] | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("tiny")] = None

    def run(self) -> None:
        design = self.new_model_options("backbone", "architecture", "size")
        data = read([self.table], self.split_file_options(self.split))
        valid = self.read_valid(read, self.table)

        from kseq.data.tables.file import links_in
        from kseq.tasks.caption.model import Captioner

        model = self.start_run(Captioner) or Captioner.for_data(*data, **design)
        links = links_in(self.table, data[0])
        self.fit_examples(model, data, valid, most_held_out=1000, as_written=links)


TRAIN = {"caption": TrainCaptioner}
