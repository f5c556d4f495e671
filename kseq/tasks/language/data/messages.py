"""Conversations as users give them: lists of messages, and files of JSON Lines."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kseq.data.files import PathLike
from kseq.data.inputs import tidy_text
from kseq.data.text import read_lines
from kseq.tasks.language.data.chat_template import ROLES

_EXAMPLE = '{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", ...}]}'
_OTHER_NAMES = {"developer": "system"}


class Message(NamedTuple):
    """One checked message. `is_learnt` says whether it is an answer to train on."""

    role: str
    content: str
    is_learnt: bool

    def as_dict(self) -> dict[str, Any]:
        weight = {"weight": 0} if self.role == "assistant" and not self.is_learnt else {}
        return {"role": self.role, "content": self.content, **weight}


def read_messages(path: PathLike, *, encoding: str | None = None) -> list[list[dict[str, Any]]]:
    """Reads conversations from JSON Lines, with an object that holds `messages` on each line.

    A message has a `role`, which is "system", "user" or "assistant", and a `content`. An answer
    with `"weight": 0` is read, but not learnt.

    Args:
        path: The file, gzipped or not, or "-" for standard input.
        encoding: The file's text encoding. By default it is detected.

    Returns:
        Each conversation's messages.

    Raises:
        ValueError: If a line that is not blank holds anything else. The message names it.
    """
    return [messages for _, messages in parse_conversations(read_lines(path, encoding=encoding))]


def parse_conversations(lines: Iterable[str]) -> list[tuple[int, list[dict[str, Any]]]]:
    """Returns the number and the messages of each line of JSON that is not blank."""
    conversations = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"Line {number} is not JSON ({getattr(error, 'msg', error)}). "
                f"Put each whole conversation on one line, as {_EXAMPLE}."
            ) from None
        conversations.append((number, [one.as_dict() for one in as_messages(value, number)]))
    if not conversations:
        raise ValueError("There is no conversation: every line is empty.")
    return conversations


def as_messages(conversation: Any, line: int) -> list[Message]:
    """Returns the tidied messages of a list of them, or of an object that has it as `messages`."""
    fields = (
        _fields(conversation) if isinstance(conversation, Mapping) else {"messages": conversation}
    )
    if isinstance(listed := fields.get("messages"), str) or not isinstance(listed, Iterable):
        raise ValueError(
            f"Line {line} has no list of messages, as in {_EXAMPLE}. "
            "For plain text, give a file with a text on each line, and no JSON."
        )
    messages = [_as_message(one, f"Line {line}, message {n}") for n, one in enumerate(listed, 1)]
    if system := fields.get("system"):  # Some services keep it beside the list.
        messages.insert(0, _as_message({"role": "system", "content": system}, f"Line {line}"))
    return messages


def _fields(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(name).strip().lower(): value for name, value in record.items()}


def _as_message(message: Any, place: str) -> Message:
    fields = _fields(message) if isinstance(message, Mapping) else {}
    if not fields.keys() >= {"role", "content"}:
        raise ValueError(f"{place} needs a role and a content, but is {message!r:.60}.")
    if fields.get("tool_calls") or fields.get("function_call"):
        raise ValueError(f"{place} calls a tool, which a model here cannot learn.")
    role = str(fields["role"]).strip().lower()
    if (role := _OTHER_NAMES.get(role, role)) not in ROLES:
        raise ValueError(f"{place} has the role {role!r:.40}, not one of {', '.join(ROLES)}.")
    if (weight := fields.get("weight")) not in (None, 0, 1):
        raise ValueError(f"{place} has the weight {weight!r:.40}, not 0 or 1.")
    content = tidy_text(_text_of(fields["content"], place), "source")
    return Message(role, content, role == "assistant" and weight != 0)


def _text_of(content: Any, place: str) -> str:
    """Returns a content that is text, or a list of parts that are all text."""
    if isinstance(content, Sequence) and not isinstance(content, str):
        parts = [part.get("text") if isinstance(part, Mapping) else None for part in content]
        content = "\n".join(parts) if all(isinstance(x, str) for x in parts) else content  # type: ignore[arg-type]
    if not isinstance(content, str):
        raise ValueError(f"{place} has the content {content!r:.60}, which is not text.")
    try:
        content.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{place} holds half of a character's surrogate pair.") from None
    return content
