"""The parts of the `kseq` commands that are specific to a `Forecaster`."""

import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from kseq.cli import loading, options, terminal
from kseq.cli.command import flag, refuse_options, split_commas, split_numbers
from kseq.cli.commands.evaluate import Evaluate
from kseq.cli.commands.export import Export
from kseq.cli.commands.predict import Predict
from kseq.cli.commands.train import Train, defaults_to

if TYPE_CHECKING:
    import pandas as pd

    from kseq.tasks.forecast.data.parsing.table import Tables
    from kseq.tasks.forecast.data.predictor import ForecastPredictor
    from kseq.tasks.forecast.evaluation.backtesting import Backtest

    Data: TypeAlias = pd.DataFrame | Tables

# A spreadsheet runs a cell that starts like this as a formula, unless it is just a number.
_FORMULA = r"(?![-+]?[0-9.]+$)[=+\-@\t\r]"

# The options of `kseq predict` and `kseq forecast` that each of a forecaster's methods takes.
_MODES = {
    "predict": ("horizon", "quantiles", "mean", "total"),
    "explain": ("horizon", "mean"),
    "anomalies": ("coverage", "last"),
}


def read_tables(command: options.ReadsTables, paths: Sequence[str], names: Sequence[str]) -> "Data":
    """Reads one table, or several that belong together, such as a history and its future rows."""
    from kseq.tasks.forecast.data.parsing.table import Tables, read_table

    formats = command.options_given("encoding", "sheet", "day_first", "decimal", "time_format")
    tables = {path: read_table(path, names, **formats) for path in paths}
    return Tables(tables) if len(tables) > 1 else tables[paths[0]]


def read_check_inputs(command: Export, model: "ForecastPredictor", path: str) -> "Data":
    """Returns the table on which an export is checked."""
    return read_tables(command, [path], model.schema.columns.names)


def predict(command: Predict, model: "ForecastPredictor") -> None:
    """Writes the forecasts, their parts or the table's anomalies as CSV."""
    refuse_options(model, json=command.json)
    _refuse_general(model, command.model)
    table = read_tables(command, command.paths, model.schema.columns.names)
    _write_result(command, model, table, command.options_given("strict", "horizon"))


def _write_result(
    command: options.ShowsForecasts,
    model: "ForecastPredictor",
    table: "Data",
    given: dict[str, Any],
) -> None:
    """Runs the method that the options choose, with any `horizon` and `strict` in `given`."""
    mode = "anomalies" if command.anomalies else "explain" if command.explain else "predict"
    given = given | command.options_given(*(field.name for field in fields(options.ShowsForecasts)))
    for name in sorted(given.keys() - {mode, "strict", *_MODES[mode]}):
        how = "without --anomalies" if mode == "predict" else f"with --{mode}"
        raise ValueError(f"{flag(name)} has no meaning {how}.")
    settings = {name: value for name, value in given.items() if name != mode}
    if command.quantiles is not None:
        settings["quantiles"] = split_numbers(command.quantiles, "--quantiles")

    def write(result: Any) -> None:
        write_csv(result if mode == "predict" else result.table())

    with terminal.showing_partial_result(write):
        result = getattr(model, mode)(table, **settings)
    write(result)


def _refuse_general(model: "ForecastPredictor", path: Path) -> None:
    if model.schema.general:
        raise ValueError(
            f"{path} belongs to no table, so it must be told the columns. Run kseq forecast TABLE "
            f"--time COL --target COL --horizon H --model {path}."
        )


def write_csv(table: "pd.DataFrame") -> None:
    """Writes CSV to standard output, with an apostrophe before text that looks like a formula."""
    import pandas as pd

    def escape_formulas(cells: Any) -> Any:
        if not pd.api.types.is_string_dtype(cells):
            return cells
        return cells.where(~cells.str.match(_FORMULA), "'" + cells)

    columns = [escape_formulas(table.iloc[:, i]) for i in range(table.shape[1])]
    header = list(escape_formulas(table.columns))
    pd.concat(columns, axis=1).to_csv(
        sys.stdout, index=False, header=header, float_format="%.8g", lineterminator="\n"
    )


