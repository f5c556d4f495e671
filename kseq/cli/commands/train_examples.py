"""The base class of the commands that train on a table of inputs and targets."""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from kseq.cli import options
from kseq.cli.commands.train import Train
from kseq.cli.file_options import Examples, FileOptions

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError)


def saved_config(path: Path | None) -> dict[str, Any]:
    """Returns a `.keras` file's `class_name` and `config` without importing Keras, or `{}`.

    A damaged file is reported later, when it is opened as a model.
    """
    with suppress(*_BAD_ZIP), zipfile.ZipFile(path or "") as archive:
        saved = json.loads(archive.read("config.json"))
        return {"class_name": saved["class_name"], "config": dict(saved["config"])}
    return {}


@dataclass(frozen=True, kw_only=True)
class TrainOnExamples(options.ReadsExamples, Train):
    """A training command that can choose a table's columns and splits."""

    split: options.Split = None
    valid_split: Annotated[
        str | None,
        typer.Option(help="The split to validate on: of --valid, or else of the training table."),
    ] = None

    def split_file_options(self, split: str | None) -> FileOptions:
        """Returns the options for reading `split`, by default with the columns of `--from`."""
        config = saved_config(self.start_from).get("config", {})
        return self.with_training_columns(config.get("table_columns"), split)

    def read_valid(
        self, read: Callable[[Sequence[str], FileOptions], Examples], *training_files: str
    ) -> Examples:
        """Returns the examples that `--valid` and `--valid-split` choose, or empty lists."""
        paths = self.valid or (training_files if self.valid_split else ())
        return read(paths, self.split_file_options(self.valid_split)) if paths else ([], [])

    def guards_start(self) -> bool:
        return super().guards_start() or bool(self.valid_split)

    def fit(self, model: Any, *data: Any, about: str | None = None, **settings: Any) -> None:
        """Stores `--columns` in the model, and trains it."""
        model.table_columns = self.columns or model.table_columns
        super().fit(model, *data, about=about, **settings)
