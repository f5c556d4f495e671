"""The commands that use a trained model. Each imports what it needs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kseq.cli import chats, labels, lm, options, searching, sounds, tables, terminal, texts, writers

AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]


def export(
    model: Annotated[Path, typer.Argument(help="A .keras file.")],
    out: Annotated[Path, typer.Argument(help="The .tflite file to write.")],
    quantize: Annotated[
        Literal["none", "float16", "int8"], typer.Option(help="How to store the weights.")
    ] = "int8",
    check: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Sources, a table or a manifest, to compare with Keras on."
        ),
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
    allow: searching.Allow = None,
    ban: searching.Ban = None,
    no_repeats: searching.NoRepeats = None,
    prefixes: searching.Prefixes = False,
    replies: options.Replies = None,
    step: Annotated[
        bool | None,
        options.for_tables(help="Add a signature for one reading.", show_default="if recurrent"),
    ] = None,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    language: options.Language = None,
    full_window: options.FullWindow = None,
    split: options.Split = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write the model, with all that it does before and after its network, as one checked file."""
    from kseq.data import read_lines
    from kseq.data.files import check_writable
    from kseq.evaluation.describe import task_of

    check_writable(out, ".tflite")
    options.check_exist(check, shortlist, allow, ban)
    loaded = options.open_keras(
        model,
        imports,
        max_source_length=max_source_length,
        split_sentences=split_sentences,
        language=language,
        full_window=full_window,
        replies=chats.read_replies(replies, encoding),
    )
    task = task_of(loaded)
    searching.constrain(loaded, encoding, allow, ban, no_repeats)
    if not hasattr(loaded, "constraints"):
        options.refuse(loaded, prefixes=prefixes)
    if not hasattr(loaded, "shortlist"):
        options.refuse(loaded, shortlist=shortlist)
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
    if task == "forecast":
        options.refuse(loaded, split=split, **search)
        settings: dict[str, Any] = {"step": step}
        if check is not None:
            inputs = tables.read(
                [check], loaded.schema.columns.names, encoding=encoding, **spelling
            )
    elif task == "speech":
        options.refuse(loaded, step=step, num_results=num_results, **spelling)
        settings = {"search": searching.changed_search(loaded.search, **search)}
        if check is not None:
            inputs = sounds.check_clips(check, split, encoding)
    elif task in ("classify", "tag"):
        options.refuse(loaded, step=step, split=split, **spelling, **search)
        settings = {}
        if check is not None:
            inputs = labels.read_inputs(loaded, [check], encoding)
    elif task in ("parse", "caption"):
        options.refuse(loaded, step=step, split=split, **spelling)
        settings = {"search": searching.changed_search(loaded.search, **search)}
        if check is not None:
            inputs = list(dict.fromkeys(writers.read_inputs(loaded, [check], encoding)))
    else:
        options.refuse(loaded, step=step, split=split, **spelling)
        if task == "reply":
            options.refuse(loaded, **search | {"num_results": None})
            settings = {} if num_results is None else {"num_results": num_results}
        else:
            settings = {"search": searching.changed_search(loaded.search, **search)}
            settings["prefixes"] = prefixes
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
        list[str] | None,
        typer.Argument(
            help="Text files, tables, images or recordings; by default, standard input."
        ),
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
    kind: searching.Kind = None,
    temperature: searching.Temperature = None,
    top_k: searching.TopK = None,
    top_p: searching.TopP = None,
    seed: searching.Seed = None,
    samples: searching.Samples = None,
    nodes: searching.Nodes = None,
    allow: searching.Allow = None,
    ban: searching.Ban = None,
    no_repeats: searching.NoRepeats = None,
    prefix: searching.Prefix = None,
    typed: searching.Typed = None,
    glossary: searching.GlossaryFile = None,
    keep_placeholders: searching.KeepPlaceholders = False,
    suggest: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For a language model: N next words.")
    ] = None,
    replies: options.Replies = None,
    quantiles: options.Quantiles = None,
    mean: Annotated[bool, options.for_tables("--mean", help="Add the mean.")] = False,
    total: Annotated[
        bool, options.for_tables("--total", help="Add quantiles of the sum up to each row.")
    ] = False,
    strict: options.Strict = False,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    language: options.Language = None,
    translate: options.Translate = False,
    prompt: options.Prompt = None,
    timestamps: Annotated[
        bool, options.for_speech("--timestamps", help="Have Whisper time its phrases, for --json.")
    ] = False,
    subtitles: Annotated[
        Literal["srt", "vtt"] | None, options.for_speech(help="Write one recording's subtitles.")
    ] = None,
    full_window: options.FullWindow = None,
    phrases: options.Phrases = None,
    threshold: options.Threshold = None,
    pause: Annotated[
        float | None,
        options.for_speech(help="Seconds that end an utterance, for CTC.", show_default="1"),
    ] = None,
    rate: Annotated[
        int | None, options.for_speech(help="In Hz, of raw 16-bit mono sound on standard input.")
    ] = None,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write a line for each line of text or recording, with more if --json; or a forecast."""
    from kseq.evaluation.describe import task_of

    if (num_results or 1) > 1 and not as_json:
        raise ValueError("Several results need --json, as plain output has one on a line.")
    options.check_exist(allow, ban, glossary)
    loaded = options.open_model(
        model,
        imports,
        threads,
        split_sentences,
        max_source_length=max_source_length,
        full_window=full_window,
        replies=chats.read_replies(replies, encoding),
    )
    task = task_of(loaded)
    search: dict[str, Any] = {"width": beam, "length_penalty": length_penalty}
    search |= {"length_ratio": length_ratio, "coverage_penalty": coverage_penalty}
    search |= {"min_length": min_length, "max_length": max_length}
    search["num_results"] = None if task == "reply" else num_results
    drawing = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
    searching.choose(loaded, model, kind, search, samples=samples, nodes=nodes, **drawing)
    searching.constrain(loaded, encoding, allow, ban, no_repeats)
    if task != "lm":
        options.refuse(loaded, suggest=suggest)
    if task != "seq2seq":
        options.refuse(loaded, typed=typed, glossary=glossary, keep_placeholders=keep_placeholders)
    spelling: dict[str, Any] = {"day_first": day_first, "decimal": decimal}
    forecast = {"quantiles": quantiles, "mean": mean, "total": total, "strict": strict, **spelling}
    speech: dict[str, Any] = {
        "language": language,
        "translate": translate,
        "prompt": prompt,
        "pause": pause,
    }
    speech |= {"timestamps": timestamps, "phrases": phrases, "threshold": threshold}
    if task == "speech":
        options.refuse(loaded, num_results=num_results, prefix=prefix, **forecast)
        how = sounds.settings(loaded, encoding, **speech)
        sounds.predict(loaded, inputs or ["-"], rate, as_json, subtitles, **how)
        return
    options.refuse(loaded, subtitles=subtitles, rate=rate, **speech)
    if task == "forecast":
        options.refuse(loaded, json=as_json, prefix=prefix)
        columns = loaded.schema.columns.names
        table = tables.read(inputs or ["-"], columns, encoding=encoding, **spelling)
        tables.predict(loaded, table, quantiles, mean=mean, total=total, strict=strict)
        return
    options.refuse(loaded, **forecast)
    if task == "reply":
        options.refuse(loaded, prefix=prefix)
        chats.predict(loaded, inputs or ["-"], encoding, as_json, num_results)
        return
    if task in ("classify", "tag", "parse", "caption"):
        options.refuse(loaded, prefix=prefix)
        side = labels if task in ("classify", "tag") else writers
        side.predict(loaded, inputs or ["-"], encoding, as_json)
        return
    if suggest:
        lm.refuse_search(
            "--suggest",
            **search,
            search=kind,
            allow=allow,
            ban=ban,
            no_repeats=no_repeats,
            prefix=prefix,
        )
        lm.suggest(loaded, inputs or ["-"], encoding, suggest, as_json)
        return
    if not (loaded.codec.source_tokenizer and loaded.codec.target_tokenizer):
        raise ValueError(f"{model} has no tokenizer: it works on ids. Use it from Python.")
    terms = texts.read_glossary(glossary, keep_placeholders, encoding)
    texts.predict(loaded, inputs or ["-"], encoding, as_json, terms, prefixes=prefix, typed=typed)


def evaluate(
    model: options.Model,
    files: Annotated[
        list[str],
        typer.Argument(help="Sources and references, a TSV of pairs, tables or manifests."),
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
    report: Annotated[
        Path | None, typer.Option(help="An HTML page to write: a diagnosis, or a backtest.")
    ] = None,
    widths: Annotated[
        str | None, typer.Option(help="The beams of a diagnosis.", show_default="1,4,16,64")
    ] = None,
    num_results: Annotated[
        int | None, typer.Option(min=1, help="How many replies count.", show_default="5")
    ] = None,
    kind: searching.Kind = None,
    temperature: searching.Temperature = None,
    top_k: searching.TopK = None,
    top_p: searching.TopP = None,
    seed: searching.Seed = None,
    samples: searching.Samples = None,
    nodes: searching.Nodes = None,
    allow: searching.Allow = None,
    ban: searching.Ban = None,
    no_repeats: searching.NoRepeats = None,
    replies: options.Replies = None,
    columns: options.Columns = None,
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
    language: options.Language = None,
    translate: options.Translate = False,
    prompt: options.Prompt = None,
    full_window: options.FullWindow = None,
    phrases: options.Phrases = None,
    threshold: options.Threshold = None,
    split: options.Split = None,
    exact: Annotated[
        bool, options.for_speech("--exact", help="Count letter case and punctuation.")
    ] = False,
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Score a model on data with known answers, by the measures of its task."""
    from kseq.data.files import check_writable
    from kseq.evaluation.describe import task_of

    options.check_exist(*files, allow, ban)
    if report:
        check_writable(report, ".html")
    elif widths:
        raise ValueError("--widths is for --report.")
    loaded = options.open_model(
        model,
        imports,
        threads,
        split_sentences,
        max_source_length=max_source_length,
        full_window=full_window,
        replies=chats.read_replies(replies, encoding),
    )
    task = task_of(loaded)
    search: dict[str, Any] = {"width": beam, "length_penalty": length_penalty}
    search |= {"length_ratio": length_ratio, "coverage_penalty": coverage_penalty}
    drawing = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
    searching.choose(loaded, model, kind, search, samples=samples, nodes=nodes, **drawing)
    searching.constrain(loaded, encoding, allow, ban, no_repeats)
    if task != "reply":
        options.refuse(loaded, num_results=num_results)
    if task not in ("classify", "tag"):
        options.refuse(loaded, columns=columns)
    spelling: dict[str, Any] = {"day_first": day_first, "decimal": decimal}
    backtest = {"windows": windows, "stride": stride, "season": season, "strict": strict}
    speech: dict[str, Any] = {"language": language, "translate": translate, "prompt": prompt}
    speech |= {"phrases": phrases, "threshold": threshold}
    if task == "speech":
        options.refuse(
            loaded, merge_references=merge_references, report=report, **backtest, **spelling
        )
        how = sounds.settings(loaded, encoding, **speech)
        sounds.evaluate(
            loaded, sounds.read_manifests(files, split, encoding), exact, as_json, **how
        )
        return
    options.refuse(loaded, split=split, exact=exact, **speech)
    if task == "forecast":
        options.refuse(loaded, merge_references=merge_references, widths=widths)
        table = tables.read(files, loaded.schema.columns.names, encoding=encoding, **spelling)
        tables.evaluate(loaded, table, report, as_json, **backtest)
        return
    options.refuse(loaded, **backtest, **spelling)
    if task == "seq2seq":
        pairs = texts.read(files, encoding)
        if report:
            beams = tables.numbers(widths, "--widths", int) if widths else None
            texts.diagnose(loaded, pairs, report, beams)
        texts.evaluate(loaded, pairs, merge_references, as_json)
        return
    options.refuse(loaded, merge_references=merge_references, report=report)
    if task == "reply":
        chats.evaluate(loaded, chats.read(files, encoding), as_json, num_results)
    elif task == "lm":
        lm.refuse_search(
            "perplexity", **search, search=kind, allow=allow, ban=ban, no_repeats=no_repeats
        )
        lm.evaluate(loaded, files, encoding, as_json)
    elif task in ("parse", "caption"):
        writers.evaluate(loaded, files, encoding, as_json)
    else:
        labels.evaluate(loaded, files, encoding, columns, as_json)


def inspect(model: options.Model, imports: options.Imports = None) -> None:
    """Show what a model file holds."""
    from kseq.evaluation import describe

    facts = describe(options.open_model(model, imports))
    terminal.print_table({"file": f"{model}, {model.stat().st_size / 1e6:.2f} MB", **facts})
