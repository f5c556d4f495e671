"""Write the answers or the scores that there are, and only then name what they lack."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from kseq.cli import answering, terminal

if TYPE_CHECKING:
    from kseq.data.results import Hypothesis
    from kseq.metrics import TextScores


def answer_files(
    files: Sequence[tuple[str | None, list[Any]]],
    answer: Callable[..., list[Any]],
    as_line: Callable[[Any, Any], str],
) -> None:
    """Prints `as_line(input, result)` for each result of `answer(inputs, progress=...)`.

    Args:
        files: Each file's path and inputs. The path is None if the inputs name themselves.
    """
    from kseq.data.incomplete import IncompleteError

    faults = []
    for path, inputs in files:
        naming = terminal.naming(path) if path and len(files) > 1 else nullcontext()
        with naming, terminal.progress_bar("predicting") as progress:
            try:
                results = answer(inputs, progress=progress)
            except IncompleteError as error:
                results = error.result
                faults.append(f"{terminal.file_name(path)}: {error}" if path else str(error))
        for item, result in zip(inputs, results, strict=True):
            terminal.print_line(as_line(item, result))
    if faults:
        raise IncompleteError(" ".join(faults))


def show_scores(
    score: Callable[..., Any], show: Callable[[Any], object], activity: str = "predicting"
) -> None:
    """Shows the result of `score(progress=...)`, also if it then raises `IncompleteError`."""
    with terminal.showing_incomplete(show), terminal.progress_bar(activity) as progress:
        scores = score(progress=progress)
    show(scores)


def print_hypotheses(files: Any, generate: Callable[..., Any], as_json: bool) -> None:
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


def print_text_scores(scores: "TextScores", as_json: bool) -> None:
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
