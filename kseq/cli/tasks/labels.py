"""The side of the commands for classifiers and taggers."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from kseq.cli import answering, terminal
from kseq.cli.reading import Examples, FileOptions

_MOST_LABELS_SHOWN = 20
_CONLL = (".conll", ".conllu")


def read(tagged: bool, paths: Sequence[str], options: FileOptions) -> Examples:
    from kseq.data import read_labelled, read_tagged

    return options.examples(read_tagged if tagged else read_labelled, paths)


def read_inputs(model: Any, paths: Sequence[str], options: FileOptions) -> list[Any]:
    """Those of all the files. One that the model refuses is named with its file."""
    _check_reads_text(model)
    inputs = []
    for path in paths:
        found = _inputs_in(path, model.task == "tag", options)
        with terminal.naming(path):
            model.reader.encode_all(found)
        inputs += found
    return inputs


def _inputs_in(path: str, tagged: bool, options: FileOptions) -> list[Any]:
    """Returns the file's lines or, if it has columns, its sentences or its texts."""
    from kseq.data.labelling.tagged import words_to_tag

    if not (options.is_table(path) or path.lower().removesuffix(".gz").endswith(_CONLL)):
        return options.lines(path)
    if tagged:
        return words_to_tag(options.table(path), options.columns)
    return [row.cells[0] for row in options.input_rows(options.table(path), "text")]


def _check_reads_text(model: Any) -> None:
    if model.reader.name == "values":
        raise ValueError("This model classifies arrays of numbers. Use it from Python.")


def predict(model: Any, paths: Sequence[str], options: FileOptions, as_json: bool) -> None:
    from kseq.data.labelling.readers import as_words

    _check_reads_text(model)
    tagged = model.task == "tag"

    def as_line(line: Any, answer: Any) -> str:
        if not as_json:
            decisions = answer if tagged else filter(None, [answer])
            return " ".join(str(one.label) for one in decisions)
        if tagged:
            record: Any = [
                {"word": word, "label": one.label, "confidence": one.confidence}
                for word, one in zip(as_words(line, 1) if answer else [], answer, strict=True)
            ]
        elif record := answer and dict(vars(answer)):
            record["probabilities"] = dict(
                zip(model.labels, answer.probabilities.tolist(), strict=True)
            )
        return json.dumps(record, ensure_ascii=False)

    files = [(path, _inputs_in(path, tagged, options)) for path in paths]
    answering.answer_files(files, model.tag if tagged else model.classify, as_line)


def evaluate(model: Any, paths: Sequence[str], options: FileOptions, as_json: bool) -> None:
    from kseq.evaluation import evaluate_labels

    _check_reads_text(model)
    tagged = model.task == "tag"
    examples = read(tagged, paths, options)
    answering.show_scores(
        partial(evaluate_labels, model, *examples), partial(_print_scores, tagged, as_json)
    )


def _print_scores(tagged: bool, as_json: bool, scores: Any) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores), ensure_ascii=False))
        return
    figures = {"accuracy": scores.accuracy, "macro F1": scores.macro_f1, "span F1": scores.span_f1}
    figures["calibration error"] = scores.calibration_error
    figures |= {f"F1 of {label}": f1 for label, f1 in list(scores.f1.items())[:_MOST_LABELS_SHOWN]}
    rows = {name: f"{value:.2f}" for name, value in figures.items() if value is not None}
    if (others := len(scores.f1) - _MOST_LABELS_SHOWN) > 0:
        rows[f"F1 of {others} more labels"] = "see --json"
    terminal.print_table({"words" if tagged else "texts": str(scores.count), **rows})
