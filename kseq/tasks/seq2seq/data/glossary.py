"""Glossaries: terms that must appear in a translation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kseq.data.files import PathLike
from kseq.data.inputs import tidy_text
from kseq.data.pairs.reading import pair_rows
from kseq.data.tables import TableFile

_UNSPACED = "\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef"  # Thai, Lao, Chinese and Japanese.
UNSPACED = re.compile(f"[{_UNSPACED}]")
_IN_URL = rf"""[^\s<>"“”„«»(){_UNSPACED}]"""
_PLACEHOLDER_PATTERNS = [
    rf"(?:https?://|www\.)(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'\]])",
    r"(?<![A-Za-z\d._+-])[A-Za-z\d._+-]+@[A-Za-z\d-]+(?:\.[A-Za-z\d-]+)+",
    # A printf field, but not the middle of "50%discount".
    r"(?!(?<=\d)%[a-z]{3})%(?:\d+\$|\(\w+\))?[-+#,]?\d*(?:\.\d+)?[lhz]{0,2}[scdiufegxX@%]",
    r"\{\{ ?[\w.]+ ?\}\}|[$%]?\{[\w.]*(?:[:!][^{}\s]*)?\}",
]
_PLACEHOLDER = re.compile("|".join(_PLACEHOLDER_PATTERNS))


class Term(NamedTuple):
    """A term in a source: its range of characters there, and its required translation."""

    start: int
    stop: int
    target: str


class Glossary:
    """A list of terms whose translations must appear in the output if the source has them.

    Source terms match as whole words, the longest first. A term in capitals, such as "US", matches
    only in capitals; any other matches in any letter case.

    Args:
        terms: Each source term's translation.
        placeholders: Whether URLs, e-mail addresses and fields such as `%1$s` or `{name}` are
            terms, which translate to themselves.

    >>> [term.target for term in Glossary({"dog": "Köter"}).terms_in("Dog %1$s has dogs.")]
    ['Köter', '%1$s']
    """

    def __init__(self, terms: Mapping[str, str] | None = None, placeholders: bool = True) -> None:
        if not isinstance(terms, Mapping | None):
            raise ValueError(f"A glossary is a dict such as {{'dog': 'Hund'}}, not {terms!r:.60}.")
        self.placeholders = placeholders
        self._targets: dict[str, str] = {}
        self._longest = 0
        for source, target in (terms or {}).items():
            self._add(source, target)

    @classmethod
    def read(
        cls,
        path: PathLike,
        *,
        columns: str | Sequence[str] | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        placeholders: bool = True,
    ) -> "Glossary":
        """Reads a table of terms and their translations, in any form that `read_pairs` takes.

        Args:
            path: The file to read.
            columns: The names of the columns of terms and of translations, as for `read_pairs`.
            encoding: The file's text encoding, as for `read_pairs`.
            sheet: The sheet to read, if the file is a workbook.
            placeholders: As for the constructor.

        Returns:
            The glossary.

        Raises:
            ValueError: If the file has no terms, or a term has no translation or two.
        """
        glossary = cls(placeholders=placeholders)
        for row in pair_rows(TableFile(path, encoding, sheet), columns):
            try:
                if "".join(row.cells).strip():
                    glossary._add(*row.cells)
            except ValueError as error:
                raise ValueError(f"{row.location}: {error}") from error
        if not glossary._targets:
            raise ValueError(f"{path} has no terms: it is empty.")
        return glossary

    def _add(self, source: str, target: str) -> None:
        """Adds a term. Raises `ValueError` if it already has another translation."""
        if not all(isinstance(text, str) and text.strip() for text in (source, target)):
            raise ValueError(f"A term and its translation are text; got {source!r}, {target!r}.")
        key, target = _lookup_key(tidy_text(source, "source")), " ".join(target.split())
        key = key if key.isupper() else key.lower()
        self._longest = max(self._longest, len(key))
        if (existing := self._targets.setdefault(key, target)) != target:
            raise ValueError(f"{source!r} has two translations, {existing!r} and {target!r}.")

    def terms_in(self, text: str) -> list[Term]:
        """Returns the terms in `text` from left to right, without overlaps."""
        terms, start = [], 0
        matches = _PLACEHOLDER.finditer(text) if self.placeholders else ()
        fields = {match.start(): match[0] for match in matches}
        while start < len(text):
            term = next(self._terms_at(text, start, fields), None)
            terms += [term] if term else []
            start = term.stop if term else start + 1
        return terms

    def _terms_at(self, text: str, start: int, fields: Mapping[int, str]) -> Iterator[Term]:
        """Yields the terms that begin at `start`: any placeholder first, then by falling length."""
        if start in fields:
            yield Term(start, start + len(fields[start]), fields[start])
        for stop in range(min(len(text), start + self._longest), start, -1):
            key = _lookup_key(text[start:stop])
            target = self._targets.get(key) or self._targets.get(key.lower())
            if target and _is_boundary(text, start) and _is_boundary(text, stop):
                yield Term(start, stop, target)


def missing_terms(terms: list[Term], output: str) -> list[Term]:
    """Returns the `terms` whose translation occurs less often in `output` than it should."""
    counts, missing = Counter(term.target for term in terms), set()
    for target in sorted(counts, key=len, reverse=True):
        spans = _find_spans(target, output)
        missing |= {target} if len(spans) < counts[target] else set()
        for start, stop in spans[: counts[target]]:  # Blanked, or a shorter term could match it.
            output = output[:start] + " " * (stop - start) + output[stop:]
    return [term for term in terms if term.target in missing]


def _find_spans(target: str, text: str) -> list[tuple[int, int]]:
    """Returns the spans where `target` occurs in `text` as whole words, or a whole placeholder.

    At the start of the text, it may have a capital.
    """
    if _PLACEHOLDER.fullmatch(target):
        return [match.span() for match in _PLACEHOLDER.finditer(text) if match[0] == target]
    pattern = f"{re.escape(target)}|^{re.escape(target[0].upper() + target[1:])}"
    spans = (match.span() for match in re.finditer(pattern, text))
    return [span for span in spans if all(_is_boundary(text, position) for position in span)]


def _lookup_key(term: str) -> str:
    """Returns `term` with straight apostrophes in place of curly ones."""
    return term.replace("’", "'")


def _is_boundary(text: str, position: int) -> bool:
    """Returns whether no word continues across `position`.

    Combining marks, such as Devanagari's vowels, count as letters.
    """
    sides = text[position - 1 : position + 1]
    letters = [char for char in sides if unicodedata.category(char)[0] in "LMN"]
    return not position or len(letters) < 2 or bool(UNSPACED.search(sides))
