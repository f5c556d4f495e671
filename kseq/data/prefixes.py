"""The words before a source that tell a model its task, such as a language to write."""

from collections.abc import Sequence


def take_prefix(text: str, default: str, known: Sequence[str]) -> tuple[str, str]:
    """The prefix for `text`, and the rest of it. A `known` one in the text beats the `default`.

    Known prefixes are matched in any letter case, and come back as the model learnt them.

    >>> take_prefix("To French:A dog.", "to German:", ["to French:"])
    ('to French:', 'A dog.')
    >>> take_prefix("A dog.", "to German:", ["to French:"])
    ('to German:', 'A dog.')
    """
    for prefix in known:
        if text[: len(prefix)].lower() == prefix.lower():
            return prefix, text[len(prefix) :].lstrip()
    default = " ".join(default.split())
    learnt = (prefix for prefix in known if prefix.lower() == default.lower())
    return next(learnt, default), text.removeprefix(f"{default} ").lstrip()


def prefixed(prefix: str, text: str) -> str:
    return f"{prefix} {text}" if prefix else text
