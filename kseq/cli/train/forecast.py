"""`kseq train forecast`."""

from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, tables
from kseq.cli.train.common import (
    Accumulate,
    LearningRate,
    Minutes,
    Out,
    Seed,
    StartFrom,
    Steps,
    TensorBoard,
    check_run,
    fit_and_save,
    found,
    given,
    open_to_train,
    start_engine,
)


def _columns(help: str) -> Any:
    return typer.Option(metavar="COLS", help=help, rich_help_panel="Columns")


def forecast(
    table: Annotated[str, typer.Argument(help="A CSV, TSV, Parquet or xlsx file.")],
    *,
    out: Out,
    time: Annotated[str | None, _columns("Dates or step numbers; or a date and an hour.")] = None,
    target: Annotated[str | None, _columns("What to forecast.")] = None,
    horizon: Annotated[int | None, typer.Option(min=1, help="How many steps ahead.")] = None,
    id: Annotated[str | None, _columns("What tells series apart.")] = None,
    known: Annotated[str | None, _columns("Those whose future values will be given.")] = None,
    past: Annotated[str | None, _columns("Those known only up to the forecast.")] = None,
    static: Annotated[str | None, _columns("Those with one value for each series.")] = None,
    categorical: Annotated[str | None, _columns("Those whose numbers are labels.")] = None,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Later rows; by default some are held out."),
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    start_from: StartFrom = None,
    country: Annotated[str | None, typer.Option(help="For holidays: US, AU-VIC, ...")] = None,
    holidays_until: Annotated[int | None, typer.Option(help="Their last year.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris, for UTC.")] = None,
    absent: Annotated[
        Literal["missing", "zero"] | None,
        typer.Option(help="What a step with no row is.", show_default="missing"),
    ] = None,
    quantiles: options.Quantiles = None,
    frequency: Annotated[str | None, found('Such as "15 minutes" or "business day".')] = None,
    seasons: Annotated[str | None, found("In steps, such as 24,168.")] = None,
    context: Annotated[int | None, found("The steps of history to read.")] = None,
    calendar: Annotated[str | None, found("Any of time_of_day,weekday,month.")] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Such as mlp,lstm,transformer,echo.", show_default="mlp")
    ] = None,
    head: Annotated[
        Literal["direct", "autoregressive"] | None, typer.Option(show_default="direct")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base"] | None, typer.Option(show_default="tiny")
    ] = None,
    members: Annotated[
        int | None, typer.Option(min=1, max=64, help="Of the ensemble.", show_default="2")
    ] = None,
    learning_rate: LearningRate = None,
    accumulate: Accumulate = None,
    tensorboard: TensorBoard = None,
    seed: Seed = 0,
    strict: options.Strict = False,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to forecast a table's series. Run it again after a kill, and it resumes."""
    roles = given(time=time, target=target, id=id, known=known, past=past, static=static)
    lists = roles | given(categorical=categorical, calendar=calendar, architecture=architecture)
    design: dict[str, Any] = {name: tables.names(listed) for name, listed in lists.items()}
    design |= given(
        horizon=horizon,
        country=country,
        holidays_until=holidays_until,
        timezone=timezone,
        absent=absent,
        quantiles=None if quantiles is None else tables.numbers(quantiles, "--quantiles"),
        frequency=frequency,
        seasons=None if seasons is None else tables.numbers(seasons, "--seasons", int),
        context=context,
        head=head,
        size=size,
        members=members,
    )
    lacking = [name for name in ("time", "target", "horizon") if not design.get(name)]
    if lacking and not start_from:
        raise ValueError(f"Give --{lacking[0]}, or a model to go on --from.")
    # With --from, the first run's command may be repeated as it was.
    needed = {name: design.pop(name) for name in [*roles, "horizon"] if name in design}
    check_run(out, minutes, start_from, design)
    options.check_exist(table, *valid or ())

    from kseq.models import Forecaster

    start_engine(seed, imports)
    spelling: dict[str, Any] = {"encoding": encoding, "day_first": day_first, "decimal": decimal}
    if start_from:
        model = open_to_train(start_from, Forecaster)
        _check_same(model.schema, needed)
        rows = tables.read([table], model.schema.columns.names, **spelling)
    else:
        rows = tables.read([table], [name for role in roles for name in needed[role]], **spelling)
        model = Forecaster.for_data(rows, **needed, **design, strict=strict)
    later = tables.read(valid, model.schema.columns.names, **spelling) if valid else None
    budget = given(minutes=minutes, steps=steps)
    budget |= given(learning_rate=learning_rate, accumulate=accumulate, tensorboard=tensorboard)
    fit_and_save(
        model, out, rows, validation_data=later, strict=strict, shuffle_seed=seed, **budget
    )


def _check_same(schema: Any, given: dict[str, Any]) -> None:
    for name, value in given.items():
        own = schema.horizon if name == "horizon" else list(getattr(schema.columns, name))
        if value != own:
            raise ValueError(
                f"--{name} is {value}, but the model of --from has {own}. Drop either."
            )
