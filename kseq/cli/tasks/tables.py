"""The forecaster's side of the commands: tables in, and CSV out."""

import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kseq.cli import terminal

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts so, unless it is just a number.
_FORMULA = r"(?![-+]?[0-9.]+$)[=+\-@\t\r]"


def names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def numbers(listed: str, flag: str, kind: type = float) -> list[Any]:
    try:
        return [kind(number) for number in names(listed)]
    except ValueError as error:
        raise ValueError(f"{flag} takes numbers with commas between, not {listed}.") from error


def read(paths: Sequence[str], columns: Sequence[str], **spelling: Any) -> Any:
    """One table, or several as one, such as a history and its future rows."""
    from kseq.data.series.table import Tables, read_table

    tables = {path: read_table(path, columns, **spelling) for path in paths}
    return Tables(tables) if len(tables) > 1 else tables[paths[0]]


def predict(model: Any, table: Any, quantiles: str | None, **options: Any) -> None:
    levels = None if quantiles is None else numbers(quantiles, "--quantiles")
    with terminal.showing_incomplete(write_csv):
        forecasts = model.predict(table, quantiles=levels, **options)
    write_csv(forecasts)


def write_csv(table: "pd.DataFrame") -> None:
    """To standard output. Text that a spreadsheet would run gets an apostrophe before it."""
    import pandas as pd

    def as_text(cells: Any) -> Any:
        if not pd.api.types.is_string_dtype(cells):
            return cells
        return cells.where(~cells.str.match(_FORMULA), "'" + cells)

    columns = [as_text(table.iloc[:, place]) for place in range(table.shape[1])]
    header = list(as_text(table.columns))
    pd.concat(columns, axis=1).to_csv(
        sys.stdout, index=False, header=header, float_format="%.8g", lineterminator="\n"
    )


def evaluate(model: Any, table: Any, report: Path | None, as_json: bool, **options: Any) -> None:
    from kseq.evaluation import backtest

    write = partial(_write_scores, report=report, as_json=as_json)
    with terminal.showing_incomplete(write):
        result = backtest(model, table, **options)
    write(result)


def _write_scores(result: Any, report: Path | None, as_json: bool) -> None:
    if as_json:
        scores, naive = (
            {name: value if math.isfinite(value) else None for name, value in fields.items()}
            for fields in map(dataclasses.asdict, (result.scores, result.naive_scores))
        )
        print(json.dumps({**scores, "seasonal_naive": naive}))
    else:
        print(result)
    if report:
        result.write_report(report)
        terminal.say(f"Wrote {report}.")
