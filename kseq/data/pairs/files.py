"""Parallel text that is read from the disk on each pass, for corpora larger than memory."""

import copy
import itertools
import os
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kseq.data.batching.splits import held_out_rank
from kseq.data.files import PathLike
from kseq.data.pairs.reading import PairReader
from kseq.data.text import is_pipe

Paths: TypeAlias = PathLike | Sequence[PathLike]


class Sample(NamedTuple):
    """A sample of a corpus.

    Attributes:
        pairs: The sampled sources and targets.
        total: The number of pairs in the whole corpus.
    """

    pairs: list[tuple[str, str]]
    total: int


class PairFiles:
    """The files that `read_pairs` takes, for a corpus larger than memory.

    `Seq2Seq.for_data`, `fit` and `evaluate` take it in place of sources and targets. A pass over
    it gives the pair on each line, which is `("", "")` where there is none.

    Args:
        path: A file of sources, or of whole pairs; or a list of such files.
        target_path: The file of targets, or one for each file of sources.
        columns: The names of a table's source and target columns, as "en,de".
        split: The value of the column `split` whose rows are kept.
        encoding: The encoding of text files. By default it is detected.
        sheet: The one sheet of a workbook to read.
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
        sources, targets = _as_list(path), [] if target_path is None else _as_list(target_path)
        if not sources:
            raise ValueError("The list of files is empty.")
        if target_path is not None and len(sources) != len(targets):
            counts = f"{len(sources)} files of sources but {len(targets)} of targets"
            raise ValueError(f"There are {counts}.")
        for pipe in filter(is_pipe, sources + targets):
            raise ValueError(f"{pipe} is a pipe, which can be read only once. Name a file.")
        self._readers = [
            PairReader(source, target, columns, split, encoding, sheet)
            for source, target in itertools.zip_longest(sources, targets)
        ]
        self._held_out: frozenset[bytes] = frozenset()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for reader in self._readers:
            for pair in reader:
                is_held = self._held_out and held_out_rank(pair[0]) in self._held_out
                yield ("", "") if is_held else pair

    def sample(self, size: int) -> Sample:
        """Draws a uniform sample in one pass. It is the same on every call.

        Args:
            size: The most pairs to draw.

        Returns:
            A record of the drawn `pairs`, and the `total` number of pairs in the files.
        """
        rng, chosen, total = random.Random(0), [], 0
        for total, pair in enumerate((pair for pair in self if any(pair)), 1):
            if total <= size:  # Vitter (1985), algorithm R.
                chosen.append(pair)
            elif (slot := int(rng.random() * total)) < size:
                chosen[slot] = pair
        return Sample(chosen, total)

    def hold_out(self, count: int = 2000) -> tuple["PairFiles", tuple[list[str], list[str]]]:
        """Splits off validation pairs.

        Every pair with a held-out source is left out of training, so at most 5% of the sources
        are taken. After lines are added to the files, few training pairs become validation pairs.

        Args:
            count: The most pairs to hold out.

        Returns:
            The `PairFiles` to train on, and `(sources, targets)` for `validation_data`.
        """
        drawn, enough = {}, 20 * count
        for source, target in self:
            if source.strip():
                drawn[held_out_rank(source)] = source.strip(), target
            if len(drawn) > 2 * enough:  # Memory does not grow with the corpus.
                drawn = dict(sorted(drawn.items())[:enough])
        ranks = sorted(drawn)[: min(count, len(drawn) // 20)]
        training = copy.copy(self)
        training._held_out = self._held_out.union(ranks)
        return training, ([drawn[rank][0] for rank in ranks], [drawn[rank][1] for rank in ranks])


def _as_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)
