"""Bring the signatures in docs/public-api.txt up to date: `python -m tests.api`.

To publish a name, add it to that file first, with `()` if users call it.
"""

import inspect
import pkgutil
import re
from pathlib import Path

import typer

from kseq.cli.main import app

LISTING = Path(__file__).parents[1] / "docs" / "public-api.txt"


def listed(start):
    return [line for line in LISTING.read_text("utf-8").splitlines() if line.startswith(start)]


def name_in(line):
    return line.partition("(")[0]


def _has_attribute(owner, name):
    """Itself, or its instances: by an annotation, or by an assignment in a method."""
    own = [one for one in getattr(owner, "__mro__", ()) if one.__module__.startswith("kseq")]
    sources = "".join(map(inspect.getsource, own))
    return hasattr(owner, name) or re.search(
        rf"^    {name}:|self\.{name}\b[^=\n(]* = ", sources, re.M
    )


def described(line):
    """The line as the code has it. One with no brackets is an attribute, or a class of results."""
    name = name_in(line)
    if name == line:
        owner, _, attribute = name.rpartition(".")
        assert _has_attribute(pkgutil.resolve_name(owner), attribute), f"{name} is gone."
        return name
    found = pkgutil.resolve_name(name)
    # A Keras layer's __new__ takes anything.
    is_made_by_init = inspect.isclass(found) and not issubclass(found, tuple)
    parameters = inspect.signature(found.__init__ if is_made_by_init else found).parameters
    bare = [one.replace(annotation=one.empty) for one in parameters.values() if one.name != "self"]
    return re.sub(r" at 0x\w+", "", f"{name}{inspect.Signature(bare)}")


def commands(command=None, name="kseq"):
    """Each command with its arguments, in order, and its flags."""
    command = command or typer.main.get_command(app)
    if hasattr(command, "commands"):
        return [
            line for n, one in command.commands.items() for line in commands(one, f"{name} {n}")
        ]
    arguments = [one.name.upper() for one in command.params if one.param_type_name == "argument"]
    flags = [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
    return [" ".join([name, *arguments, *sorted(flag for flag in flags if flag.startswith("-"))])]


if __name__ == "__main__":
    names = [described(line) for line in listed("kseq.")]
    LISTING.write_text("\n".join([*listed("#"), *names, *commands(), ""]), "utf-8")
