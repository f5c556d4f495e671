"""Write the answers or the scores that there are, and only then name what they lack."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from kseq.cli import terminal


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
