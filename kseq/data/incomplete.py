"""The handling of incomplete results, which are errors unless the caller gives `strict=False`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

Result = TypeVar("Result")
Converted = TypeVar("Converted")


class IncompleteError(ValueError):
    """The error for a result that lacks a part. With `strict=False`, the call returns the rest.

    Args:
        message: A description of what is missing.
        result: The partial result.

    Attributes:
        result: What the call would have returned with `strict=False`.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def require_complete(result: Result, faults: Sequence[str], strict: bool) -> Result:
    """Returns `result` if there are no `faults`, which are sentences that say what is missing.

    Otherwise it raises `IncompleteError` or, if not `strict`, warns and returns `result`.
    """
    if faults and strict:
        error = IncompleteError(" ".join(faults), result)
        # The advice is a note, because a traceback shows notes and a command does not.
        error.add_note("To accept what there is, give strict=False, or read this error's `result`.")
        raise error
    for fault in faults:
        warnings.warn(fault, stacklevel=3)
    return result


def allow_incomplete(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Calls `function`, and returns its result without a warning, even if a part is missing.

    It is for code that scores or compares outputs as they are, such as validation during `fit`.
    """
    try:
        return function(*args, **kwargs)
    except IncompleteError as error:
        return cast(Result, error.result)


def map_result(
    convert: Callable[[Result], Converted],
    function: Callable[..., Result],
    /,
    *args: Any,
    **kwargs: Any,
) -> Converted:
    """Returns `convert(function(...))`. The result in an `IncompleteError` is converted too."""
    try:
        return convert(function(*args, **kwargs))
    except IncompleteError as error:
        error.result = convert(error.result)
        raise
