"""The base class of the commands that train on a table of inputs and targets."""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from kseq.cli import options
from kseq.cli.commands.train import Train
from kseq.cli.file_options import Examples, FileOptions

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError)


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
        config = {}
        if self.start_from:
            # Keras is not imported yet, so the columns are read from the archive itself.
            # A damaged file is reported later, when it is opened as a model.
            with suppress(*_BAD_ZIP), zipfile.ZipFile(self.start_from) as archive:
                config = json.loads(archive.read("config.json"))["config"]
        return self.with_training_columns(config.get("table_columns"), split)

    def read_valid(
        self, read: Callable[[Sequence[str], FileOptions], Examples], *training_files: str
    ) -> Examples:
        """Returns the examples that `--valid` and `--valid-split` choose, or empty lists."""
        paths = self.valid or (training_files if self.valid_split else ())
        return read(paths, self.split_file_options(self.valid_split)) if paths else ([], [])

    def fit(self, model: Any, *data: Any, about: str | None = None, **settings: Any) -> None:
        """Stores `--columns` in the model, and trains it."""
        model.table_columns = self.columns or model.table_columns
        super().fit(model, *data, about=about, **settings)
