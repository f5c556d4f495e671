"""Selects the rows of chosen splits from a table that holds several splits."""

import re

from kseq.data.files import PathLike

_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing|[ab])?|dev(el|elopment|test)?|val(id|idate|idation)?|eval(uation)?"
    r"|h[eo]ld.?out)(set|data)?(?![a-z])|^tests$"  # A sheet "Blood tests" is not a split.
)


class SplitFilter:
    """A filter on split names, which keeps test data from being trained on by accident.

    Args:
        path: The table's file, for error messages.
        split: The names to keep, separated by commas. If there are none, all rows are kept.
        allow_all: Whether held-out rows may be mixed with others when no `split` is given.
    """

    def __init__(self, path: PathLike, split: str | None, allow_all: bool) -> None:
        self._path, self._allow_all = path, allow_all
        self._chosen = {name.strip().lower() for name in split.split(",")} if split else set()
        self._seen: set[str] = set()

    def keep(self, name: str) -> bool:
        """Records a row's split, and returns whether the row is to be kept.

        Raises:
            ValueError: If held-out rows would be mixed with others, and that is not allowed.
        """
        name = name.strip().lower()
        if name not in self._seen:
            self._seen.add(name)
            self._check_unmixed()
        return name in self._chosen or not self._chosen

    def check_chosen_exist(self) -> None:
        """Raises `ValueError` if a chosen split has not occurred in any row."""
        if missing := self._chosen - self._seen:
            raise ValueError(
                f"{self._path} has no rows of the split {min(missing)!r}. "
                f"Its splits: {self._listing()}."
            )

    def _check_unmixed(self) -> None:
        """Raises `ValueError` if a held-out split is being read with another one, unasked."""
        if self._chosen or self._allow_all or len(self._seen) < 2:
            return
        if any(map(_HELD_OUT.search, self._seen)):
            raise ValueError(
                f"{self._path} has rows of several splits, such as {self._listing()}. Choose with "
                "--split, as in --split train, or for validation data with --valid-split."
            )

    def _listing(self) -> str:
        """Returns the names of the splits seen so far, as text for an error message."""
        return ", ".join(sorted(self._seen - {""}))[:200] or "none"
