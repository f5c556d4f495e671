"""The side of the commands for language models."""

import json
from collections.abc import Sequence
from typing import Any

from kseq.cli import terminal


def read(paths: Sequence[str], encoding: str | None) -> list[str]:
    from kseq.data import read_lines

    lines = [line for path in paths for line in read_lines(path, encoding=encoding)]
    if not "".join(lines).strip():
        raise ValueError(f"{', '.join(paths)}: there is no text.")
    return lines


def suggest(
    model: Any, paths: Sequence[str], encoding: str | None, count: int, as_json: bool
) -> None:
    from kseq.data import read_lines

    lines = [line for path in paths for line in read_lines(path, encoding=encoding)]
    with terminal.progress_bar("predicting") as progress:
        found = model.suggest(lines, count, progress=progress)
    for words in found:
        as_text = " ".join(one.word for one in words)
        records = [one._asdict() for one in words]
        terminal.print_line(json.dumps(records, ensure_ascii=False) if as_json else as_text)


def evaluate(model: Any, paths: Sequence[str], encoding: str | None, as_json: bool) -> None:
    lines = read(paths, encoding)
    with terminal.progress_bar("reading") as progress:
        perplexity = model.perplexity(lines, progress=progress)
    if as_json:
        print(json.dumps({"perplexity": perplexity}))
    else:
        terminal.print_table({"perplexity, for each word and line end": f"{perplexity:.2f}"})
