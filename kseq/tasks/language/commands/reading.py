"""The data of a language model's commands: lines of text, or conversations."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kseq.cli import terminal
from kseq.data.text import read_lines

if TYPE_CHECKING:
    from kseq.data.batching.examples import InputSubset

_JSON_LINE = re.compile(r"""[\s\[]*\{\s*["']\w+["']\s*:|\s*"(messages|role)"\s*:""", re.IGNORECASE)


def read(paths: Sequence[str], encoding: str | None) -> "InputSubset":
    """Returns the files' lines that are not blank or, from JSON Lines, their conversations."""
    from kseq.data.batching.examples import InputSubset
    from kseq.tasks.language.data.messages import parse_conversations

    numbered: list[tuple[Any, Any]] = []
    for path in paths:
        lines = read_lines(path, encoding=encoding)
        is_json = {".jsonl", ".ndjson", ".json"} & {*Path(path.lower()).suffixes}
        found: list[tuple[int, Any]] = [x for x in enumerate(lines, 1) if x[1].strip()]
        if is_json or any(_JSON_LINE.match(line) for _, line in found[:10]):
            with terminal.naming_file_in_errors(path):
                found = parse_conversations(lines)
        numbered += [(f"{n} of {path}" if len(paths) > 1 else n, item) for n, item in found]
    if not numbered:
        raise ValueError(f"{', '.join(paths)}: there is no text.")
    return InputSubset((item for _, item in numbered), [number for number, _ in numbered])