def evaluate(command: Evaluate, model: "ForecastPredictor") -> None:
    """Prints the scores of a backtest, and writes its report if one is asked for."""
    from kseq.tasks.forecast.evaluation.backtesting import backtest

    _refuse_general(model, command.model)
    table = read_tables(command, command.files, model.schema.columns.names)
    write = partial(_write_scores, report=command.report, as_json=command.json)
    settings = command.options_given("horizon", "windows", "stride", "season", "strict")
    with terminal.showing_partial_result(write):
        result = backtest(model, table, **settings)
    write(result)


def _write_scores(result: "Backtest", report: Path | None, as_json: bool) -> None:
    """Prints a backtest's scores as a table or as JSON, and writes its `report` if one is named."""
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


_ROLES = ("time", "target", "id", "known", "past", "static")
_NAMES = (*_ROLES, "categorical", "calendar", "architecture")
_NUMBERS = {"quantiles": float, "seasons": int}
_STEPS = ("timezone", "absent", "aggregate", "frequency", "glitches")
_SETTINGS = (*_STEPS, "country", "holidays_until", "context")
_NETWORK = ("architecture", "head", "size", "members", "pretrained")
_DESIGN = ("categorical", "calendar", *_NUMBERS, *_SETTINGS, *_NETWORK)


def _columns(help: str) -> Any:
    """Returns a command-line option that takes column names."""
    return typer.Option(metavar="COLS", help=help, rich_help_panel="Columns")


@dataclass(frozen=True, kw_only=True)
class _DescribesTable(options.ReadsTables):
    """The options that say what a new table holds."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV, Parquet or xlsx file.")]
    time: Annotated[str | None, _columns("Dates or step numbers; or parts, as in year,month.")] = (
        None
    )
    target: Annotated[str | None, _columns("What to forecast.")] = None
    horizon: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None
    id: Annotated[str | None, _columns("What tells series apart.")] = None
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris, for UTC.")] = None
    absent: Annotated[
        Literal["missing", "zero"] | None,
        defaults_to("missing, or zero in a sum", "What a step with no row is."),
    ] = None
    aggregate: Annotated[
        Literal["sum", "mean", "last"] | None,
        typer.Option(help="Gather a log or uneven readings into steps."),
    ] = None
    glitches: Annotated[
        bool, typer.Option(help="Count a reading far outside the rest of its series as missing.")
    ] = True
    frequency: Annotated[
        str | None, defaults_to("found", 'Such as "15 minutes" or "business day".')
    ] = None
    seasons: Annotated[str | None, defaults_to("found", "In steps, such as 24,168.")] = None


@dataclass(frozen=True, kw_only=True)
class ForecastTable(options.ShowsForecasts, _DescribesTable):
    """Forecast a table's series at once, with no training."""

    model: Annotated[
        Path | None, defaults_to("kseq's own", "A general forecaster, such as Chronos-Bolt's file.")
    ] = None
    strict: options.Strict = True

    def run(self) -> None:
        for name in ("time", "target", *["horizon"] * (not self.anomalies)):
            if not getattr(self, name):
                raise ValueError(f"Give --{name}.")
        settings = _parse_lists(self.options_given("time", "target", "id", "seasons", *_STEPS))

        from kseq.tasks.forecast.data.general import GeneralPredictor
        from kseq.tasks.forecast.runtime import GeneralForecaster

        model = (
            loading.open_model(self.model, self.imports, 1) if self.model else GeneralForecaster()
        )
        if not isinstance(model, GeneralPredictor):
            raise ValueError(f"{self.model} is no general forecaster. Run it with kseq predict.")
        columns = [name for role in ("time", "target", "id") for name in settings.get(role, ())]
        table = read_tables(self, [self.table], columns)
        forecaster = model.for_table(table, horizon=self.horizon or 1, **settings)
        _write_result(self, forecaster, table, self.options_given("strict", "horizon"))


