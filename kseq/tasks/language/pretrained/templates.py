"""A checkpoint's chat template, from Jinja to the ids that stand around each message."""

from collections.abc import Callable, Sequence
from typing import Any

import jinja2.sandbox

from kseq.pretrained.checkpoint import Checkpoint
from kseq.tasks.language.data.chat_template import ROLES, ChatTemplate

_CONFIG, _TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
_CONTENT = "Kseq"
_CHECKED_ROLES = (("user",), ("system", "user"), ("user", "assistant", "user", "assistant", "user"))


def read_template(
    checkpoint: Checkpoint, backend: Any, start: Sequence[int], ends: Sequence[int]
) -> ChatTemplate | None:
    """Returns the checkpoint's chat template, or None if it has none.

    Args:
        checkpoint: The checkpoint.
        backend: Its tokenizer, which turns the names of special tokens into their ids.
        start: The ids before any text, which the result leaves out.
        ends: The ids that may end an answer.

    Raises:
        ValueError: If the template does more than put the same tokens around each role's messages.
    """
    config = checkpoint.json(_CONFIG) if checkpoint.find(_CONFIG) else {}
    path = checkpoint.find(_TEMPLATE)
    if not (source := path.read_text("utf-8") if path else config.get("chat_template")):
        return None

    def encode(text: str) -> tuple[int, ...]:
        return tuple(backend.encode(text, add_special_tokens=False).ids)

    try:
        render = _renderer(source, config)
        template = _split(render, encode, backend.decode(start, skip_special_tokens=False))
        if template.tail("assistant")[0] not in ends:
            raise ValueError("its answers do not close with the end token")
        for roles in _CHECKED_ROLES:
            ids = [*start, *template.default_system * (roles[0] != "system")]
            for role in roles:
                ids += [*template.head(role), *encode(_CONTENT), *template.tail(role)]
            if (*ids, *template.head("assistant")) != encode(render(roles, True)):
                raise ValueError("it does not put the same tokens around every message of a role")
    except (jinja2.TemplateError, ValueError, TypeError, IndexError) as error:
        raise ValueError(
            f"kseq cannot use the chat template of {checkpoint.name}: {error}. "
            "Import a folder whose tokenizer has none."
        ) from error
    return template


def _renderer(source: str, config: dict[str, Any]) -> Callable[[Sequence[str], bool], str]:
    """Returns a function that writes a conversation of some roles, and may open an answer."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(source)
    names = {name: config.get(name) or "" for name in ("bos_token", "eos_token")}
    names = {name: x["content"] if isinstance(x, dict) else x for name, x in names.items()}

    def render(roles: Sequence[str], opens_answer: bool) -> str:
        messages = [{"role": role, "content": _CONTENT} for role in roles]
        return template.render(messages=messages, add_generation_prompt=opens_answer, **names)

    return render


def _split(
    render: Callable[[Sequence[str], bool], str],
    encode: Callable[[str], tuple[int, ...]],
    start: str,
) -> ChatTemplate:
    """Returns what each role's message adds to a conversation, before and after its content."""
    heads, tails, before = [], [], start
    for count in range(1, len(ROLES) + 1):
        text = render(ROLES[:count], False)
        head, tail = text.removeprefix(before).split(_CONTENT)
        heads.append(head)
        tails.append(tail)
        before = text
    system = (
        render(["user"], False).removeprefix(start).removesuffix(heads[1] + _CONTENT + tails[1])
    )
    return ChatTemplate(tuple(map(encode, heads)), tuple(map(encode, tails)), encode(system))
