"""Glossaries: terms that must appear in a translation."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from kseq.data.files import PathLike
from kseq.data.inputs import tidy_text
from kseq.text import ops
from kseq.text.characters import Characters
from kseq.text.ops import Tensor
from kseq.text.strings import Phrases, StringTable
from kseq.text.unicode import SPACE
from kseq.text.vectors import (
    as_int,
    gather,
    greedy_starts,
    indices_of,
    mask_of,
    previous_true,
    sum_between,
)


class Glossary:
    """A list of terms whose translations must appear in the output if the source has them.

    Source terms match as whole words, the longest first. A term in capitals, such as "US", matches
    only in capitals; any other matches in any letter case.

    Args:
        terms: Each source term's translation.
        placeholders: Whether to keep placeholders, URLs, tags and the like unchanged too, as a
            translator does without a glossary.
    """

    def __init__(self, terms: Mapping[str, str] | None = None, placeholders: bool = True) -> None:
        if not isinstance(terms, Mapping | None):
            raise ValueError(f"A glossary is a dict such as {{'dog': 'Hund'}}, not {terms!r:.60}.")
        self.placeholders = placeholders
        self._targets: dict[str, str] = {}
        self._by_task: Mapping[int, Mapping[str, str]] = {}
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
        # An exported file starts sooner without these.
        from kseq.data.pairs.reading import pair_rows
        from kseq.data.tables import TableFile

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
        key, target = tidy_term(source).replace("’", "'"), tidy_term(target)
        key = key if key.isupper() else lower_case(key)
        if (existing := self._targets.setdefault(key, target)) != target:
            raise ValueError(f"{source!r} has two translations, {existing!r} and {target!r}.")

    @property
    def has_terms(self) -> bool:
        """Whether the glossary lists any term."""
        return bool(self._targets)

    def with_task_terms(self, by_task: Mapping[int, Mapping[str, str]]) -> "Glossary":
        """Returns a copy with more terms, which apply to one task each and yield to its own.

        Such a term matches in any letter case only if it has no capital.
        """
        glossary = Glossary(self._targets, self.placeholders)
        glossary._by_task = by_task
        return glossary

    def find_terms(
        self, text: Characters, may_cover: Tensor, is_edge: Tensor, task: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Finds terms from left to right, that lie within `may_cover` and between two `is_edge`.

        With a `task`, it finds that task's terms too.

        Returns:
            For each byte: whether it is in a term; whether it starts one; and the index of that
                term's translation in `translations`.
        """
        spaced = Characters(ops.where(text.are_among("\t\n\r"), SPACE, text.text))
        sizes, targets = _longest_in_any_case(self._terms, spaced)
        is_own, positions = sizes > 0, indices_of(sizes)
        for number, terms in () if task is None else self._task_terms.items():
            task_sizes, task_targets = _longest_in_any_case(terms, spaced)
            applies = ops.equal(task, number) & ops.equal(
                sum_between(is_own, positions, positions + task_sizes), 0
            )
            applies &= task_sizes > 0
            sizes = ops.where(applies, task_sizes, sizes)
            targets = ops.where(applies, task_targets, targets)
        fits = ops.equal(sum_between(~may_cover, positions, positions + sizes), 0)
        sizes *= as_int(fits & is_edge & gather(is_edge, positions + sizes))
        starts = mask_of(greedy_starts(sizes), sizes)
        firsts = previous_true(starts)
        return gather(sizes, firsts) > 0, starts, gather(targets, firsts)

    def find_translations(self, text: Characters) -> tuple[Tensor, Tensor]:
        """Returns the size and the index of the longest translation at each byte, or 0 and -1.

        At the start of the text, a translation may have a capital.
        """
        sizes, targets = self._found.longest_matches(text)
        is_first = ops.equal(indices_of(sizes), text.offsets)
        lower_sizes, lower = self._found.longest_matches(
            text, ops.where(is_first, text.lower, text.text)
        )
        return ops.maximum(sizes, lower_sizes), ops.where(lower_sizes > sizes, lower, targets)

    def find_copies(self, text: Characters) -> tuple[Tensor, Tensor]:
        """Returns as `find_translations` does the terms such as "Wi-Fi" that were only copied."""
        return self._copyable.longest_matches(text, text.lower)

    @cached_property
    def translations(self) -> StringTable:
        """The distinct translations."""
        return StringTable([target.encode() for target in self._indices] or [b""])

    @cached_property
    def _indices(self) -> dict[str, int]:
        lists = self._targets, *self._by_task.values()
        distinct = dict.fromkeys(target for terms in lists for target in terms.values())
        return {target: n for n, target in enumerate(distinct)}

    @cached_property
    def _found(self) -> Phrases:
        return Phrases(self._indices)

    @cached_property
    def _terms(self) -> Phrases:
        return self._phrases(self._targets)

    @cached_property
    def _task_terms(self) -> dict[int, Phrases]:
        return {task: self._phrases(terms) for task, terms in self._by_task.items()}

    def _phrases(self, terms: Mapping[str, str]) -> Phrases:
        """Returns the phrases that find `terms`, each with the index of its translation."""
        indices = {source: self._indices[target] for source, target in terms.items()}
        for plain, typeset in ("'’", " \N{NO-BREAK SPACE}"):
            indices |= {source.replace(plain, typeset): n for source, n in indices.items()}
        return Phrases(indices)

    @cached_property
    def _copyable(self) -> Phrases:
        # A plain word in an output may be another language's word that only looks the same.
        terms = self._targets.items()
        return Phrases({term.lower(): self._indices[x] for term, x in terms if not term.isalpha()})

    def get_config(self) -> dict[str, Any]:
        """Describes the glossary, for a file's manifest.

        Returns:
            The constructor's arguments, as JSON values.
        """
        return {"terms": dict(self._targets), "placeholders": self.placeholders}


def tidy_term(term: str) -> str:
    """Returns `term` as a source would have it, with one space between its words."""
    return " ".join(tidy_text(term, "source").split())


def lower_case(term: str) -> str:
    """Lowers `term` as a graph does, which leaves the letters whose size would change."""
    return "".join(c.lower() if len(c.lower().encode()) == len(c.encode()) else c for c in term)


def _longest_in_any_case(terms: Phrases, text: Characters) -> tuple[Tensor, Tensor]:
    """Returns `terms.longest_matches` in the text as it is, or else in its lower case."""
    sizes, targets = terms.longest_matches(text, text.lower)
    exact_sizes, exact_targets = terms.longest_matches(text)
    return ops.maximum(sizes, exact_sizes), ops.where(exact_sizes >= sizes, exact_targets, targets)


def as_glossary(terms: Glossary | Mapping[str, str] | None) -> Glossary | None:
    """Returns a dictionary of terms as a `Glossary`. A glossary or None is returned as it is."""
    return terms if isinstance(terms, Glossary | None) else Glossary(terms)
