"""A command is a dataclass of its options, so that commands share options by inheritance."""

import inspect
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer


class Only(frozenset[str]):
    """In an option's annotation: the tasks for which it means something."""

    def __new__(cls, *tasks: str) -> "Only":
        return super().__new__(cls, tasks)


@dataclass(frozen=True, kw_only=True)
class Command:
    """A subclass's docstring is its help."""

    def run(self) -> None:
        raise NotImplementedError

    @classmethod
    def register(cls, app: typer.Typer, name: str) -> None:
        def run(**options: Any) -> None:
            cls(**options).run()

        run.__signature__ = inspect.signature(cls)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.type for one in fields(cls)}
        app.command(name, help=cls.__doc__)(run)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the options `names` that are not at their default."""
        defaults = {one.name: one.default for one in fields(self)}
        return {name: value for name in names if (value := getattr(self, name)) != defaults[name]}

    def refuse_other_tasks(self, model: Any, task: str) -> None:
        for option in fields(self):
            notes = getattr(option.type, "__metadata__", ())
            is_foreign = any(isinstance(one, Only) and task not in one for one in notes)
            if is_foreign and self.given(option.name):
                is_negated = getattr(self, option.name) is False
                raise not_an_option(negated(option.name) if is_negated else option.name, model)


Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import", metavar="MODULE", help="A module or .py file with classes or a task of yours."
    ),
]


@dataclass(frozen=True, kw_only=True)
class ReadsFiles(Command):
    encoding: Annotated[
        str | None, typer.Option(help="Of the text files, such as cp1252.", show_default="found")
    ] = None
    imports: Imports = None

    def read_optional(self, path: str | None) -> list[str] | None:
        """Returns the lines of the file that an option names, or None if it was not given."""
        from kseq.data.text import read_lines

        return None if path is None else read_lines(path, encoding=self.encoding)


def flag(name: str) -> str:
    return "--beam" if name == "width" else f"--{name.replace('_', '-')}"


def negated(name: str) -> str:
    return "month_first" if name == "day_first" else f"no_{name}"


def not_an_option(name: str, model: Any) -> ValueError:
    return ValueError(f"{flag(name)} is not an option for a {type(model).__name__} model.")


def refuse(model: Any, **options: Any) -> None:
    """Options that were given, but mean nothing for this model."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise not_an_option(name, model)


def comma_separated(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def comma_separated_numbers(listed: str, flag: str, kind: type = float) -> list[Any]:
    try:
        return [kind(number) for number in comma_separated(listed)]
    except ValueError as error:
        raise ValueError(f"{flag} takes numbers with commas between, not {listed}.") from error
