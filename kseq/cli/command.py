"""The base class of commands, and helpers that check and parse their options.

A command is a dataclass whose fields are its options, so commands share options by inheritance.
"""

import inspect
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer

from kseq.data.text import read_lines


class Only(frozenset[str]):
    """A marker in an option's annotation that lists the tasks to which the option applies."""

    def __new__(cls, *tasks: str) -> "Only":
        return super().__new__(cls, tasks)


@dataclass(frozen=True, kw_only=True)
class Command:
    """The base class of commands. A subclass's docstring is its `--help` text."""

    def run(self) -> None:
        """Runs the command with the options in its fields."""
        raise NotImplementedError

    @classmethod
    def register(cls, app: typer.Typer, name: str) -> None:
        """Adds the command to `app` as `name`, with an option or argument for each field."""

        def run(**options: Any) -> None:
            cls(**options).run()

        run.__signature__ = inspect.signature(cls)  # type: ignore[attr-defined]
        run.__annotations__ = {field.name: field.type for field in fields(cls)}
        app.command(name, help=cls.__doc__)(run)

    def options_given(self, *names: str) -> dict[str, Any]:
        """Returns the values of those options in `names` that differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        return {name: value for name in names if (value := getattr(self, name)) != defaults[name]}

    def refuse_other_tasks(self, model: object, task: str) -> None:
        """Raises `ValueError` if an option was set that does not apply to `task`."""
        for field in fields(self):
            markers = getattr(field.type, "__metadata__", ())
            excluded = any(isinstance(marker, Only) and task not in marker for marker in markers)
            if excluded and self.options_given(field.name):
                is_off = getattr(self, field.name) is False
                raise unsupported_option(negated_name(field.name) if is_off else field.name, model)


Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import", metavar="MODULE", help="A module or .py file with classes or a task of yours."
    ),
]


@dataclass(frozen=True, kw_only=True)
class ReadsFiles(Command):
    """The options of every command that reads a user's files."""

    encoding: Annotated[
        str | None, typer.Option(help="Of the text files, such as cp1252.", show_default="found")
    ] = None
    imports: Imports = None

    def read_optional_lines(self, path: str | None) -> list[str] | None:
        """Returns the lines of the file that an option names, or None if it was not given."""
        return None if path is None else read_lines(path, encoding=self.encoding)


def flag(name: str) -> str:
    """Returns the command-line flag for a setting, such as `--min-rows` for `min_rows`."""
    return "--beam" if name == "width" else f"--{name.replace('_', '-')}"


def negated_name(name: str) -> str:
    """Returns the name of the flag that turns the boolean option `name` off."""
    return "month_first" if name == "day_first" else f"no_{name}"


def unsupported_option(name: str, model: object) -> ValueError:
    """Returns the error which says that the option `name` does not apply to `model`."""
    return ValueError(f"{flag(name)} is not an option for a {type(model).__name__} model.")


def refuse_options(model: object, **options: object) -> None:
    """Raises `ValueError` if any of `options`, which do not apply to `model`, was set."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise unsupported_option(name, model)


def split_commas(text: str | None) -> list[str]:
    """Returns the stripped, non-empty items of a comma-separated list."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def split_numbers(text: str, flag: str, kind: type = float) -> list[Any]:
    """Parses a comma-separated list of numbers. An error names the option as `flag`."""
    try:
        return [kind(number) for number in split_commas(text)]
    except ValueError as error:
        raise ValueError(f"{flag} takes numbers with commas between, not {text}.") from error
