"""The commands that use a trained model. Each imports what it needs, so `--help` is quick."""

import dataclasses
import json
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kseq.cli import options, terminal

if TYPE_CHECKING:
    from kseq.data import Hypothesis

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
        str | None, typer.Option(metavar="FILE", help="Sources on which to compare with Keras.")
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
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write the model, its search and its vocabulary as one checked .tflite file."""
    from kseq.data import read_lines
    from kseq.data.files import check_writable

    check_writable(out, ".tflite")
    sources = None if check is None else read_lines(check, encoding)
    usual_outputs = None if shortlist is None else read_lines(shortlist, encoding)
    loaded = options.open_keras(
        model, imports, max_source_length=max_source_length, split_sentences=split_sentences
    )
    if usual_outputs is not None:
        loaded.learn_shortlist(usual_outputs)
    search = options.changed_search(
        loaded.search,
        width=beam,
        length_penalty=length_penalty,
        length_ratio=length_ratio,
        coverage_penalty=coverage_penalty,
        min_length=min_length,
        max_length=max_length,
        num_results=num_results,
    )
    from kseq.export import to_tflite

    with terminal.progress_bar("converting and checking"):
        report = to_tflite(loaded, out, quantize, sources, search=search)
    print(report)


def predict(
    model: options.Model,
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Text files; by default, standard input.")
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
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Write one line for each line of input. With --json it lists the results and their scores."""
    from kseq.data import read_lines
    from kseq.data.results import outputs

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
    if not (loaded.codec.source_tokenizer and loaded.codec.target_tokenizer):
        raise ValueError(f"{model} has no tokenizer: it works on ids. Use it from Python.")
    sources = []
    for path in inputs or ["-"]:
        lines = read_lines(path, encoding)
        try:
            with warnings.catch_warnings(action="ignore"):  # `generate` gives them.
                loaded.codec.encode_sentences(lines)
        except ValueError as error:
            raise ValueError(f"{'Standard input' if path == '-' else path}: {error}") from error
        sources += lines
    with terminal.progress_bar("predicting") as progress:
        answers = loaded.generate(sources, progress=progress)
    for line in map(_json_line, answers) if as_json else outputs(answers):
        # A model can spell any character, and some readers end a line at each of these.
        print(re.sub("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]", " ", line))


def _json_line(hypotheses: list["Hypothesis"]) -> str:
    fields = ("text", "score", "raw_score", "truncated", "unspelt")
    results = [{name: getattr(one, name) for name in fields} for one in hypotheses]
    return json.dumps(results, ensure_ascii=False)


def evaluate(
    model: options.Model,
    source_file: Annotated[str, typer.Argument(help="Sources, or a TSV of pairs.")],
    target_file: Annotated[str | None, typer.Argument(help="Their references.")] = None,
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
    encoding: options.Encoding = None,
    imports: options.Imports = None,
) -> None:
    """Score the model's outputs: sacreBLEU, chrF and error rates, in percent."""
    from kseq.data import read_pairs
    from kseq.evaluation import evaluate_text

    sources, targets = read_pairs(source_file, target_file, encoding, keep_empty=True)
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
    with terminal.progress_bar("predicting") as progress:
        scores = evaluate_text(loaded, sources, targets, merge_references, progress=progress)
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    _print_table(
        {
            "outputs": str(scores.outputs),
            "BLEU": f"{scores.bleu:.2f}  {scores.bleu_signature}",
            "chrF": f"{scores.chrf:.2f}",
            "word error rate": f"{scores.word_error_rate:.2f}",
            "character error rate": f"{scores.character_error_rate:.2f}",
            "sequence error rate": f"{scores.sequence_error_rate:.2f}",
        }
    )


def inspect(model: options.Model, imports: options.Imports = None) -> None:
    """Show what a model file holds."""
    from kseq.evaluation import describe

    facts = describe(options.open_model(model, imports))
    _print_table({"file": f"{model}, {model.stat().st_size / 1e6:.2f} MB", **facts})


def _print_table(rows: dict[str, str]) -> None:
    width = max(map(len, rows))
    for label, value in rows.items():
        print(f"{label:<{width}}  {value}")