@dataclass(frozen=True, kw_only=True)
class TrainForecaster(_DescribesTable, Train):
    """Learn to forecast a table's series."""

    known: Annotated[str | None, _columns("Those whose future values will be given.")] = None
    past: Annotated[str | None, _columns("Those known only up to the forecast.")] = None
    static: Annotated[str | None, _columns("Those with one value for each series.")] = None
    categorical: Annotated[str | None, _columns("Those whose numbers are labels.")] = None
    country: Annotated[str | None, typer.Option(help="For holidays: US, AU-VIC, ...")] = None
    holidays_until: Annotated[int | None, typer.Option(help="Their last year.")] = None
    quantiles: options.Quantiles = None
    context: Annotated[int | None, defaults_to("found", "The steps of history to read.")] = None
    calendar: Annotated[str | None, defaults_to("found", "Any of time_of_day,weekday,month.")] = (
        None
    )
    architecture: Annotated[
        str | None, defaults_to("mlp", "Such as mlp,lstm,transformer,echo.")
    ] = None
    head: Annotated[Literal["direct", "autoregressive"] | None, defaults_to("direct")] = None
    size: Annotated[Literal["tiny", "small", "base"] | None, defaults_to("tiny")] = None
    members: Annotated[
        int | None, typer.Option(min=1, max=64, help="Of the ensemble.", show_default="2")
    ] = None
    pretrained: Annotated[
        bool | None,
        typer.Option(
            "--pretrained/--no-pretrained",
            help="Start from kseq's pretrained forecaster.",
            show_default="under 10,000 targets",
        ),
    ] = None
    start_from: Annotated[
        Path | None,
        typer.Option(
            "--from",
            help="A .keras file to go on from, or a model to fine-tune: amazon/chronos-bolt-tiny.",
        ),
    ] = None

    def run(self) -> None:
        anew = dataclasses.replace(self, start_from=None)
        design = _parse_lists(anew.new_model_options(*_DESIGN))
        required = _parse_lists(self.options_given(*_ROLES, "horizon"))
        source = self.start_from
        is_saved = source is not None and (source.suffix == ".keras" or source.is_file())
        if not is_saved:
            _require_columns(required)
        if source and self.pretrained is not None:
            raise ValueError("--pretrained chooses a start, but --from gives one. Drop either.")
        loading.check_files_exist(self.table, *self.valid or ())

        from kseq.tasks.forecast.model.forecaster import Forecaster
        from kseq.tasks.forecast.model.general import GeneralForecaster

        command = self if is_saved else anew
        model = command.start_run(Forecaster, GeneralForecaster)
        if isinstance(model, Forecaster):
            self.new_model_options(*_DESIGN)  # This refuses them.
            _check_matches_model(model, required)  # The first run's columns may be repeated.
            rows = read_tables(self, [self.table], model.schema.columns.names)
        else:
            _require_columns(required)
            if source:
                design["pretrained"] = model or source.as_posix()
            columns = [name for role in _ROLES for name in required.get(role, ())]
            rows = read_tables(self, [self.table], columns)
            model = Forecaster.for_data(rows, **required, **design, strict=self.strict)
        valid = read_tables(self, self.valid, model.schema.columns.names) if self.valid else None
        command.fit(model, rows, validation_data=valid)


def _require_columns(settings: dict[str, Any]) -> None:
    """Raises `ValueError` if `settings` lack an option that a new model needs."""
    for name in ("time", "target", "horizon"):
        if not settings.get(name):
            raise ValueError(f"Give --{name}, or a model of this table to go on --from.")


def _parse_lists(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns `settings` with each comma-separated option parsed as a list of names or numbers."""
    lists = {name: split_commas(settings[name]) for name in settings.keys() & _NAMES}
    for name in settings.keys() & _NUMBERS:
        lists[name] = split_numbers(settings[name], flag(name), _NUMBERS[name])
    return settings | lists


def _check_matches_model(model: "ForecastPredictor", settings: dict[str, Any]) -> None:
    """Raises `ValueError` if the columns or horizon in `settings` differ from the model's."""
    schema = model.schema
    for name, new in settings.items():
        old = schema.horizon if name == "horizon" else list(getattr(schema.columns, name))
        if new != old:
            raise ValueError(f"--{name} is {new}, but the model of --from has {old}. Drop either.")


TRAIN = {"forecast": TrainForecaster}
