"""The standard streams, which may be closed, on a full disk, or a pipe that nobody reads."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def open_missing() -> None:
    """A service may be started with some of them closed."""
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            # Standard output is opened for reading, so that a result is not discarded in silence.
            access = os.O_RDONLY if name == "stdout" else os.O_RDWR
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def guard() -> None:
    """Results that cannot be written are an error. Messages that cannot be do not stop the work."""
    sys.stdout = _Stream(sys.stdout, "standard output", encoding="utf-8")
    sys.stderr = _Stream(sys.stderr, None, encoding=sys.stderr.encoding)


class _Stream(io.TextIOWrapper):
    """Its faults name it by `title`, or are ignored if it has none."""

    def __init__(self, old: Any, title: str | None, encoding: str) -> None:
        super().__init__(old.buffer, encoding, "backslashreplace", line_buffering=not title)
        self._old, self._title = old, title  # The old one would close the buffer as it is freed.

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
