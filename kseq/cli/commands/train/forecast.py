"""`kseq train forecast`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from kseq.cli import opening, options
from kseq.cli.command import flag
from kseq.cli.commands.train.base import (
    Train,
    choice,
)
from kseq.cli.tasks import tables

_ROLES = ("time", "target", "id", "known", "past", "static")
_NAMES = (*_ROLES, "categorical", "calendar", "architecture")
_NUMBERS = {"quantiles": float, "seasons": int}
_SETTINGS = ("country", "holidays_until", "timezone", "absent", "frequency", "context")


def _columns(help: str) -> Any:
    return typer.Option(metavar="COLS", help=help, rich_help_panel="Columns")


@dataclass(frozen=True, kw_only=True)
class Forecast(options.ReadsTables, Train):
    """Learn to forecast a table's series."""

    table: Annotated[str, typer.Argument(help="A CSV, TSV, Parquet or xlsx file.")]
    time: Annotated[str | None, _columns("Dates or step numbers; or a date and an hour.")] = None
    target: Annotated[str | None, _columns("What to forecast.")] = None
    horizon: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None
    id: Annotated[str | None, _columns("What tells series apart.")] = None
    known: Annotated[str | None, _columns("Those whose future values will be given.")] = None
    past: Annotated[str | None, _columns("Those known only up to the forecast.")] = None
    static: Annotated[str | None, _columns("Those with one value for each series.")] = None
    categorical: Annotated[str | None, _columns("Those whose numbers are labels.")] = None
    country: Annotated[str | None, typer.Option(help="For holidays: US, AU-VIC, ...")] = None
    holidays_until: Annotated[int | None, typer.Option(help="Their last year.")] = None
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris, for UTC.")] = None
    absent: Annotated[
        Literal["missing", "zero"] | None, choice("missing", "What a step with no row is.")
    ] = None
    quantiles: options.Quantiles = None
    frequency: Annotated[str | None, choice("found", 'Such as "15 minutes" or "business day".')] = (
        None
    )
    seasons: Annotated[str | None, choice("found", "In steps, such as 24,168.")] = None
    context: Annotated[int | None, choice("found", "The steps of history to read.")] = None
    calendar: Annotated[str | None, choice("found", "Any of time_of_day,weekday,month.")] = None
    architecture: Annotated[str | None, choice("mlp", "Such as mlp,lstm,transformer,echo.")] = None
    head: Annotated[Literal["direct", "autoregressive"] | None, choice("direct")] = None
    size: Annotated[Literal["tiny", "small", "base"] | None, choice("tiny")] = None
    members: Annotated[
        int | None, typer.Option(min=1, max=64, help="Of the ensemble.", show_default="2")
    ] = None

    def run(self) -> None:
        # With --from, the first run's command may be repeated as it was.
        needed = _parsed(self.given(*_ROLES, "horizon"))
        for name in () if self.start_from else ("time", "target", "horizon"):
            if not needed.get(name):
                raise ValueError(f"Give --{name}, or a model to go on --from.")
        network = ("architecture", "head", "size", "members")
        design = _parsed(self.design("categorical", "calendar", *_NUMBERS, *_SETTINGS, *network))
        opening.check_exist(self.table, *self.valid or ())

        from kseq.models import Forecaster

        if model := self.start(Forecaster):
            _check_same(model.schema, needed)
            rows = self.read_tables([self.table], model.schema.columns.names)
        else:
            columns = [name for role in _ROLES for name in needed.get(role, ())]
            rows = self.read_tables([self.table], columns)
            model = Forecaster.for_data(rows, **needed, **design, strict=self.strict)
        later = self.read_tables(self.valid, model.schema.columns.names) if self.valid else None
        self.fit(model, rows, validation_data=later)


def _parsed(given: dict[str, Any]) -> dict[str, Any]:
    """With a list for each option that has commas."""
    lists = {name: tables.names(given[name]) for name in given.keys() & _NAMES}
    numbers = {
        name: tables.numbers(given[name], flag(name), _NUMBERS[name])
        for name in given.keys() & _NUMBERS
    }
    return given | lists | numbers


def _check_same(schema: Any, given: dict[str, Any]) -> None:
    for name, value in given.items():
        own = schema.horizon if name == "horizon" else list(getattr(schema.columns, name))
        if value != own:
            raise ValueError(
                f"--{name} is {value}, but the model of --from has {own}. Drop either."
            )
