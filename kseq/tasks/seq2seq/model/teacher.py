"""Sequence-level distillation, in which a student learns a teacher's outputs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kseq.data.batching.examples import InputSubset, Skipped, lines_of
from kseq.data.incomplete import allow_incomplete
from kseq.data.inputs import Item, as_items, as_pairs
from kseq.data.results import Hypothesis, Progress
from kseq.tasks.seq2seq.model.text_generator import TextGenerator

_CHUNK_SOURCES = 4096  # Hypotheses hold their attention, so a whole corpus's would fill the memory.
_TOLERANCE = 0.1  # Above that of training data, as every true pair is kept anyway.


class TaughtSources(InputSubset):
    """The sources that `teach` returns. Unlabelled ones have the lines after the last true pair.

    Attributes:
        own_rows: The user's own text: the true pairs, and each unlabelled source with no target.
    """

    def __init__(
        self, sources: Iterable[Item], lines: Sequence[int], own_rows: Sequence[tuple[Item, Item]]
    ) -> None:
        super().__init__(sources, lines)
        self.own_rows = own_rows


class Teacher(TextGenerator):
    """The base class of `Seq2Seq` and `Ensemble`, whose outputs can train a student."""

    def teach(
        self,
        x: Iterable[Item],
        y: Iterable[Item],
        unlabelled: Iterable[Item] = (),
        *,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> tuple[list[Item], list[Item]]:
        """Returns a student's pairs: the true ones, then each source with this model's output.

        A model's outputs are more regular than people's, so a small student learns them better,
        and needs no beam (Kim and Rush 2016, "Sequence-Level Knowledge Distillation").

        Args:
            x: The training sources. Hold the validation pairs out first.
            y: The true target of each source.
            unlabelled: More sources, which have no target. Blank ones and copies are left out.
            strict: Whether to raise `IncompleteError` if over a tenth of the sources get no whole
                output. Otherwise they get no second pair, and a warning names their lines.
            progress: A function that is called with the number of sources done, and the total.

        Returns:
            The sources and the targets. If `Seq2Seq.for_data` is given these lists as they are,
                it learns its vocabulary from the user's text alone, so that `min_rows` holds.
        """
        pairs, extra = as_pairs(x, y), as_items(unlabelled, "unlabelled")
        lines = list(lines_of(x, len(pairs)))
        last_line = max(lines, default=0)
        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
        labelled = zip(sources, lines, itertools.repeat(False))
        others = zip(extra, lines_of(unlabelled, len(extra)), itertools.repeat(True))
        distinct: dict[Any, tuple[Item, int, bool]] = {}
        for source, line, is_extra in itertools.chain(labelled, others):
            if key := tuple(source.split() if isinstance(source, str) else source):
                distinct.setdefault(key, (source, line, is_extra))

        advice = "Check the teacher and its length limits, or give strict=False (--no-strict)."
        skipped = Skipped("teacher's output", _TOLERANCE if strict else 1.0, advice=advice)
        outputs = self._best_hypotheses([source for source, _, _ in distinct.values()], progress)
        for (source, line, is_extra), best in zip(distinct.values(), outputs, strict=True):
            if fault := _fault(best):
                skipped.add(f"{'unlabelled ' * is_extra}line {line}", fault)
                continue
            skipped.used += 1
            sources.append(source)
            targets.append(best.output)
            lines.append(line + last_line * is_extra)
        skipped.finish()
        pairs += [(source, "") for source, _, is_extra in distinct.values() if is_extra]
        return TaughtSources(sources, lines, pairs), targets

    def _best_hypotheses(
        self, sources: Sequence[Item], progress: Progress | None
    ) -> Iterator[Hypothesis]:
        """Yields the best hypothesis for each source, even if it lacks a part."""
        for start in range(0, len(sources), _CHUNK_SOURCES):
            chunk = sources[start : start + _CHUNK_SOURCES]

            def report(done: int, total: int, start: int = start, size: int = len(chunk)) -> None:
                if progress:
                    progress(start + size * done // total, len(sources))

            yield from (
                best for best, *_ in allow_incomplete(self.generate, chunk, progress=report)
            )


def _fault(hypothesis: Hypothesis) -> str | None:
    """Returns why a student should not learn `hypothesis`, as `Skipped` words it, or None."""
    if hypothesis.error:
        return "lack a part of a source that is too long or cannot be read"
    if hypothesis.cut_short:
        return "are cut short by the length limit"
    if hypothesis.unspelt:
        return "lack a character that the vocabulary cannot spell"
    return None if hypothesis.output else "are empty"
