"""Terms that must appear in a translation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kseq.data.files import PathLike
from kseq.data.inputs import tidy
from kseq.data.pairs.reading import pair_rows
from kseq.data.tables import TableFile

_UNSPACED = "\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef"  # Thai, Lao, Chinese and Japanese.
UNSPACED = re.compile(f"[{_UNSPACED}]")
_IN_URL = rf"""[^\s<>"“”„«»(){_UNSPACED}]"""
_PLACEHOLDER = re.compile(
    "|".join(
        [
            rf"(?:https?://|www\.)(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'\]])",
            r"(?<![A-Za-z\d._+-])[A-Za-z\d._+-]+@[A-Za-z\d-]+(?:\.[A-Za-z\d-]+)+",
            # As printf's, but not the middle of "50%discount".
            r"(?!(?<=\d)%[a-z]{3})%(?:\d+\$|\(\w+\))?[-+#,]?\d*(?:\.\d+)?[lhz]{0,2}[scdiufegxX@%]",
            r"\{\{ ?[\w.]+ ?\}\}|[$%]?\{[\w.]*(?:[:!][^{}\s]*)?\}",
        ]
    )
)


class Term(NamedTuple):
    start: int  # In the source's characters.
    stop: int
    target: str


class Glossary:
    """If a source has a term, its output has that term's translation.

    Source terms match as whole words, the longest first. One in capitals, as "US", matches only
    that; any other matches in any letter case.

    Args:
        terms: Each source term's translation.
        placeholders: Whether URLs, e-mail addresses and such as `%1$s` or `{name}` are terms,
            which translate to themselves.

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
        """Reads a table of terms and their translations, in any form that `read_pairs` takes."""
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
        if not all(isinstance(one, str) and one.strip() for one in (source, target)):
            raise ValueError(f"A term and its translation are text; got {source!r}, {target!r}.")
        key, target = _key(tidy(source, "source")), " ".join(target.split())
        key = key if key.isupper() else key.lower()
        self._longest = max(self._longest, len(key))
        if (other := self._targets.setdefault(key, target)) != target:
            raise ValueError(f"{source!r} has two translations, {other!r} and {target!r}.")

    def terms_in(self, text: str) -> list[Term]:
        found, start = [], 0
        marks = {one.start(): one[0] for one in _PLACEHOLDER.finditer(text) if self.placeholders}
        while start < len(text):
            term = next(self._terms_at(text, start, marks), None)
            found += [term] if term else []
            start = term.stop if term else start + 1
        return found

    def _terms_at(self, text: str, start: int, marks: Mapping[int, str]) -> Iterator[Term]:
        if start in marks:
            yield Term(start, start + len(marks[start]), marks[start])
        for stop in range(min(len(text), start + self._longest), start, -1):
            key = _key(text[start:stop])
            target = self._targets.get(key) or self._targets.get(key.lower())
            if target and _is_edge(text, start) and _is_edge(text, stop):
                yield Term(start, stop, target)


def missing_terms(terms: list[Term], output: str) -> list[Term]:
    """Those whose translation stands less often in `output` than it should."""
    wanted, lacking = Counter(term.target for term in terms), set()
    for target in sorted(wanted, key=len, reverse=True):
        spans = _spans(target, output)
        lacking |= {target} if len(spans) < wanted[target] else set()
        for start, stop in spans[: wanted[target]]:  # So that no shorter term counts a part of it.
            output = output[:start] + " " * (stop - start) + output[stop:]
    return [term for term in terms if term.target in lacking]


def _spans(target: str, text: str) -> list[tuple[int, int]]:
    """Of whole words, or of whole placeholders. At a text's start a word may have a capital."""
    if _PLACEHOLDER.fullmatch(target):
        return [one.span() for one in _PLACEHOLDER.finditer(text) if one[0] == target]
    pattern = f"{re.escape(target)}|^{re.escape(target[0].upper() + target[1:])}"
    spans = (one.span() for one in re.finditer(pattern, text))
    return [
        (start, stop) for start, stop in spans if _is_edge(text, start) and _is_edge(text, stop)
    ]


def _key(term: str) -> str:
    return term.replace("’", "'")


def _is_edge(text: str, place: int) -> bool:
    """Whether no word goes on across `place`. Marks, such as Devanagari's vowels, are letters."""
    sides = text[place - 1 : place + 1]
    letters = [one for one in sides if unicodedata.category(one)[0] in "LMN"]
    return not place or len(letters) < 2 or bool(UNSPACED.search(sides))
