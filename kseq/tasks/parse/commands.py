"""The `kseq` commands of a `Parser`."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kseq.cli import loading, options, printing, terminal
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Sizes, TrainOnTokens, defaults_to
from kseq.cli.file_options import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.data.array_predictor import ArrayPredictor
    from kseq.metrics import BracketScores

_Architectures = Literal["transformer", "lstm", "gru", "rnn"]


def read(paths: Sequence[str], encoding: str | None) -> Examples:
    """Returns the sentences and the trees of all the files."""
    from kseq.tasks.parse.data.trees import read_trees

    return FileOptions().read_examples(lambda path, **_: read_trees(path, encoding=encoding), paths)


def read_check_inputs(command: Export, model: "ArrayPredictor", path: str) -> list[str]:
    """Returns the distinct sentences on which an export is checked."""
    sentences = _read_sentences(path, command.file_options(model))
    with terminal.naming_file_in_errors(path):
        for line, sentence in enumerate(sentences, 1):
            model.codec.encode(sentence, line)
    return list(dict.fromkeys(sentences))


def _read_sentences(path: str, options: FileOptions) -> list[str]:
    """Returns the file's lines or, if it starts with a tree, the words of each of its trees."""
    from kseq.tasks.parse.data.trees import parse_lines, starts_with_tree

    lines = options.lines(path)
    if starts_with_tree(lines):
        return [" ".join(tree.words()) for tree in parse_lines(lines, f"{path}, line")]
    return lines


def predict(command: Predict, model: "ArrayPredictor") -> None:
    """Prints the tree of each sentence."""
    files = [(path, _read_sentences(path, command.file_options(model))) for path in command.paths]
    printing.print_hypotheses(files, model.generate, command.json)


def evaluate(command: Evaluate, model: "ArrayPredictor") -> None:
    """Prints the bracket scores of the model's trees."""
    from kseq.tasks.parse.evaluation import evaluate_trees

    score = partial(evaluate_trees, model, *read(command.files, command.encoding))
    printing.show_scores(score, partial(_print_scores, command.json))


def _print_scores(as_json: bool, scores: "BracketScores") -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)))
    else:
        figures = {"bracket F1": scores.f1, "precision": scores.precision, "recall": scores.recall}
        figures |= {"whole trees right": scores.exact, "tags right": scores.tags}
        rows = {name: f"{value:.2f}" for name, value in figures.items()}
        terminal.print_table({"trees": str(scores.count), **rows})


@dataclass(frozen=True, kw_only=True)
class TrainParser(TrainOnTokens):
    """Learn to write a sentence's tree."""

    file: Annotated[str, typer.Argument(help="Bracketed trees, as the Penn Treebank's.")]
    architecture: Annotated[_Architectures | None, defaults_to("lstm")] = None
    size: Annotated[Sizes | None, defaults_to("small")] = None
    max_source_length: options.MaxSourceLength = None

    def run(self) -> None:
        design = self.new_model_options("architecture", "size")
        data, valid = read([self.file], self.encoding), read(self.valid or [], self.encoding)

        from kseq.tasks.parse.model import Parser

        model = self.start_run(Parser) or Parser.for_data(*data, **design)
        loading.apply_settings(model, max_source_length=self.max_source_length)
        self.fit_examples(model, data, valid, most_held_out=1000)


TRAIN = {"parse": TrainParser}
