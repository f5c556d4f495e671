"""Guards for the standard streams, which may be closed, on a full disk, or a broken pipe."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def open_missing() -> None:
    """Opens the null device for each standard stream that is closed, as a service's may be."""
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            # Standard output is opened for reading, so that a result is not discarded in silence.
            access = os.O_RDONLY if name == "stdout" else os.O_RDWR
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def guard_output() -> None:
    """Makes a failed write an error on standard output, and ignores one on standard error."""
    sys.stdout = _GuardedStream(sys.stdout, "standard output", encoding="utf-8")
    sys.stderr = _GuardedStream(sys.stderr, None, encoding=sys.stderr.encoding)


class _GuardedStream(io.TextIOWrapper):
    """A text stream whose write errors name it as `title`, or are ignored if `title` is None."""

    def __init__(self, old: Any, title: str | None, encoding: str) -> None:
        super().__init__(old.buffer, encoding, "backslashreplace", line_buffering=not title)
        self._old, self._title = old, title  # If `old` were freed, it would close the buffer.

    def write(self, text: str) -> int:
        with self._guarded():
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with self._guarded():
            super().flush()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # What is still buffered must not fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if self._title:
                raise OSError(error.errno, error.strerror, self._title) from error
