"""The side of the commands for models that choose replies."""

import dataclasses
import json
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from kseq.cli import answering, terminal
from kseq.cli.reading import Examples, FileOptions
from kseq.cli.tasks import texts


def read(paths: Sequence[str], options: FileOptions) -> Examples:
    from kseq.data import read_conversations

    return options.examples(read_conversations, paths)


def read_replies(path: str | None, encoding: str | None) -> list[str] | None:
    from kseq.data import read_lines
    from kseq.data.replies import checked_replies

    return None if path is None else checked_replies(read_lines(path, encoding=encoding))


def predict(
    model: Any, paths: Sequence[str], options: FileOptions, as_json: bool, num_results: int | None
) -> None:
    def as_line(_: str, replies: list[Any]) -> str:
        if as_json:
            return json.dumps(list(map(vars, replies)), ensure_ascii=False)
        return replies[0].text if replies else ""

    count = {} if num_results is None else {"num_results": num_results}
    files = [(path, texts.read_sources(path, options, "context")) for path in paths]
    answering.answer_files(files, partial(model.generate, **count), as_line)


def evaluate(
    model: Any, data: tuple[list[str], list[str]], as_json: bool, num_results: int | None
) -> None:
    from kseq.evaluation import evaluate_replies

    count = num_results or (model.file.manifest["num_results"] if hasattr(model, "file") else 5)
    score = partial(evaluate_replies, model, *data, num_results=count)
    answering.show_scores(score, partial(_print_scores, count, as_json))


def _print_scores(count: int, as_json: bool, scores: Any) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)).replace("NaN", "null"))
        return
    rows = {"pairs": f"{scores.pairs}, of which {scores.listed} have a listed response"}
    rows[f"recall at {count} of all pairs"] = f"{scores.overall_recall:.2f}"
    parts = {"all": "", "short": ", under 5 words", "long": ", 5 words or more"}
    for name, part in parts.items():
        label = f"recall at {count} of the listed{part}"
        recall, baseline = getattr(scores.recall, name), getattr(scores.baseline, name)
        if not math.isnan(recall):
            rows[label] = f"{recall:.2f}  (the list's first: {baseline:.2f})"
    terminal.print_table(rows)
