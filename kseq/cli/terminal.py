"""Terminal output: kseq's tables, progress bars and warnings, without other libraries' logs."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kseq.data.incomplete import IncompleteError

if TYPE_CHECKING:
    from kseq.data.results import Progress


def silence_libraries() -> None:
    """Hides the logs of other libraries, and shows each `UserWarning` as one line.

    TensorFlow and LiteRT write to descriptor 2 before any setting can stop them, so that goes to
    the null device, and `sys.stderr` gets a copy of it.
    """
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", UserWarning)
    warnings.showwarning = lambda message, *_, **__: say(f"kseq: warning: {message}")


def say(text: str) -> None:
    """Prints a message to standard error."""
    print(text, file=sys.stderr)


@contextmanager
def naming_file_in_errors(path: str) -> Iterator[None]:
    """Returns a context that puts the file's name before the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{file_name(path)}: {error}") from error


def file_name(path: str) -> str:
    """Returns the name by which messages call `path`."""
    return "Standard input" if path == "-" else path


@contextmanager
def showing_partial_result(show: Callable[[Any], object]) -> Iterator[None]:
    """Returns a context that shows the partial result of an `IncompleteError`, and re-raises it."""
    try:
        yield
    except IncompleteError as error:
        show(error.result)
        sys.stdout.flush()
        raise


def print_line(text: str) -> None:
    """Prints `text` as exactly one line, with spaces in place of its line breaks."""
    print(without_line_breaks(text), flush=True)


def without_line_breaks(text: str) -> str:
    """Returns `text` with spaces in place of its line breaks."""
    # A model can spell any character, and some readers end a line at each of these.
    return re.sub("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]", " ", text)


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    """Yields a progress callback, which draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_table(rows: dict[str, str]) -> None:
    """Prints labels and their values in two aligned columns."""
    width = max(map(len, rows))
    for label, value in rows.items():
        print(f"{label:<{width}}  {value}")
