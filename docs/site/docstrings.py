"""Turn the docstrings into Markdown."""

import re
from typing import Any

import griffe


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _with_lists(_with_fenced_code(obj.docstring.value))


def _with_fenced_code(text: str) -> str:
    """Examples have no heading."""
    text = re.sub(r"^(>>> .*(?:\n.+)*)", r"```pycon\n\1\n```", text, flags=re.M)
    return re.sub(r"^(class \w+\(.*:(?:\n+ .+)+)", r"```python\n\1\n```", text, flags=re.M)


def _with_lists(text: str) -> str:
    """One entry may describe several names, as in `x, y: ...`. The signature is shown apart."""

    def as_list(section: re.Match[str]) -> str:
        title = section[1].replace("Args", "Arguments")
        body = re.sub(
            r"^    ([\w*, ]+): ",
            lambda entry: "- " + ", ".join(f"`{one}`" for one in entry[1].split(", ")) + ": ",
            section[2],
            flags=re.M,
        )
        return f"**{title}**\n" + re.sub(r"(?m)^ +", "  ", body)

    return re.sub(r"^(Args|Attributes|Raises|Returns):((?:\n .+)+)", as_list, text, flags=re.M)
