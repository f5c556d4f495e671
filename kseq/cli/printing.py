"""Printing of predictions and scores. A partial result is printed before its error is raised."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from kseq.cli import terminal
from kseq.data.incomplete import IncompleteError, map_result

if TYPE_CHECKING:
    from kseq.data.results import Hypothesis
    from kseq.metrics import TextScores

InputFiles = Sequence[tuple[str | None, list[Any]]]
"""Each file's path and inputs. The path is None if the inputs are themselves names of files."""


def print_predictions(
    files: InputFiles, predict: Callable[..., Iterable[Any]], format_line: Callable[[Any, Any], str]
) -> None:
    """Prints `format_line(input, result)` for each result of `predict(inputs, progress=...)`.

    Raises:
        IncompleteError: If any file's results are incomplete, once all of them are printed.
    """
    faults = []
    for path, inputs in files:
        naming = terminal.naming_file_in_errors(path) if path and len(files) > 1 else nullcontext()
        with naming, terminal.progress_bar("predicting") as progress:
            try:
                results = predict(inputs, progress=progress)
            except IncompleteError as error:
                results = error.result
                faults.append(f"{terminal.file_name(path)}: {error}" if path else str(error))
        for item, result in zip(inputs, results, strict=True):
            terminal.print_line(format_line(item, result))
    if faults:
        raise IncompleteError(" ".join(faults))


def show_scores(
    score: Callable[..., Any], show: Callable[[Any], object], activity: str = "predicting"
) -> None:
    """Shows the result of `score(progress=...)`, even if that raises `IncompleteError`."""
    with terminal.showing_partial_result(show), terminal.progress_bar(activity) as progress:
        scores = score(progress=progress)
    show(scores)


def print_hypotheses(files: InputFiles, generate: Callable[..., Any], as_json: bool) -> None:
    """Prints each input's best text or, as JSON, all its hypotheses."""
    from kseq.data.results import best_outputs

    if as_json:
        print_predictions(files, generate, lambda _, hypotheses: _json_line(hypotheses))
    else:
        print_predictions(files, partial(map_result, best_outputs, generate), lambda _, text: text)


def _json_line(hypotheses: list["Hypothesis"]) -> str:
    """Returns one input's hypotheses as a line of JSON, without the fields that are None."""
    flags = ("truncated", "cut_short", "unspelt", "error")
    fields = ("text", "score", "raw_score", *flags, "confidence", "proven")
    results = [
        {name: value for name in fields if (value := getattr(hypothesis, name)) is not None}
        for hypothesis in hypotheses
    ]
    return json.dumps(results, ensure_ascii=False)


def print_text_scores(scores: "TextScores", as_json: bool) -> None:
    """Prints BLEU, chrF and the error rates, as a table or as JSON."""
    if as_json:
        print(json.dumps(dataclasses.asdict(scores)))
        return
    rows = {
        "outputs": str(scores.outputs),
        "BLEU": f"{scores.bleu:.2f}  {scores.bleu_signature}",
        "chrF": f"{scores.chrf:.2f}",
        "word error rate": f"{scores.word_error_rate:.2f}",
        "character error rate": f"{scores.character_error_rate:.2f}",
        "sequence error rate": f"{scores.sequence_error_rate:.2f}",
    }
    terminal.print_table(rows)
