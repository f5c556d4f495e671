"""`kseq train`, with a command for each task."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, sounds, tables, terminal

app = typer.Typer(help="Train a model for a task.")

Out = Annotated[Path, typer.Option(help="The .keras file to write.")]
Minutes = Annotated[float | None, typer.Option(help="Train for at most this long.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Train for this many batches.")]
StartFrom = Annotated[Path | None, typer.Option("--from", help="A .keras file to go on from.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="For all that is random.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="Train for this many passes.")]
TokenizerKind = Annotated[
    Literal["auto", "subword", "word", "character"] | None, typer.Option(show_default="auto")
]
VocabularySize = Annotated[int | None, typer.Option(help="The most tokens to learn.")]
Dropout = Annotated[float | None, typer.Option(min=0, max=0.9, help="Its rate.")]

_HELD_OUT_SHARE, _MOST_HELD_OUT, _MOST_HELD_OUT_CLIPS = 0.05, 2000, 300
_FEWEST_HELD_OUT = 10  # Fewer pairs would choose a checkpoint by chance.


@app.command()
def seq2seq(
    source_file: Annotated[str, typer.Argument(help="A source on each line, or a TSV of pairs.")],
    target_file: Annotated[str | None, typer.Argument(help="A target on each line.")] = None,
    *,
    out: Out,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Validation pairs; by default some are held out."),
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["transformer", "lstm", "gru"] | None, typer.Option(show_default="transformer")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base", "big"] | None, typer.Option(show_default="tiny")
    ] = None,
    attention: Annotated[
        Literal["luong", "bahdanau", "none"] | None,
        typer.Option(help="For lstm and gru.", show_default="luong"),
    ] = None,
    tokenizer: TokenizerKind = None,
    vocabulary_size: VocabularySize = None,
    dropout: Dropout = None,
    max_source_length: options.MaxSourceLength = None,
    max_target_length: Annotated[int | None, typer.Option(help="The most in a target.")] = None,
    batch_tokens: Annotated[int | None, typer.Option(min=1, help="Tokens in a batch.")] = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to map each source to its target. Run it again after a kill, and it resumes."""
    from kseq.data import read_pairs

    if valid and len(valid) > 2:
        raise ValueError("--valid takes two parallel files, or one TSV of pairs.")
    design = _given(
        architecture=architecture,
        size=size,
        attention=attention,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        dropout=dropout,
    )
    limits = _given(max_source_length=max_source_length, max_target_length=max_target_length)
    _check_run(out, minutes, start_from, design)
    if attention == "none":
        design["attention"] = None
    sources, targets = read_pairs(source_file, target_file, encoding, keep_empty=True)
    valid_texts = None
    if valid:
        valid_target = valid[1] if len(valid) == 2 else None
        valid_texts = read_pairs(valid[0], valid_target, encoding, keep_empty=True)

    import keras

    from kseq.models import Seq2Seq

    keras.utils.set_random_seed(seed)
    options.import_modules(imports)
    if start_from:
        model = _open(start_from, Seq2Seq, **limits)
    else:
        model = Seq2Seq.for_data(sources, targets, **design, **limits)
    # Encoded before the split, so that skipped pairs are reported by their lines in the file.
    pairs = list(model.codec.usable_pairs(zip(sources, targets, strict=True)))
    if valid_texts:
        held_out = list(model.codec.usable_pairs(zip(*valid_texts, strict=True), "validation"))
    else:
        pairs, held_out = _hold_out(pairs, _MOST_HELD_OUT, key=tuple)
    terminal.say(
        f"Training {model.count_params():,} parameters on {len(pairs):,} pairs, "
        f"validating on {len(held_out):,}."
    )
    _fit_and_save(
        model,
        out,
        *zip(*pairs, strict=True),
        validation_data=tuple(zip(*held_out, strict=True)) or None,
        shuffle_seed=seed,
        **_given(minutes=minutes, steps=steps, epochs=epochs, batch_tokens=batch_tokens),
    )


def _columns(help: str) -> Any:
    return typer.Option(metavar="COLS", help=help, rich_help_panel="Columns")


def _found(help: str) -> Any:
    return typer.Option(help=help, show_default="found")


