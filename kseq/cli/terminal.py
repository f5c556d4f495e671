"""What the user sees: kseq's tables, progress and warnings, and nobody else's log."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kseq.data.results import Progress


def silence_libraries() -> None:
    """TensorFlow and LiteRT write to descriptor 2 before any setting can stop them."""
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", UserWarning)
    warnings.showwarning = lambda message, *_, **__: say(f"kseq: warning: {message}")


def say(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name before a refusal of what is in it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{file_name(path)}: {error}") from error


def file_name(path: str) -> str:
    return "Standard input" if path == "-" else path


@contextmanager
def showing_incomplete(show: Callable[[Any], object]) -> Iterator[None]:
    """If a result lacks a part, show the rest of it before the error ends the command."""
    from kseq.data.incomplete import IncompleteError

    try:
        yield
    except IncompleteError as error:
        show(error.result)
        sys.stdout.flush()
        raise


def print_line(text: str) -> None:
    # A model can spell any character, and some readers end a line at each of these.
    print(re.sub("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]", " ", text), flush=True)


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    """A bar, if standard error is a terminal."""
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
    width = max(map(len, rows))
    for label, value in rows.items():
        print(f"{label:<{width}}  {value}")
