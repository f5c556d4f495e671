"""The commands' table, and how a command ends."""

import os
import platform
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from kseq import registry
from kseq._version import __version__
from kseq.cli import streams, terminal
from kseq.cli.commands import evaluate, export, inspect, making, predict

_MISTAKES = (ValueError, OSError, ImportError, FloatingPointError, MemoryError)
_CLOSED_PIPE, _INTERRUPTED = 1, 130  # As Typer's own.

app = typer.Typer(
    help="Train a sequence model, and ship it as one .tflite file.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
train = typer.Typer(
    help="Train a model for a task. Run a command again after a kill, and it resumes."
)
for commands in registry.import_from_each_task("commands"):
    for name, command in getattr(commands, "TRAIN", {}).items():
        command.register(train, name)
app.add_typer(train, name="train")
making.Import.register(app, "import")
making.Calibrate.register(app, "calibrate")
registry.find("seq2seq", "commands.MakeEnsemble").register(app, "ensemble")
export.Export.register(app, "export")
predict.Predict.register(app, "predict")
evaluate.Evaluate.register(app, "evaluate")
inspect.Inspect.register(app, "inspect")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kseq {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show it, and stop.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line as a process of its own."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves its faster kernels off on CPUs without AVX-512.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    streams.open_missing()
    if not os.environ.get("KSEQ_DEBUG"):
        terminal.silence_libraries()
    streams.guard()
    status = run(sys.argv[1:])
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would show the libraries' clean-up.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status. A user's mistake is one line and 2."""
    try:
        status = app(_spread_valid(arguments or ["--help"]), "kseq", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:
        return _CLOSED_PIPE
    except (Exception, KeyboardInterrupt) as error:
        if _is_interrupt(error):
            return _INTERRUPTED
        if isinstance(error, typer.TyperException):
            message = f"{_as_sentence(error.format_message())} See --help."
        elif os.environ.get("KSEQ_DEBUG") or not isinstance(error, _MISTAKES):
            raise
        else:
            message = _explain(error)
    print(f"kseq: {' '.join(message.split())}", file=sys.stderr)
    return 2


def _as_sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def _is_interrupt(error: BaseException | None) -> bool:
    """A library may turn Ctrl-C into an error of its own, above all while it is imported."""
    if error is None:
        return False
    return isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__)


def _explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Give less at once, or use a smaller model or beam."
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    if isinstance(error, ModuleNotFoundError):
        return f"{error}. This command needs it: install kseq with its dependencies."
    return str(error)


def _spread_valid(arguments: Sequence[str]) -> list[str]:
    """`--valid a b` as `--valid a --valid b`: Typer has no option of several values.

    That is only after the training files, as `b` may otherwise be one of those.
    """
    if arguments[0] != "train" or "".join(arguments[2:3]).startswith("--"):
        return list(arguments)
    spread: list[str] = []
    for argument in arguments:
        if spread[-2:-1] == ["--valid"] and not argument.startswith("-"):
            spread.append("--valid")
        spread.append(argument)
    return spread
