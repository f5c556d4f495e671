"""Safe writing of files, so that a failed write never destroys the old file."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def check_writable(path: PathLike, suffix: str | None = None) -> None:
    """Raises an error if `path` cannot be written or lacks `suffix`. Call it before slow work."""
    path = Path(path)
    if suffix and path.suffix != suffix:
        raise ValueError(f"Cannot write {path}: its name must end in {suffix}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: make the folder {path.parent} first.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write in the folder {path.parent}: {error.strerror}.") from error


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` atomically if the block raises no error."""
    check_writable(path)
    name, path = path, Path(path).resolve()  # A link is kept, and its target is replaced.
    prefix = _scratch_prefix(path)
    with writing_to(name), tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


@contextmanager
def writing_to(path: PathLike) -> Iterator[None]:
    """Returns a context that turns a full or read-only disk into an `OSError` that names `path`.

    The innermost such context names the file. TensorFlow and HDF5 raise errors of their own
    types, so the system's message is searched for in the error's text.
    """
    try:
        yield
    except _WriteError:
        raise
    except Exception as error:
        for code in _DISK_ERRNOS:
            if os.strerror(code) in f"{error} {error.__context__}":
                raise _WriteError(f"Cannot write to {path}: {os.strerror(code)}.") from error
        raise


class _WriteError(OSError):
    """An `OSError` whose message already names the file."""


def remove_scratch(path: PathLike) -> None:
    """Removes the temporary folders that `atomic_write` left beside `path` in killed processes."""
    path = Path(path).resolve()
    for folder in path.parent.glob(glob.escape(_scratch_prefix(path)) + "*"):
        shutil.rmtree(folder, ignore_errors=True)


def _scratch_prefix(path: Path) -> str:
    return f".{path.name[-60:]}.kseq-"
