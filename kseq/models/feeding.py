"""How a user's lists, files or dataset become a model's batches. It is the same for every task."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np

from kseq.data.batching import datasets
from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.examples import Part, Row, Skipped, numbered
from kseq.data.batching.feeds import Arrays, Batching, Feed, StreamFeed, Weights, padded_feed
from kseq.data.batching.splits import last_share, last_share_of_each
from kseq.data.inputs import as_items
from kseq.data.pairs.files import PairFiles

_ROWS_COUNTED = 100_000  # Of an endless dataset, to stand for how frequent its classes are.


class Feeding:
    """The part of `TaskModel` that reads raw data.

    A task writes `encode_example` and `collate`. For more control it overrides
    `encode_rows` or `batches` instead.

    Attributes:
        has_targets: Whether an example has a `y`.
        has_classes: Whether targets are classes, which `class_weight` can weigh.
        stream_window: How many examples of a dataset are in memory at once, to be shuffled and
            bucketed. With None, the dataset is read once, whole.
    """

    has_targets: ClassVar[bool] = True
    has_classes: ClassVar[bool] = False
    stream_window: ClassVar[int | None] = 20_000

    def encode_example(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Encodes one raw example. A task of your own writes it, with `collate`.

        Args:
            x: One input, as the user gave it.
            y: Its target.

        Returns:
            The encoded input, whose `len` decides its batch, and the encoded target.

        Raises:
            ValueError: If the example cannot be used. `fit` then skips it, or refuses the data.
        """
        raise NotImplementedError

    def collate(self, examples: Sequence[Any], shape: BatchShape = None) -> Arrays:
        """Pads encoded examples into one batch.

        Args:
            examples: Results of `encode_example`.
            shape: If given, the `(rows, length)` to pad to, because XLA needs fixed shapes.

        Returns:
            `(inputs, targets)`: what `call` takes, and an array of shape `(rows, time)`.
        """
        raise NotImplementedError

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        """Yields each usable row with its encoded example, and adds the others to `skipped`."""
        for row in rows:
            try:
                yield row, self.encode_example(row.x, row.y)
            except ValueError as error:
                skipped.add(f"line {row.line}", f"the model refuses: {str(error).rstrip('.')}")

    def example_lengths(self, example: Any) -> list[int]:
        """Returns the padded length of each side of an encoded example, by which it is bucketed."""
        return [len(example[0])]

    def example_contents(self, example: Any) -> Iterable[Any]:
        """Returns the parts of an encoded example that tell a resumed run its data is the same."""
        return cast(Iterable[Any], example)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        """Returns the batches of encoded examples that are in memory."""
        return padded_feed(
            list(map(self.example_lengths, examples)),
            lambda indices, shape: self.collate([examples[index] for index in indices], shape),
            lambda: itertools.chain.from_iterable(map(self.example_contents, examples)),
            batching,
            weights,
        )

    def classes_in(self, target: Any, line: int) -> list[Hashable]:
        """Returns the class of a target, or the class of each of its steps."""
        return [" ".join(target.split()) if isinstance(target, str) else str(target)]

    def known_classes(self) -> Sequence[Hashable]:
        """Returns the classes that the model has, whether or not its data has them."""
        return ()

    @staticmethod
    def is_batch(targets: Any) -> bool:
        """Tells a dataset's batch of targets from one target, which is a text or a row of ids."""
        is_filled = datasets.is_sequence(targets) and len(targets) > 0
        return is_filled and not isinstance(targets[0], Integral)

    @classmethod
    def read_rows(cls, x: Any, y: Any, sample_weight: Any = None) -> Iterator[Row]:
        """Returns one pass over data in any form that `fit` takes."""
        if is_stream(x):
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "A dataset or PairFiles has its own targets, so leave y and sample_weight out. "
                    "A dataset may yield (x, y, sample_weight)."
                )
            is_files = isinstance(x, PairFiles)
            return numbered(x if is_files else datasets.examples(x, cls.has_targets, cls.is_batch))
        if y is not None and not cls.has_targets:
            raise ValueError(f"A {cls.__name__} learns from x alone, so leave y out.")
        columns = {"x": as_items(x, "x")}
        columns["y"] = as_items(y, "y") if cls.has_targets else [None] * len(columns["x"])  # type: ignore[list-item]
        if sample_weight is not None:
            columns["sample_weight"] = as_items(sample_weight, "sample_weight")
        for name, column in columns.items():
            if len(column) != len(columns["x"]):
                raise ValueError(
                    f"x has {len(columns['x'])} examples but {name} has {len(column)}; "
                    "each needs its partner."
                )
        return numbered(
            zip(*columns.values(), strict=True), x.lines if isinstance(x, Part) else None
        )

    @classmethod
    def as_lists(cls, x: Any, y: Any) -> tuple[Any, Any]:
        """Returns the inputs and targets of a dataset, read whole; or else `x` and `y`."""
        if not datasets.is_dataset(x):
            return x, y
        _refuse_endless(x, None, "Drop its repeat().")
        rows = list(cls.read_rows(x, y))
        return [row.x for row in rows], [row.y for row in rows]

    def feed(
        self,
        x: Any,
        y: Any,
        batching: Batching,
        steps: int | None = None,
        sample_weight: Any = None,
    ) -> Feed:
        """Returns the batches of the user's data. `steps` is the length of a stream's epoch."""
        rows = self.read_rows(x, y, sample_weight)
        if not is_stream(x) or self.stream_window is None:
            _refuse_endless(x, None, "Drop its repeat().")
            skipped = batching.skipped()
            return self._feed_of(list(skipped.counting(self._usable(rows, skipped))), batching)
        _refuse_endless(x, steps, "Drop its repeat(), or give its steps.")

        def windows(first_pass: bool) -> Iterator[tuple[Feed, int]]:
            rows, skipped = self.read_rows(x, y), batching.skipped(quiet=not first_pass)
            while window := list(itertools.islice(rows, self.stream_window)):
                usable = list(self._usable(window, skipped))
                skipped.used += len(usable)
                if steps:  # The pass may never end.
                    skipped.finish()
                    skipped.quiet |= skipped.count > 0
                if usable:
                    yield self._feed_of(usable, replace(batching, part=True)), len(usable)
            skipped.finish()

        return StreamFeed(
            windows, steps, lambda: itertools.islice(self.read_rows(x, y), self.stream_window)
        )

    def _usable(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        return self.encode_rows((row for row in rows if row.weight != 0), skipped)

    def encode_all(self, x: Any, y: Any, tolerance: float = 0.0, quiet: bool = False) -> list[Any]:
        """Returns the encoded examples, of which the share `tolerance` may be skipped."""
        skipped = Skipped("example", tolerance, quiet)
        usable = self._usable(self.read_rows(*self.as_lists(x, y)), skipped)
        return [example for _, example in skipped.counting(usable)]

    def _feed_of(self, usable: Sequence[tuple[Row, Any]], batching: Batching) -> Feed:
        weights: list[Any] | None = None
        if batching.class_weight or usable[0][0].weight is not None:
            weights = [self._weight(row, batching.class_weight) for row, _ in usable]
        return self.batches([example for _, example in usable], weights, batching)

    def _weight(self, row: Row, class_weight: Mapping[Hashable, float] | None) -> Any:
        weight = 1.0 if row.weight is None else row.weight
        if not class_weight:
            return weight
        factors = [class_weight.get(name, 1.0) for name in self.classes_in(row.y, row.line)]
        return weight * np.array(factors, "float32").squeeze()

    def class_weights(self, asked: Any, x: Any, y: Any) -> dict[Hashable, float] | None:
        """Returns the weight of each class, given `fit`'s `class_weight` and its data."""
        if asked is None:
            return None
        if not self.has_classes:
            raise ValueError(
                f"A {type(self).__name__} has no classes for class_weight. Give sample_weight."
            )
        if not (isinstance(asked, Mapping) or (isinstance(asked, str) and asked == "balanced")):
            raise ValueError(f"class_weight is 'balanced' or a weight by class, not {asked!r:.60}.")
        is_endless = datasets.is_dataset(x) and datasets.is_endless(x)
        rows = itertools.islice(self.read_rows(x, y), _ROWS_COUNTED if is_endless else None)
        counts = Counter(name for row in rows for name in self.classes_in(row.y, row.line))
        counts.pop(None, None)  # Steps with no class.
        if not isinstance(asked, Mapping):
            return {name: counts.total() / (len(counts) * count) for name, count in counts.items()}
        known = dict.fromkeys([*self.known_classes(), *counts])
        for name, weight in asked.items():
            if name not in known or not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
                raise ValueError(
                    f"class_weight takes weights above 0 for the classes {list(known)!r:.100}; "
                    f"got {weight!r} for {name!r}."
                )
        return {name: float(weight) for name, weight in asked.items()}

    def split(self, x: Any, y: Any, sample_weight: Any, share: float) -> list[tuple[Any, Any, Any]]:
        """Returns `(x, y, sample_weight)` for training and for validation, which has `share`.

        That is the last part, as in Keras; or, if targets are classes, the last part of each.
        """
        if is_stream(x) or not 0 < share < 1:
            raise ValueError(
                "validation_split takes a share between 0 and 1 of lists. For a dataset give "
                "validation_data; PairFiles has hold_out."
            )
        rows = list(self.read_rows(x, y, sample_weight))
        classes = [self.classes_in(row.y, row.line) for row in rows]
        # Commands, stock replies and the like are classes too, in whatever model.
        distinct = len({name for names in classes for name in names})
        if self.known_classes() or (self.has_targets and distinct <= share * len(rows)):
            held = last_share_of_each(classes, share)
        else:
            held = last_share(len(rows), share)
        if held.all() or not held.any():
            raise ValueError(
                f"validation_split={share} of {len(rows)} examples leaves a part empty."
            )
        return [
            (
                Part((row.x for row in part), [row.line for row in part]),
                [row.y for row in part] if self.has_targets else None,
                None if sample_weight is None else [row.weight for row in part],
            )
            for part in (list(itertools.compress(rows, mask)) for mask in (~held, held))
        ]


def is_stream(x: Any) -> bool:
    """Whether `x` is read anew for each pass, and holds its own targets."""
    return datasets.is_dataset(x) or isinstance(x, PairFiles)


def _refuse_endless(x: Any, steps: int | None, advice: str) -> None:
    if steps is None and datasets.is_dataset(x) and datasets.is_endless(x):
        raise ValueError(f"The dataset never ends. {advice}")
