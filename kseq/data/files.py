"""Write files so that a failure never costs the user the old one."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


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
    path = Path(path).resolve()  # Through a link, to the file that it names.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_scratch_prefix(path)) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def remove_scratch(path: PathLike) -> None:
    """Remove what `replacing` left beside `path` in processes that were killed."""
    path = Path(path).resolve()
    for folder in path.parent.glob(glob.escape(_scratch_prefix(path)) + "*"):
        shutil.rmtree(folder, ignore_errors=True)


def _scratch_prefix(path: Path) -> str:
    return f".{path.name[-60:]}.kseq-"
