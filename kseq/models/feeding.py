"""The conversion of a user's lists, files or dataset into batches, which all tasks share."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np

from kseq.data.batching import datasets
from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.examples import InputSubset, Row, Skipped, number_examples
from kseq.data.batching.feeds import Arrays, Batching, Feed, StreamFeed, Weights, padded_feed
from kseq.data.batching.splits import last_share_mask, stratified_mask
from kseq.data.inputs import as_items
from kseq.data.pairs.files import PairFiles

_ROWS_COUNTED = 100_000  # The rows of an endless dataset that estimate its class frequencies.


class FeedMixin:
    """The mixin of `TaskModel` that turns raw data into batches.

    A task implements `encode_example` and `collate`. For more control it overrides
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
        """Encodes one raw example. A subclass implements it.

        Args:
            x: One input, as the user gave it.
            y: Its target.

        Returns:
            `(input, target)` as arrays or lists, without padding. Examples whose inputs have a
            similar `len` share a batch.

        Raises:
            ValueError: If the example cannot be used. `fit` then skips it, or refuses the data.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encode_example.")

    def collate(self, examples: Sequence[Any], shape: BatchShape = None) -> Arrays:
        """Pads encoded examples into one batch of NumPy arrays. A subclass implements it.

        Args:
            examples: Results of `encode_example`.
            shape: The `(rows, length)` to pad to, because XLA needs fixed shapes. There may be more
                rows than examples. If None, pad to the longest example.

        Returns:
            `(inputs, targets)`: what `call` takes, and an array of shape `(rows, time)` in which
            `target_weights` can recognise the padding.
        """
        raise NotImplementedError(f"{type(self).__name__} must define collate.")

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        """Yields each usable row with its encoded example, and adds the others to `skipped`."""
        for row in rows:
            try:
                yield row, self.encode_example(row.x, row.y)
            except ValueError as error:
                skipped.add(f"line {row.line}: {str(error).rstrip('.')}", "the model refuses")

    def example_lengths(self, example: Any) -> list[int]:
        """Returns the padded length of each side of an encoded example, by which it is bucketed."""
        return [len(example[0])]

    def example_contents(self, example: Any) -> Iterable[Any]:
        """Returns the parts of an encoded example by which a resumed run recognises its data."""
        return cast(Iterable[Any], example)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        """Returns the feed of batches for encoded examples that are in memory."""
        return padded_feed(
            list(map(self.example_lengths, examples)),
            lambda indices, shape: self.collate([examples[index] for index in indices], shape),
            lambda: chain.from_iterable(map(self.example_contents, examples)),
            batching,
            weights,
        )

    def target_classes(self, target: Any, line: int) -> list[Hashable]:
        """Returns the class of a target, or the class of each of its steps."""
        return [" ".join(target.split()) if isinstance(target, str) else str(target)]

    def known_classes(self) -> Sequence[Hashable]:
        """Returns the model's classes, including any that its data lacks."""
        return ()

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        """Returns whether a dataset yielded a batch of targets, and not one text or row of ids."""
        is_filled = datasets.is_sequence(targets) and len(targets) > 0
        return is_filled and not isinstance(targets[0], Integral)

    @classmethod
    def read_rows(cls, x: Any, y: Any, sample_weight: Any = None) -> Iterator[Row]:
        """Returns an iterator over the raw examples of data in any form that `fit` takes."""
        if is_stream(x):
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "A dataset or PairFiles has its own targets, so leave y and sample_weight out. "
                    "A dataset may yield (x, y, sample_weight)."
                )
            is_files = isinstance(x, PairFiles)
            return number_examples(
                x
                if is_files
                else datasets.iterate_examples(x, cls.has_targets, cls.is_target_batch)
            )
        if y is not None and not cls.has_targets:
            raise ValueError(f"A {cls.__name__} learns from x alone, so leave y out.")
        columns: dict[str, list[Any]] = {"x": as_items(x, "x")}
        columns["y"] = as_items(y, "y") if cls.has_targets else [None] * len(columns["x"])
        if sample_weight is not None:
            columns["sample_weight"] = as_items(sample_weight, "sample_weight")
        for name, column in columns.items():
            if len(column) != len(columns["x"]):
                raise ValueError(
                    f"x has {len(columns['x'])} examples but {name} has {len(column)}; "
                    "each needs its partner."
                )
        lines = x.lines if isinstance(x, InputSubset) else None
        return number_examples(zip(*columns.values(), strict=True), lines)

    @classmethod
    def as_lists(cls, x: Any, y: Any) -> tuple[Any, Any]:
        """Reads a whole dataset into lists of inputs and targets. Other data is returned as is."""
        if not datasets.is_dataset(x):
            return x, y
        datasets.refuse_endless(x)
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
        """Returns the feed of batches for raw data. `steps` is the length of a stream's epoch."""
        rows = self.read_rows(x, y, sample_weight)
        if not is_stream(x) or self.stream_window is None:
            datasets.refuse_endless(x)
            skipped = batching.skip_counter()
            usable = list(skipped.count_usable(self._encode_usable(rows, skipped)))
            return self._weighted_feed(usable, batching)
        if steps is None:
            datasets.refuse_endless(x, "Drop its repeat(), or give its steps.")

        def windows(first_pass: bool) -> Iterator[tuple[Feed, int]]:
            """Yields the feed and the number of examples of each window in one pass."""
            rows, skipped = self.read_rows(x, y), batching.skip_counter(quiet=not first_pass)
            while window := list(islice(rows, self.stream_window)):
                usable = list(self._encode_usable(window, skipped))
                skipped.used += len(usable)
                if steps:  # The pass may never end.
                    skipped.finish()
                    skipped.quiet |= skipped.count > 0
                if usable:
                    yield self._weighted_feed(usable, replace(batching, part=True)), len(usable)
            skipped.finish()

        return StreamFeed(windows, steps, lambda: islice(self.read_rows(x, y), self.stream_window))

    def _encode_usable(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        """Encodes rows as `encode_rows` does, but first drops those whose weight is 0."""
        return self.encode_rows((row for row in rows if row.weight != 0), skipped)

    def encode_all(self, x: Any, y: Any, tolerance: float = 0.0, quiet: bool = False) -> list[Any]:
        """Returns the encoded examples, of which the share `tolerance` may be skipped."""
        skipped = Skipped("example", tolerance, quiet)
        usable = self._encode_usable(self.read_rows(*self.as_lists(x, y)), skipped)
        return [example for _, example in skipped.count_usable(usable)]

    def _weighted_feed(self, usable: Sequence[tuple[Row, Any]], batching: Batching) -> Feed:
        """Returns the feed of encoded rows, with their sample and class weights if any."""
        weights: list[Any] | None = None
        if batching.class_weight or usable[0][0].weight is not None:
            weights = [self._row_weight(row, batching.class_weight) for row, _ in usable]
        return self.batches([example for _, example in usable], weights, batching)

    def _row_weight(self, row: Row, class_weight: Mapping[Hashable, float] | None) -> Any:
        """Returns a row's sample weight times its class weight, as a number or one per step."""
        weight = 1.0 if row.weight is None else row.weight
        if not class_weight:
            return weight
        factors = [class_weight.get(name, 1.0) for name in self.target_classes(row.y, row.line)]
        return weight * np.array(factors, "float32").squeeze()

    def class_weights(self, value: object, x: Any, y: Any) -> dict[Hashable, float] | None:
        """Returns the weight of each class, given `fit`'s `class_weight` and its data."""
        if value is None:
            return None
        if not self.has_classes:
            raise ValueError(
                f"A {type(self).__name__} has no classes for class_weight. Give sample_weight."
            )
        if not (isinstance(value, Mapping) or (isinstance(value, str) and value == "balanced")):
            raise ValueError(f"class_weight is 'balanced' or a weight by class, not {value!r:.60}.")
        is_endless = datasets.is_dataset(x) and datasets.is_endless(x)
        rows = islice(self.read_rows(x, y), _ROWS_COUNTED if is_endless else None)
        counts = Counter(name for row in rows for name in self.target_classes(row.y, row.line))
        counts.pop(None, None)  # Steps with no class.
        if not isinstance(value, Mapping):
            return {name: counts.total() / (len(counts) * count) for name, count in counts.items()}
        known = dict.fromkeys([*self.known_classes(), *counts])
        for name, weight in value.items():
            if name not in known or not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
                raise ValueError(
                    f"class_weight takes weights above 0 for the classes {list(known)!r:.100}; "
                    f"got {weight!r} for {name!r}."
                )
        return {name: float(weight) for name, weight in value.items()}

    def split_data(self, x: Any, y: Any, sample_weight: Any, share: float) -> list[tuple[Any, ...]]:
        """Splits raw data into `(x, y, sample_weight)` for training and for validation.

        Validation gets the last `share` of the examples, as in Keras; or, if targets are classes,
        the last `share` of each class.
        """
        if is_stream(x) or not 0 < share < 1:
            raise ValueError(
                "validation_split takes a share between 0 and 1 of lists. For a dataset give "
                "validation_data; PairFiles has hold_out."
            )
        rows = list(self.read_rows(x, y, sample_weight))
        classes = [self.target_classes(row.y, row.line) for row in rows]
        # Targets with few distinct values, such as commands, count as classes in any model.
        distinct = len({name for names in classes for name in names})
        if self.known_classes() or (self.has_targets and distinct <= share * len(rows)):
            held_out = stratified_mask(classes, share)
        else:
            held_out = last_share_mask(len(rows), share)
        if held_out.all() or not held_out.any():
            raise ValueError(
                f"validation_split={share} of {len(rows)} examples leaves a part empty."
            )
        parts = []
        for mask in (~held_out, held_out):
            part = list(compress(rows, mask))
            inputs = InputSubset((row.x for row in part), [row.line for row in part])
            targets = [row.y for row in part] if self.has_targets else None
            weights = None if sample_weight is None else [row.weight for row in part]
            parts.append((inputs, targets, weights))
        return parts


def is_stream(x: object) -> bool:
    """Returns whether `x` is a dataset or `PairFiles`, which is read anew for each pass."""
    return datasets.is_dataset(x) or isinstance(x, PairFiles)
