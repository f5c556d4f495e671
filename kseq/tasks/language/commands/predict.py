"""`kseq predict` for a language model: continuations, a chat, words or replies."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from kseq.cli import printing, terminal
from kseq.cli.command import flag, refuse_options
from kseq.cli.commands.predict import Predict
from kseq.data.incomplete import IncompleteError
from kseq.data.text import read_lines
from kseq.tasks.seq2seq import commands as seq2seq_commands


def predict(command: Predict, model: Any) -> None:
    """Prints the continuation of each line, or what the options ask for in its place."""
    uses = command.options_given("chat", "suggest", "complete", "replies")
    if len(uses) > 1:
        raise ValueError(f"{' and '.join(map(flag, uses))} exclude each other. Give one.")
    if command.system is not None and not command.chat:
        raise ValueError("--system is for a --chat.")
    if not hasattr(model, "conversation"):
        refuse_options(model, **command.options_given("chat", "complete", "replies"))
    if uses and not command.chat:
        _print_lists(command, model)
    elif hasattr(model, "conversation"):
        _print_answers(command, model)
    else:
        seq2seq_commands.predict(command, model)


def _print_answers(command: Predict, model: Any) -> None:
    """Prints a Transformer's answers, as they are written unless their scores are wanted."""
    seed = None if command.search else command.seed  # Otherwise the new search has it.
    is_job = command.chat or seed is not None
    if not (is_job or hasattr(model, "file")):
        return seq2seq_commands.predict(command, model)  # Keras searches a whole batch at once.
    if given := command.options_given("prefix", "num_results"):
        raise ValueError(
            f"{flag(next(iter(given)))} is not for a --chat, a --seed or a Transformer's file."
        )
    if command.chat:
        _print_streams(command, model.conversation(command.system, seed=seed or 0).stream)
    elif is_job or not command.json:
        _print_streams(command, partial(model.stream, seed=seed or 0))
    else:
        printing.print_hypotheses(_files(command), model.generate, as_json=True)


def _files(command: Predict) -> printing.InputFiles:
    return [(path, read_lines(path, encoding=command.encoding)) for path in command.paths]


def _print_lists(command: Predict, model: Any) -> None:
    """Prints each line's best words, or its best reply."""
    if command.replies:
        command.refuse_search("--replies", "prefix")
        replies, count = command.read_optional_lines(command.replies), command.num_results or 1
        find = partial(model.reply, replies=replies, num_results=count)
    else:
        command.refuse_search(
            "--suggest" if command.suggest else "--complete", "prefix", "num_results"
        )
        method = model.suggest if command.suggest else model.complete
        find = partial(method, num_results=command.suggest or command.complete)

    def as_line(line: str, found: list[Any]) -> str:
        if command.json:
            records = [asdict(one) if command.replies else one._asdict() for one in found]
            return json.dumps(records, ensure_ascii=False)
        return " ".join(one.text if command.replies else one.word for one in found)

    printing.print_predictions(_files(command), find, as_line)


def _print_streams(command: Predict, stream: Callable[[str], Iterable[str]]) -> None:
    """Prints each line's answer as it is written. Only a terminal gets its line breaks."""
    from kseq.data.results import describe_input_errors

    errors: list[str | None] = []
    for line in _lines_as_typed(command):
        answer, error = "", None
        try:
            for piece in stream(line):
                answer += piece
                if not command.json:
                    print(_as_shown(piece), end="", flush=True)
        except IncompleteError as fault:
            error = str(fault)
        record = {"text": answer} | ({"error": error} if error else {})
        print(json.dumps([record], ensure_ascii=False) if command.json else "", flush=True)
        errors.append(error)
        if error and sys.stdin.isatty():
            terminal.say(f"kseq: {error}")
    for summary in describe_input_errors(errors):
        raise IncompleteError(summary)


def _as_shown(piece: str) -> str:
    lines = piece.split("\n") if sys.stdout.isatty() else [piece]
    return "\n".join(map(terminal.without_line_breaks, lines))


def _lines_as_typed(command: Predict) -> Iterator[str]:
    """Yields the inputs' lines. A chat on a terminal or a pipe gets each as soon as it ends."""
    for path in command.paths:
        if not (command.chat and path == "-" and not sys.stdin.seekable()):
            yield from read_lines(path, encoding=command.encoding)
            continue
        try:
            yield from io.TextIOWrapper(sys.stdin.buffer, command.encoding or "utf-8-sig")
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"Standard input: {error}. Give the right --encoding.") from None
