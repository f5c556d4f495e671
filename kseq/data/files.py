"""Write files so that a failure never costs the user the old one."""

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

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def check_writable(path: PathLike, suffix: str | None = None) -> None:
    """Refuse now a path that could not be written after the long work."""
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
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block ends well."""
    check_writable(path)
    name, path = path, Path(path).resolve()  # Through a link, to the file that it names.
    with (
        writing_to(name),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=_scratch_prefix(path)) as folder,
    ):
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


@contextmanager
def writing_to(path: PathLike) -> Iterator[None]:
    """Turn a full or read-only disk into an `OSError` that names `path`, unless one inside did.

    TensorFlow and HDF5 raise errors of their own, with the system's words somewhere in them.
    """
    try:
        yield
    except _WriteError:
        raise
    except Exception as error:
        for code in _DISK_FAULTS:
            if os.strerror(code) in f"{error} {error.__context__}":
                raise _WriteError(f"Cannot write to {path}: {os.strerror(code)}.") from error
        raise


class _WriteError(OSError):
    """One that names its file."""


def remove_scratch(path: PathLike) -> None:
    """Remove what `replacing` left beside `path` in processes that were killed."""
    path = Path(path).resolve()
    for folder in path.parent.glob(glob.escape(_scratch_prefix(path)) + "*"):
        shutil.rmtree(folder, ignore_errors=True)


def _scratch_prefix(path: Path) -> str:
    return f".{path.name[-60:]}.kseq-"
