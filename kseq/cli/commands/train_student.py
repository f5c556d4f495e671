"""The options with which a `kseq train` command trains a student of another model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kseq.cli import loading, terminal
from kseq.cli.commands.train_examples import TrainOnExamples
from kseq.cli.file_options import Examples, FileOptions
from kseq.data.tables import TrainingColumns, has_table_suffix

if TYPE_CHECKING:
    from kseq.models.base import TaskModel


def _option(help: str, metavar: str) -> Any:
    """Returns an option that `--help` lists under "Distillation"."""
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Distillation")


@dataclass(frozen=True, kw_only=True)
class TrainsStudent(TrainOnExamples):
    """A training command whose `fit_examples` trains on what a teacher's `teach` returns.

    The command builds its model from the user's own rows, so the teacher's outputs never count
    towards `min_rows`. Validation is on true examples, which the teacher is not given.
    """

    teacher: Annotated[
        Path | None, _option("A trained model of this task, to learn from.", "M.keras")
    ] = None
    unlabelled: Annotated[
        str | None, _option("More inputs for the teacher to answer: lines, or a table.", "FILE")
    ] = None

    def new_model_options(self, *names: str) -> dict[str, Any]:
        if self.unlabelled is not None and self.teacher is None:
            raise ValueError("--unlabelled needs a --teacher, which answers those inputs.")
        if self.teacher is not None:
            loading.check_files_exist(str(self.teacher), self.unlabelled)
            loading.check_not_input(self.out, self.teacher)
        return super().new_model_options(*names)

    def load_teacher(self, task: str) -> Any:
        """Returns the model of `--teacher`. Raises `ValueError` unless it does `task`."""
        assert self.teacher is not None
        teacher = loading.load_keras_model(self.teacher, self.imports)
        if teacher.task != task:
            raise ValueError(
                f"{self.teacher} holds a model of the class {type(teacher).__name__}, whose task "
                f"is {teacher.task}. The teacher needs the student's task, {task}."
            )
        return teacher

    def read_inputs(self, path: str, options: FileOptions) -> list[Any]:
        """Returns a file's lines or, if it is a table, its inputs. Each task defines it."""
        raise NotImplementedError

    @cached_property
    def _unlabelled_inputs(self) -> list[Any]:
        """The inputs in `--unlabelled`. They are read once, as the file may be a pipe."""
        if self.unlabelled is None:
            return []
        # `--columns` and `--split` describe the training table, so they apply only if they can.
        columns = self.columns and TrainingColumns(self.columns)
        options = FileOptions(self.encoding, columns=columns)
        if has_table_suffix(self.unlabelled) and self.split:
            has_splits = options.open_table(self.unlabelled).has_columns(["split"])
            options = FileOptions(self.encoding, None, columns, self.split if has_splits else None)
        inputs = self.read_inputs(self.unlabelled, options)
        if not any(map(_letters, inputs)):
            raise ValueError(f"{terminal.file_name(self.unlabelled)} has no text.")
        return inputs

    def unlabelled_inputs(self, *known: Sequence[Any]) -> list[Any]:
        """Returns the inputs in `--unlabelled` that are not blank, and in none of `known`.

        A copy of a labelled input would be a second row that holds its text, or would let the
        student train on its validation data.
        """
        from kseq.data.batching.examples import InputSubset

        seen = {"", *(_letters(item) for inputs in known for item in inputs)}
        inputs = enumerate(self._unlabelled_inputs, 1)
        by_line = {line: item for line, item in inputs if _letters(item) not in seen}
        return InputSubset(by_line.values(), list(by_line))

    def training_examples(
        self, model: "TaskModel", training: Examples, validation: Examples
    ) -> Examples:
        if self.teacher is None:
            return training
        teacher = self.load_teacher(model.task)
        unlabelled = self.announce_teaching(training[0], validation[0])
        taught: Examples = teacher.teach(*training, unlabelled=unlabelled)
        return taught

    def announce_teaching(self, training: Sequence[Any], validation: Sequence[Any]) -> list[Any]:
        """Says how many inputs the teacher gets, and returns the unlabelled ones."""
        unlabelled = self.unlabelled_inputs(training, validation)
        message = f"The teacher gets {sum(map(bool, training)):,} labelled inputs"
        if self.unlabelled is not None:
            message += f" and {len(unlabelled):,} unlabelled ones"
        if copies := len(self.unlabelled_inputs()) - len(unlabelled):
            message += f", without {copies:,} that the training or validation data has too"
        terminal.say(f"{message}.")
        return unlabelled


def _letters(item: str | Sequence[str]) -> str:
    """Returns a text, or a list of words, without its white space and its case."""
    return "".join("".join(item).split()).casefold()
