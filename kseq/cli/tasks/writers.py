"""The side of the commands for parsers and captioners."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from kseq.cli import answering, terminal
from kseq.cli.reading import Examples, FileOptions
from kseq.cli.tasks import texts


def read(task: str, paths: Sequence[str], options: FileOptions) -> Examples:
    from kseq import data

    def read_trees(path: str, encoding: str | None, **_: Any) -> Examples:
        return data.read_trees(path, encoding=encoding)

    return options.examples(read_trees if task == "parse" else data.read_captions, paths)


def read_inputs(model: Any, paths: Sequence[str], options: FileOptions) -> list[Any]:
    """Those of all the files, for an export to check. A bad sentence is named with its file."""
    if model.task == "caption":
        return [image for path in paths for image in _images_in(path, options) if image]
    sentences = []
    for path in paths:
        lines = _sentences_in(path, options)
        with terminal.naming(path):
            for number, line in enumerate(lines, 1):
                model.codec.encode(line, number)
        sentences += lines
    return sentences


def _images_in(path: str, options: FileOptions) -> list[Any]:
    """Returns the image itself, or the one in each row of a table or line of standard input."""
    from kseq.data.images import images_in
    from kseq.data.tables import has_table_suffix

    if path == "-":
        return [line.strip() for line in options.lines(path)]
    if has_table_suffix(path):
        rows = options.input_rows(options.table(path), "path")
        return [image or "" for _, image in images_in(rows)]
    return [path]


def _sentences_in(path: str, options: FileOptions) -> list[str]:
    """Its lines; or if it starts with a tree, the words of its trees."""
    from kseq.data.trees import starts_with_tree, trees_in

    lines = options.lines(path)
    if starts_with_tree(lines):
        lines = [" ".join(tree.words()) for tree in trees_in(enumerate(lines, 1), f"{path}, line")]
    return lines


def predict(model: Any, paths: Sequence[str], options: FileOptions, as_json: bool) -> None:
    files: list[tuple[str | None, list[Any]]]
    if model.task == "caption":  # As one list, since each picture may be an argument of its own.
        files = [(None, [image for path in paths for image in _images_in(path, options)])]
    else:
        files = [(path, _sentences_in(path, options)) for path in paths]
    texts.print_answers(files, model.generate, as_json)


def evaluate(model: Any, paths: Sequence[str], options: FileOptions, as_json: bool) -> None:
    from kseq.evaluation import evaluate_captions, evaluate_trees

    examples = read(model.task, paths, options)
    score = evaluate_trees if model.task == "parse" else evaluate_captions
    answering.show_scores(
        partial(score, model, *examples), partial(_print_scores, model.task, as_json)
    )


def _print_scores(task: str, as_json: bool, scores: Any) -> None:
    if task == "caption":
        texts.print_scores(scores, as_json)
    elif as_json:
        print(json.dumps(dataclasses.asdict(scores)))
    else:
        figures = {"bracket F1": scores.f1, "precision": scores.precision, "recall": scores.recall}
        figures |= {"whole trees right": scores.exact, "tags right": scores.tags}
        rows = {name: f"{value:.2f}" for name, value in figures.items()}
        terminal.print_table({"trees": str(scores.count), **rows})
