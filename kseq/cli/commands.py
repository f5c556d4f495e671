"""The commands that use a trained model. Each imports what it needs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import options, tables, terminal, texts

AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]


def import_checkpoint(
    checkpoint: Annotated[str, typer.Argument(help="A name on the Hugging Face Hub, or a folder.")],
    out: Annotated[Path, typer.Option(help="The .keras file to write.")],
    source_prefix: Annotated[
        str, typer.Option(help='Goes before every source, as "translate English to German:".')
    ] = "",
    split_sentences: options.SplitSentences = None,
) -> None:
    """Turn a T5, Flan-T5 or Marian (OPUS-MT) checkpoint into a kseq model."""
    from kseq.data.files import check_writable

    check_writable(out, ".keras")
    from kseq.pretrained import import_model

    with terminal.progress_bar("importing"):
        model = import_model(checkpoint, source_prefix=source_prefix)
        if split_sentences is not None:
            model.split_sentences = split_sentences
        model.save(out)
    splitting = "are split into sentences" if model.codec.splits() else "are taken whole"
    terminal.say(f"Wrote {out}: {model.count_params():,} parameters. Paragraphs {splitting}.")


def export(
    model: Annotated[Path, typer.Argument(help="A .keras file.")],
    out: Annotated[Path, typer.Argument(help="The .tflite file to write.")],
    quantize: Annotated[
        Literal["none", "float16", "int8"], typer.Option(help="How to store the weights.")
    ] = "int8",
    check: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Sources or a table, to compare with Keras on."),
    ] = None,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    length_ratio: options.LengthRatio = None,
    coverage_penalty: options.CoveragePenalty = None,
    min_length: options.MinLength = None,
    max_length: options.MaxLength = None,
    num_results: options.NumResults = None,
    max_source_length: options.MaxSourceLength = None,
    split_sentences: options.SplitSentences = None,
    shortlist: Annotated[
        str | None, typer.Option(metavar="FILE", help="Outputs from which to learn a shortlist.")
    ] = None,
    step: Annotated[
        bool | None,
        options.for_tables(help="Add a signature for one reading.", show_default="if recurrent"),
    ] = None,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write the model, with all that it does before and after its network, as one checked file."""
    from kseq.data import read_lines
    from kseq.data.files import check_writable
    from kseq.evaluation.describe import is_forecaster

    check_writable(out, ".tflite")
    options.check_exist(check, shortlist)
    loaded = options.open_keras(
        model, imports, max_source_length=max_source_length, split_sentences=split_sentences
    )
    search = {
        "width": beam,
        "length_penalty": length_penalty,
        "length_ratio": length_ratio,
        "coverage_penalty": coverage_penalty,
        "min_length": min_length,
        "max_length": max_length,
        "num_results": num_results,
    }
    spelling: dict[str, Any] = {"day_first": day_first, "decimal": decimal}
    inputs: Any = None
    if is_forecaster(loaded):
        options.refuse(loaded, shortlist=shortlist, **search)
        settings: dict[str, Any] = {"step": step}
        if check is not None:
            inputs = tables.read(
                [check], loaded.schema.columns.names, encoding=encoding, **spelling
            )
    else:
        options.refuse(loaded, step=step, **spelling)
        settings = {"search": options.changed_search(loaded.search, **search)}
        if check is not None:
            inputs = read_lines(check, encoding)
        if shortlist is not None:
            loaded.learn_shortlist(read_lines(shortlist, encoding))
    from kseq.export import to_tflite

    with terminal.progress_bar("converting and checking"):
        report = to_tflite(loaded, out, quantize, inputs, **settings)
    print(report)


