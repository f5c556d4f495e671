"""Pairs of text that stay on the disk."""

import copy
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kseq.data.files import PathLike
from kseq.data.pairs.reading import Corpus
from kseq.data.text import is_pipe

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
        columns, split, encoding, sheet: As for `read_pairs`.
    """

    def __init__(
        self,
        path: Paths,
        target_path: Paths | None = None,
        *,
        columns: str | Sequence[str] | None = None,
        split: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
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
        for pipe in filter(is_pipe, itertools.chain(*sides)):
            raise ValueError(f"{pipe} is a pipe, which can be read only once. Name a file.")
        targets = sides[1] if len(sides) > 1 else []
        self._parts = [
            Corpus(source, target, columns, split, encoding, sheet)
            for source, target in itertools.zip_longest(sides[0], targets)
        ]
        self._left_out: frozenset[str] = frozenset()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for part in self._parts:
            for pair in part:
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

    def hold_out(self, count: int = 2000) -> tuple["PairFiles", tuple[list[str], list[str]]]:
        """The files to train on, and `validation_data` of at most `count` pairs that they lack.

        They lack other pairs with the same sources too, so no more than 5% of these are taken.
        """
        drawn = {source.strip(): target for source, target in self.sample(20 * count).pairs}
        drawn.pop("", None)
        sources = random.Random(0).sample(list(drawn), len(drawn) // 20)
        rest = copy.copy(self)
        rest._left_out = self._left_out.union(sources)
        return rest, (sources, [drawn[source] for source in sources])
