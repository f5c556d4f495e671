"""The commands' table, and how a command ends."""

import os
import platform
import sys
from collections.abc import Sequence

import typer

from kseq.cli import commands, making, terminal, train

app = typer.Typer(
    help="Train a sequence model, and ship it as one .tflite file.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(train.app, name="train")
app.command("import")(making.import_checkpoint)
app.command()(making.calibrate)
app.command()(making.ensemble)
for command in (commands.export, commands.predict, commands.evaluate, commands.inspect):
    app.command()(command)


def main() -> None:
    """Run the command line as a process of its own."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves its faster kernels off on CPUs without AVX-512.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if not os.environ.get("KSEQ_DEBUG"):
        terminal.silence_libraries()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status. A user's mistake is one line and 2."""
    try:
        status = app(_spread_valid(arguments or ["--help"]), "kseq", standalone_mode=False)
        return int(status or 0)
    except typer.TyperException as error:
        message = f"{error.format_message()} See --help."
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        if os.environ.get("KSEQ_DEBUG"):
            raise
        message = _explain(error)
    print(f"kseq: {' '.join(message.split())}", file=sys.stderr)
    return 2


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    if isinstance(error, ModuleNotFoundError):
        return f"{error}. This command needs it: install kseq with its dependencies."
    return str(error)


def _spread_valid(arguments: Sequence[str]) -> list[str]:
    """`--valid a b` as `--valid a --valid b`: Typer has no option of one or two values."""
    spread = list(arguments)
    for place, argument in reversed(list(enumerate(arguments[:-2]))):
        if argument == "--valid" and not arguments[place + 2].startswith("-"):
            spread.insert(place + 2, "--valid")
    return spread
