"""Pairs of text that stay on the disk."""

import copy
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kseq.data.files import PathLike
from kseq.data.pairs import pairs_in
from kseq.data.text import Lines

Paths: TypeAlias = PathLike | Sequence[PathLike]


class Sample(NamedTuple):
    """Some pairs, and how many there are in all."""

    pairs: list[tuple[str, str]]
    total: int


class PairFiles:
    """The files that `read_pairs` takes, for a corpus larger than memory.

    `Seq2Seq.for_data`, `fit` and `evaluate` take it in place of sources and targets. A pass over
    it gives the pair on each line, which is `("", "")` where there is none.

    Args:
        path: A file of sources, or of whole pairs; or a list of such files.
        target_path: The file of targets, or one for each file of sources.
        encoding: By default, what the first megabyte of each file shows.
    """

    def __init__(
        self, path: Paths, target_path: Paths | None = None, encoding: str | None = None
    ) -> None:
        sides = [
            [paths] if isinstance(paths, str | os.PathLike) else list(paths)
            for paths in (path, target_path)
            if paths is not None
        ]
        if not sides[0]:
            raise ValueError("The list of files is empty.")
        if len(sides[0]) != len(sides[-1]):
            raise ValueError(
                f"There are {len(sides[0])} files of sources but {len(sides[1])} of targets."
            )
        self._parts = [
            [(one, Lines(one, encoding)) for one in part] for part in zip(*sides, strict=True)
        ]
        self._left_out: frozenset[str] = frozenset()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for part in self._parts:
            for pair in pairs_in(part):
                yield ("", "") if pair[0].strip() in self._left_out else pair

    def sample(self, size: int) -> Sample:
        """A fair draw of at most `size` pairs, which is the same every time. It takes one pass."""
        chance, chosen, total = random.Random(0), [], 0
        for total, pair in enumerate((pair for pair in self if any(pair)), 1):
            if total <= size:  # Vitter (1985), algorithm R.
                chosen.append(pair)
            elif (place := int(chance.random() * total)) < size:
                chosen[place] = pair
        return Sample(chosen, total)

    def without(self, sources: Iterable[str]) -> "PairFiles":
        """The same files less every pair with one of `sources`, such as those that validate."""
        rest = copy.copy(self)
        rest._left_out = self._left_out | {source.strip() for source in sources}
        return rest