@app.command()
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
    frequency: Annotated[str | None, _found('Such as "15 minutes" or "business day".')] = None,
    seasons: Annotated[str | None, _found("In steps, such as 24,168.")] = None,
    context: Annotated[int | None, _found("The steps of history to read.")] = None,
    calendar: Annotated[str | None, _found("Any of time_of_day,weekday,month.")] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Any of mlp,lstm,gru,transformer.", show_default="mlp")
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
    seed: Seed = 0,
    strict: options.Strict = False,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to forecast a table's series. Run it again after a kill, and it resumes."""
    roles = _given(time=time, target=target, id=id, known=known, past=past, static=static)
    lists = roles | _given(categorical=categorical, calendar=calendar, architecture=architecture)
    design: dict[str, Any] = {name: tables.names(listed) for name, listed in lists.items()}
    design |= _given(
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
    _check_run(out, minutes, start_from, design)
    options.check_exist(table, *valid or ())

    import keras

    from kseq.models import Forecaster

    keras.utils.set_random_seed(seed)
    options.import_modules(imports)
    spelling: dict[str, Any] = {"encoding": encoding, "day_first": day_first, "decimal": decimal}
    if start_from:
        model = _open(start_from, Forecaster)
        _check_same(model.schema, needed)
        rows = tables.read([table], model.schema.columns.names, **spelling)
    else:
        rows = tables.read([table], [name for role in roles for name in needed[role]], **spelling)
        model = Forecaster.for_data(rows, **needed, **design, strict=strict)
    later = tables.read(valid, model.schema.columns.names, **spelling) if valid else None
    budget = _given(minutes=minutes, steps=steps)
    _fit_and_save(
        model, out, rows, validation_data=later, strict=strict, shuffle_seed=seed, **budget
    )


@app.command()
def speech(
    manifest: Annotated[str, typer.Argument(help="A CSV or TSV file with columns path and text.")],
    *,
    out: Out,
    valid: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Manifests; by default some clips are held out."),
    ] = None,
    split: options.Split = None,
    minutes: Minutes = None,
    steps: Steps = None,
    epochs: Epochs = None,
    start_from: StartFrom = None,
    architecture: Annotated[
        Literal["ctc", "attention"] | None, typer.Option(help="ctc streams.", show_default="ctc")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base"] | None, typer.Option(show_default="tiny")
    ] = None,
    tokenizer: TokenizerKind = None,
    vocabulary_size: VocabularySize = None,
    sample_rate: Annotated[int | None, _found("The model's, in Hz.")] = None,
    dropout: Dropout = None,
    ctc_weight: Annotated[
        float | None, typer.Option(min=0, help="Of attention's second loss.", show_default="0.5")
    ] = None,
    language: Annotated[str | None, typer.Option(help="Of the texts, for Whisper.")] = None,
    batch_seconds: Annotated[
        float | None, typer.Option(min=1, help="Of sound in a batch.", show_default="60")
    ] = None,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Learn to write what is said. Run it again after a kill, and it resumes."""
    design = _given(
        architecture=architecture,
        size=size,
        tokenizer=tokenizer,
        vocabulary_size=vocabulary_size,
        sample_rate=sample_rate,
        dropout=dropout,
        ctc_weight=ctc_weight,
    )
    _check_run(out, minutes, start_from, design)
    if ctc_weight is not None and architecture != "attention":
        raise ValueError("--ctc-weight is for --architecture attention.")
    data = sounds.read_manifests([manifest], split, encoding)
    held_out = sounds.read_manifests(valid, None, encoding) if valid else None

    import keras

    from kseq.models import Recognizer

    keras.utils.set_random_seed(seed)
    options.import_modules(imports)
    model = _open(start_from, Recognizer) if start_from else Recognizer.for_data(*data, **design)
    options.change(model, language=language)
    rows, validation = list(zip(*data, strict=True)), list(zip(*held_out or (), strict=True))
    if not held_out:
        rows, validation = _hold_out(rows, _MOST_HELD_OUT_CLIPS, key=str)
    terminal.say(
        f"Training {model.count_params():,} parameters on {len(rows):,} clips, "
        f"validating on {len(validation):,}. Its tokens are {model.tokenizer.kind}s."
    )
    _fit_and_save(
        model,
        out,
        *zip(*rows, strict=True),
        validation_data=tuple(zip(*validation, strict=True)) or None,
        shuffle_seed=seed,
        **_given(minutes=minutes, steps=steps, epochs=epochs, batch_seconds=batch_seconds),
    )


def _check_same(schema: Any, given: dict[str, Any]) -> None:
    for name, value in given.items():
        own = schema.horizon if name == "horizon" else list(getattr(schema.columns, name))
        if value != own:
            raise ValueError(
                f"--{name} is {value}, but the model of --from has {own}. Drop either."
            )


def _check_run(
    out: Path, minutes: float | None, start_from: Path | None, design: dict[str, Any]
) -> None:
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    if minutes is not None and not minutes > 0:
        raise ValueError(f"--minutes must be above 0, not {minutes}.")
    if start_from and design:
        flag = next(iter(design)).replace("_", "-")
        raise ValueError(f"--{flag} describes a new model, but --from gives one. Drop either.")


def _open(path: Path, task: type, **settings: int | None) -> Any:
    model = options.open_keras(path, None, compile=True, **settings)
    if not isinstance(model, task):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a {task.__name__}.")
    return model


def _fit_and_save(model: Any, out: Path, *data: Any, **settings: Any) -> None:
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    model.fit(*data, checkpoint=checkpoint, **settings)
    model.save(out)
    checkpoint.unlink()
    terminal.say(f"Wrote {out}.")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _hold_out(
    pairs: list[Any], most: int, key: Callable[[Any], Any]
) -> tuple[list[Any], list[Any]]:
    """Split by source, and alike for every seed, so that no run trains on what validates it."""
    sources = sorted({key(source) for source, _ in pairs})
    count = min(most, int(_HELD_OUT_SHARE * len(sources)))
    chosen = set(random.Random(0).sample(sources, count if count >= _FEWEST_HELD_OUT else 0))
    return (
        [pair for pair in pairs if key(pair[0]) not in chosen],
        [pair for pair in pairs if key(pair[0]) in chosen],
    )
