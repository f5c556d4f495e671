"""Task prefixes: the words before a source that name the task, such as the target language."""

from collections.abc import Sequence


def split_prefix(text: str, default: str, known: Sequence[str]) -> tuple[str, str]:
    """Splits `text` into its task prefix and the rest. Without a `known` one, `default` is used.

    Known prefixes match in any letter case, and are returned as the model learnt them.

    >>> split_prefix("To French:A dog.", "to German:", ["to French:"])
    ('to French:', 'A dog.')
    >>> split_prefix("A dog.", "to German:", ["to French:"])
    ('to German:', 'A dog.')
    """
    for prefix in known:
        if text[: len(prefix)].lower() == prefix.lower():
            return prefix, text[len(prefix) :].lstrip()
    default = " ".join(default.split())
    learnt = (prefix for prefix in known if prefix.lower() == default.lower())
    return next(learnt, default), text.removeprefix(f"{default} ").lstrip()


def add_prefix(prefix: str, text: str) -> str:
    """Returns `text` with `prefix` and a space before it, or alone if the prefix is empty."""
    return f"{prefix} {text}" if prefix else text
