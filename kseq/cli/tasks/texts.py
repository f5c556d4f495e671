"""The side of the commands for models that write text."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kseq.cli import answering, terminal
from kseq.cli.reading import Examples, FileOptions

if TYPE_CHECKING:
    from kseq.data import Hypothesis
    from kseq.metrics import TextScores


def read(files: Sequence[str], options: FileOptions) -> Examples:
    from kseq.data import read_pairs

    if len(files) > 2:
        raise ValueError("Give two parallel files, or one TSV of pairs.")
    targets = files[1] if len(files) == 2 else None
    return read_pairs(files[0], targets, **vars(options), keep_empty=True)


def read_sources(path: str, options: FileOptions, column: str = "source") -> list[str]:
    """Returns the file's lines or, if it is a table with a header, the source in each row."""
    from kseq.data.pair_header import pair_columns

    if not options.is_table(path):
        return options.lines(path)
    file = options.table(path)
    if not (file.named(options.columns, 1) or file.has_columns([column])):
        names = pair_columns(file, None)
        if file.lines and not names:
            return list(file.lines)
        column = names[0] if names else column
    return [row.cells[0] for row in options.input_rows(file, column)]


def read_glossary(path: str | None, keep_placeholders: bool, encoding: str | None) -> Any:
    from kseq.data import Glossary

    if path is not None:
        return Glossary.read(path, encoding=encoding)
    return Glossary() if keep_placeholders else None


def predict(
    model: Any,
    paths: Sequence[str],
    options: FileOptions,
    as_json: bool,
    glossary: Any,
    **starts: str | None,
) -> None:
    def generate(sources: list[str], progress: Any) -> Any:
        each = {name: [text] * len(sources) for name, text in starts.items() if text is not None}
        return model.generate(sources, glossary=glossary, progress=progress, **each)

    print_answers([(path, read_sources(path, options)) for path in paths], generate, as_json)


def print_answers(files: Any, generate: Callable[..., Any], as_json: bool) -> None:
    """Prints each input's best text or, as JSON, all its hypotheses."""
    from kseq.data.incomplete import map_result
    from kseq.data.results import outputs

    if as_json:
        answering.answer_files(files, generate, lambda _, hypotheses: _json_line(hypotheses))
    else:
        answering.answer_files(files, partial(map_result, outputs, generate), lambda _, text: text)


def _json_line(hypotheses: list["Hypothesis"]) -> str:
    flags = ("truncated", "cut_short", "unspelt", "error")
    fields = ("text", "score", "raw_score", *flags, "confidence", "proven")
    results = [
        {name: value for name in fields if (value := getattr(one, name)) is not None}
        for one in hypotheses
    ]
    return json.dumps(results, ensure_ascii=False)


def diagnose(
    model: Any, pairs: tuple[list[str], list[str]], report: Path, widths: Sequence[int] | None
) -> None:
    from kseq.evaluation import diagnosis

    def write(found: diagnosis.Diagnosis) -> None:
        found.write_report(report)
        terminal.say(f"Wrote {report}. {found.advice}")

    score = partial(diagnosis.diagnose, model, *pairs, widths or diagnosis.WIDTHS)
    answering.show_scores(score, write, "diagnosing")


def evaluate(
    model: Any,
    pairs: tuple[list[str], list[str]],
    merge_references: bool,
    as_json: bool,
    report: Path | None = None,
    widths: Sequence[int] | None = None,
) -> None:
    """Write the report, if one is asked for, and the scores. Only then name what they lack."""
    from kseq.data.incomplete import IncompleteError
    from kseq.evaluation import evaluate_text

    faults = []
    if report:
        try:
            diagnose(model, pairs, report, widths)
        except IncompleteError as error:
            faults.append(str(error))
    try:
        with terminal.progress_bar("predicting") as progress:
            scores = evaluate_text(
                model, *pairs, merge_references=merge_references, progress=progress
            )
    except IncompleteError as error:
        scores = error.result
        faults.append(str(error))
    print_scores(scores, as_json)
    if faults:
        raise IncompleteError(" ".join(faults), scores)


def print_scores(scores: "TextScores", as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    terminal.print_table(
        {
            "outputs": str(scores.outputs),
            "BLEU": f"{scores.bleu:.2f}  {scores.bleu_signature}",
            "chrF": f"{scores.chrf:.2f}",
            "word error rate": f"{scores.word_error_rate:.2f}",
            "character error rate": f"{scores.character_error_rate:.2f}",
            "sequence error rate": f"{scores.sequence_error_rate:.2f}",
        }
    )
