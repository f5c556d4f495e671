"""The data of a language model's commands: lines of text, or conversations."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kseq.cli import terminal
from kseq.data.batching.examples import InputSubset
from kseq.data.text import read_lines
from kseq.tasks.language.data.messages import parse_conversations

_CHAT_START = re.compile(r"""[\s\[{]*["'](messages|conversations?|role)["']\s*:""", re.IGNORECASE)


def read(paths: Sequence[str], encoding: str | None) -> InputSubset:
    """Returns the files' lines that are not blank or, from JSON Lines, their conversations."""

    numbered: list[tuple[int, Any]] = []
    for path in paths:
        lines = read_lines(path, encoding=encoding)
        is_json = {".jsonl", ".ndjson", ".json"} & {*Path(path.lower()).suffixes}
        if is_json or any(map(_CHAT_START.match, lines[:10])):
            with terminal.naming_file_in_errors(path):
                numbered += parse_conversations(lines)
        else:
            numbered += [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not numbered:
        raise ValueError(f"{', '.join(paths)}: there is no text.")
    return InputSubset((item for _, item in numbered), [number for number, _ in numbered])
