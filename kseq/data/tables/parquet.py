"""Reads the rows of Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kseq.data.tables.sheet import BLOCK_ROWS, Block, Sheet
from kseq.data.text import InputFile


class Parquet(Sheet):
    """A Parquet file as a sheet: its column names count as line 1, and its rows follow."""

    def __init__(self, file: InputFile) -> None:
        self.path, self._file = file.path, file
        with self._open() as parquet:
            self.head = [list(parquet.schema_arrow.names)]

    def blocks(self, header_line: int) -> Iterator[Block]:
        last = 1
        with self._open() as parquet:
            for batch in parquet.iter_batches(BLOCK_ROWS):
                cells = zip(*(column.to_pylist() for column in batch.columns), strict=True)
                rows = [["" if cell is None else cell for cell in row] for row in cells]
                yield Block(range(last + 1, last + 1 + len(rows)), rows)
                last += len(rows)

    def location(self, line: int) -> str:
        return f"{self.path}, row {line - 1}"

    def to_pandas(self) -> Any:
        """Returns the whole file as a pandas DataFrame, keeping the stored column types."""
        with self._open() as parquet:
            return parquet.read(use_pandas_metadata=True).to_pandas()

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        """Opens the file, and turns any error in reading it into a `ValueError`."""
        try:
            with self._file.open() as stream:
                yield pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is a damaged Parquet file ({error}).") from error
