"""Read the regular start of a large text table with Arrow, several times as fast as row by row.

A regular row is one line with a cell for each name. It needs none of the reader's judgement, so
both ways give the same cells.
"""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kseq.data.tables.delimited import Delimited
from kseq.data.tables.table import Table

CHUNK_CHARACTERS = 1 << 20


def regular_chunks(table: Table, sheet: Delimited) -> Iterator[Any]:
    """Yields Arrow tables of text, up to the first chunk with a row that is not regular.

    The last two chunks are never among them, as those may hold a footer.
    """
    width, mark = len(table.names), f"[{sheet.separator}]"
    if sheet.separator == "\t":  # Only the whole file tells whether its quotation marks are text.
        cell = r'[^"\t\n ][^"\t\n]*|'
    else:
        quoted, plain = r'"(?:[^"\n ]|"")(?:[^"\n]|"")*"|""', rf"[^{sheet.separator}\n]"
        cell = rf'{quoted}| *(?:[^"{sheet.separator}\n ]{plain}*)?'
    pattern = rf"^(?:(?:(?:{cell})(?:{mark}(?:{cell})){{{width - 1}}})?\n)*$"
    names = [str(place) for place in range(width)]
    options = (
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=sheet.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    chunks, later = itertools.tee(sheet.chunks(table.header_line, CHUNK_CHARACTERS))
    for text, _ in zip(chunks, itertools.islice(later, 2, None), strict=False):
        try:
            if not pc.match_substring_regex(pa.scalar(text), pattern).as_py():
                return
            # Arrow would drop a byte-order mark at the very start.
            chunk = pyarrow.csv.read_csv(io.BytesIO(f"\n{text}".encode()), *options)[1:]
        except pa.ArrowInvalid:  # There are too many columns for the pattern, or a line is huge.
            return
        chunk = pa.table([pc.ascii_ltrim(column, " ") for column in chunk.columns], names)
        if table.holds_a_name(pc.unique(chunk[table.first_named]).to_pylist()):
            return
        ends_empty = chunk.filter(pc.equal(chunk[width - 1], ""))
        sheet.last_column_has_gaps |= any(
            pc.any(pc.not_equal(column, "")).as_py() for column in ends_empty.columns
        )
        yield chunk