def predict(
    model: options.Model,
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Text files or tables; by default, standard input.")
    ] = None,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    length_ratio: options.LengthRatio = None,
    coverage_penalty: options.CoveragePenalty = None,
    min_length: options.MinLength = None,
    max_length: options.MaxLength = None,
    num_results: options.NumResults = None,
    as_json: AsJson = False,
    threads: options.Threads = 1,
    max_source_length: options.MaxSourceLength = None,
    split_sentences: options.SplitSentences = None,
    quantiles: options.Quantiles = None,
    mean: Annotated[bool, options.for_tables("--mean", help="Add the mean.")] = False,
    total: Annotated[
        bool, options.for_tables("--total", help="Add quantiles of the sum up to each row.")
    ] = False,
    strict: options.Strict = False,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write a line for each line of text, with scores if --json; or a forecast, as CSV."""
    from kseq.evaluation.describe import is_forecaster

    if (num_results or 1) > 1 and not as_json:
        raise ValueError("Several results need --json, as plain output has one on a line.")
    loaded = options.open_model(
        model,
        imports,
        threads,
        max_source_length,
        split_sentences,
        width=beam,
        length_penalty=length_penalty,
        length_ratio=length_ratio,
        coverage_penalty=coverage_penalty,
        min_length=min_length,
        max_length=max_length,
        num_results=num_results,
    )
    spelling: dict[str, Any] = {"day_first": day_first, "decimal": decimal}
    if is_forecaster(loaded):
        options.refuse(loaded, json=as_json)
        columns = loaded.schema.columns.names
        table = tables.read(inputs or ["-"], columns, encoding=encoding, **spelling)
        tables.predict(loaded, table, quantiles, mean=mean, total=total, strict=strict)
        return
    options.refuse(loaded, quantiles=quantiles, mean=mean, total=total, strict=strict, **spelling)
    if not (loaded.codec.source_tokenizer and loaded.codec.target_tokenizer):
        raise ValueError(f"{model} has no tokenizer: it works on ids. Use it from Python.")
    texts.predict(loaded, inputs or ["-"], encoding, as_json)


def evaluate(
    model: options.Model,
    files: Annotated[
        list[str], typer.Argument(help="Sources and references, a TSV of pairs, or tables.")
    ],
    merge_references: Annotated[
        bool,
        typer.Option(
            "--merge-references", help="Score a repeated source once, by its closest reference."
        ),
    ] = False,
    beam: options.Beam = None,
    length_penalty: options.LengthPenalty = None,
    length_ratio: options.LengthRatio = None,
    coverage_penalty: options.CoveragePenalty = None,
    as_json: AsJson = False,
    threads: options.Threads = 1,
    max_source_length: options.MaxSourceLength = None,
    split_sentences: options.SplitSentences = None,
    report: Annotated[Path | None, options.for_tables(help="An HTML page to write.")] = None,
    windows: Annotated[
        int | None,
        options.for_tables(min=1, help="In each series.", show_default="all after training"),
    ] = None,
    stride: Annotated[
        int | None, options.for_tables(min=1, help="Between origins.", show_default="the horizon")
    ] = None,
    season: Annotated[int | None, options.for_tables(min=1, help="For naive and MASE.")] = None,
    strict: options.Strict = False,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Score text by sacreBLEU, chrF and error rates, or forecasts by a rolling backtest."""
    from kseq.data.files import check_writable
    from kseq.evaluation.describe import is_forecaster

    options.check_exist(*files)
    if report:
        check_writable(report, ".html")
    loaded = options.open_model(
        model,
        imports,
        threads,
        max_source_length,
        split_sentences,
        width=beam,
        length_penalty=length_penalty,
        length_ratio=length_ratio,
        coverage_penalty=coverage_penalty,
    )
    spelling: dict[str, Any] = {"day_first": day_first, "decimal": decimal}
    backtest = {"windows": windows, "stride": stride, "season": season, "strict": strict}
    if is_forecaster(loaded):
        options.refuse(loaded, merge_references=merge_references)
        table = tables.read(files, loaded.schema.columns.names, encoding=encoding, **spelling)
        tables.evaluate(loaded, table, report, as_json, **backtest)
    else:
        options.refuse(loaded, report=report, **backtest, **spelling)
        texts.evaluate(loaded, files, encoding, merge_references, as_json)


def inspect(model: options.Model, imports: options.Imports = None) -> None:
    """Show what a model file holds."""
    from kseq.evaluation import describe

    facts = describe(options.open_model(model, imports))
    terminal.print_table({"file": f"{model}, {model.stat().st_size / 1e6:.2f} MB", **facts})
