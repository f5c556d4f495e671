"""The side of the commands for models that choose replies."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

from kseq.cli import terminal
from kseq.cli.tasks import texts


def read(paths: Sequence[str], encoding: str | None) -> tuple[list[str], list[str]]:
    from kseq.data import read_conversations

    contexts, responses = zip(
        *(read_conversations(one, encoding=encoding) for one in paths), strict=True
    )
    return [text for part in contexts for text in part], [one for part in responses for one in part]


def read_replies(path: str | None, encoding: str | None) -> list[str] | None:
    from kseq.data import read_lines
    from kseq.data.replies import checked_replies

    return None if path is None else checked_replies(read_lines(path, encoding=encoding))


def predict(
    model: Any, paths: Sequence[str], encoding: str | None, as_json: bool, num_results: int | None
) -> None:
    from kseq.data.replies import best_texts

    contexts = texts.read_sources(model, paths, encoding)
    count = {} if num_results is None else {"num_results": num_results}
    with terminal.progress_bar("predicting") as progress:
        chosen = model.generate(contexts, progress=progress, **count)
    as_lines = (json.dumps(list(map(vars, replies)), ensure_ascii=False) for replies in chosen)
    for line in as_lines if as_json else best_texts(chosen):
        terminal.print_line(line)


def evaluate(
    model: Any, data: tuple[list[str], list[str]], as_json: bool, num_results: int | None
) -> None:
    from kseq.evaluation import evaluate_replies

    count = num_results or (model.file.manifest["num_results"] if hasattr(model, "file") else 5)
    with terminal.progress_bar("predicting") as progress:
        scores = evaluate_replies(model, *data, num_results=count, progress=progress)
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)).replace("NaN", "null"))
        return
    rows = {"pairs": f"{scores.pairs}, of which {scores.listed} have a listed response"}
    for name, label in [("all", ""), ("short", ", under 5 words"), ("long", ", 5 words or more")]:
        recall, baseline = getattr(scores.recall, name), getattr(scores.baseline, name)
        if not math.isnan(recall):
            rows[f"recall at {count}{label}"] = f"{recall:.2f}  (the list's first: {baseline:.2f})"
    terminal.print_table(rows)
