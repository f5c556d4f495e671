"""Choose the rows of one split from a table that also holds the others."""

import re

from kseq.data.files import PathLike

_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing|[ab])?|dev(el|elopment|test)?|val(id|idate|idation)?|eval(uation)?"
    r"|h[eo]ld.?out)(set|data)?(?![a-z])|^tests$"  # A sheet "Blood tests" is not a split.
)


class Splits:
    """Chooses rows by the name of their split, so that no test data is trained on unasked.

    Args:
        split: The names to keep, between commas. Without any, all rows are kept, and held-out
            ones among others are refused unless `allow_all`.
    """

    def __init__(self, path: PathLike, split: str | None, allow_all: bool) -> None:
        self._path, self._allow_all = path, allow_all
        self._chosen = {name.strip().lower() for name in split.split(",")} if split else set()
        self._seen: set[str] = set()

    def keep(self, name: str) -> bool:
        name = name.strip().lower()
        if name not in self._seen:
            self._seen.add(name)
            self._check_unmixed()
        return name in self._chosen or not self._chosen

    def check_found(self) -> None:
        if missing := self._chosen - self._seen:
            raise ValueError(
                f"{self._path} has no rows of the split {min(missing)!r}. "
                f"Its splits: {self._known()}."
            )

    def _check_unmixed(self) -> None:
        if self._chosen or self._allow_all or len(self._seen) < 2:
            return
        if any(map(_HELD_OUT.search, self._seen)):
            raise ValueError(
                f"{self._path} has rows of several splits, such as {self._known()}. Choose with "
                "--split, as in --split train, or for validation data with --valid-split."
            )

    def _known(self) -> str:
        return ", ".join(sorted(self._seen - {""}))[:200] or "none"
