"""A fast path that reads the leading regular rows of a large text table with Arrow.

A regular row is one line with exactly one cell for each column. It needs none of the reader's
checks, so Arrow gives the same cells as reading row by row, and is several times as fast.
"""

import io
import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kseq.data.tables.delimited import Delimited
from kseq.data.tables.table import Table

CHUNK_CHARACTERS = 1 << 20


def regular_chunks(table: Table, sheet: Delimited) -> Iterator[pa.Table]:
    """Yields Arrow tables of strings, stopping before the first chunk with an irregular row.

    The last two chunks are never yielded, because they may hold a footer.
    """
    width, separator = len(table.names), f"[{sheet.separator}]"
    if sheet.separator == "\t":  # Only the whole file tells whether its quotation marks are text.
        cell = r'[^"\t\n ][^"\t\n]*|'
    else:
        quoted, plain = r'"(?:[^"\n ]|"")(?:[^"\n]|"")*"|""', rf"[^{sheet.separator}\n]"
        cell = rf'{quoted}| *(?:[^"{sheet.separator}\n ]{plain}*)?'
    pattern = rf"^(?:(?:(?:{cell})(?:{separator}(?:{cell})){{{width - 1}}})?\n)*$"
    names = [str(i) for i in range(width)]
    options = (
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=sheet.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    chunks, lookahead = itertools.tee(sheet.chunks(table.header_line, CHUNK_CHARACTERS))
    for text, _ in zip(chunks, itertools.islice(lookahead, 2, None), strict=False):
        try:
            if not pc.match_substring_regex(pa.scalar(text), pattern).as_py():
                return
            # The extra first line stops Arrow from dropping a byte-order mark at the very start.
            chunk = pyarrow.csv.read_csv(io.BytesIO(f"\n{text}".encode()), *options)[1:]
        except pa.ArrowInvalid:  # There are too many columns for the pattern, or a line is huge.
            return
        chunk = pa.table([pc.ascii_ltrim(column, " ") for column in chunk.columns], names)
        if table.may_contain_header(pc.unique(chunk[table.key_column]).to_pylist()):
            return
        ends_empty = chunk.filter(pc.equal(chunk[width - 1], ""))
        sheet.last_column_has_gaps |= any(
            pc.any(pc.not_equal(column, "")).as_py() for column in ends_empty.columns
        )
        yield chunk
