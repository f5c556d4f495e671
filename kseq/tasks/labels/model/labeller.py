"""The base class of classifiers and taggers."""

import reprlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape, pad
from kseq.data.batching.examples import TRAINING_TOLERANCE, Row, Skipped
from kseq.data.batching.feeds import Arrays
from kseq.data.results import IndexedOutputs
from kseq.data.tokenizers.unspelt import Unspelt
from kseq.layers.types import Config, Tensor
from kseq.models.base import TaskModel
from kseq.models.decoding import length_mask
from kseq.models.graphs import run_in_batches
from kseq.networks import Encoder
from kseq.objectives import Likelihood, Objective
from kseq.tasks.labels.data.label_set import Label, LabelIndex, distinct_labels
from kseq.tasks.labels.data.predictor import LabelPredictor
from kseq.tasks.labels.data.readers import Reader
from kseq.training import Schedule

Example = tuple[np.ndarray, list[int]]
"""An input's steps, and the ids of its one label or of each step's."""

NO_LABEL = -1


class Labeller(LabelPredictor, TaskModel):
    """The base of `Classifier` and `Tagger`. A call takes `(steps, lengths)`, and returns logits.

    Attributes:
        each_step: Whether every step has a label.
    """

    each_step: ClassVar[bool]
    saved_parts = ("encoder", "units", "dropout")
    has_classes = True

    def __init__(
        self,
        encoder: Encoder,
        reader: Reader,
        labels: Iterable[Label],
        units: int,
        dropout: float,
        max_source_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)  # Numbers are scaled before they are rounded.
        self.encoder, self.reader, self.units, self.dropout = encoder, reader, units, dropout
        if max_source_length is not None:
            self.max_source_length = max_source_length
        self.labels: Sequence[Label] = tuple(distinct_labels(labels))
        self._index = LabelIndex(self.labels)
        self.output_dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.head = keras.layers.Dense(len(self.labels), dtype=self.dtype_policy)

    @property
    def max_source_length(self) -> int:
        """The most steps in an input. No weight depends on it, so you may change it."""
        return self.reader.max_length

    @max_source_length.setter
    def max_source_length(self, limit: int) -> None:
        self.reader = replace(self.reader, max_length=limit)

    def embed(self, steps: Tensor, training: bool) -> Tensor:
        """The reader's steps as vectors `(batch, time, units)`."""
        raise NotImplementedError

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        """What `head` turns into logits."""
        raise NotImplementedError

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """`label` and `probabilities`: the one graph behind `predict` and the exported file."""
        raise NotImplementedError

    def labels_of(self, target: Any, steps: int | None, line: int) -> Sequence[Label | None]:
        """Returns the labels in one element of `y`, checked against `steps` if it is given."""
        raise NotImplementedError

    def _build_encoder(self) -> int:
        """Returns the width of its memory."""
        mask = keras.KerasTensor((None, None), "bool")
        return int(self.encoder(keras.KerasTensor((None, None, self.units)), mask=mask).shape[-1])

    def encode(self, inputs: Sequence[Tensor], training: bool) -> tuple[Tensor, Tensor]:
        """The encoder's memory, and its mask."""
        vectors, mask = self.embed(inputs[0], training), length_mask(*inputs)
        memory = self.encoder(vectors, mask=mask, training=training)
        return memory, self.encoder.compute_mask(vectors, mask)

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        features = self.output_dropout(self.features(inputs, training), training=training)
        return ops.cast(self.head(features), "float32")

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        return self._each(self.decide, encoded, batch_size)

    def _each(
        self,
        function: Callable[[Any], dict[str, Tensor]],
        encoded: Sequence[np.ndarray],
        batch_size: int | None = None,
        settings: Any = None,
    ) -> IndexedOutputs:
        """Each input's place, and its row of what the method `function` returns."""
        graph = self._graph(function.__name__, function, settings)
        return run_in_batches(graph, encoded, self.reader.padded, batch_size)

    def classes_in(self, target: Any, line: int) -> list[Hashable]:
        labels = self.labels_of(target, None, line)
        return [None if label is None else self._index.spelt(label) for label in labels]

    def known_classes(self) -> Sequence[Hashable]:
        return self.labels

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Example]]:
        unspelt = Unspelt(getattr(self.reader, "tokenizer", None))
        for row in rows:
            steps = self.reader.encode(row.x, row.line)
            if steps is None:
                limit = f"{self.reader.max_length} {self.reader.unit}"
                skipped.add(reprlib.repr(row.x), f"exceed max_source_length, {limit}")
            elif not len(steps):
                if str(row.y).strip(" []()"):  # An empty row is no loss.
                    skipped.add(f"line {row.line}", "are empty")
            else:
                labels = self.labels_of(row.y, len(steps), row.line)
                ids = [NO_LABEL if label is None else self._index.find(label) for label in labels]
                if None not in ids:
                    unspelt.note(row.line, row.x, steps)
                    yield row, (steps, [place for place in ids if place is not None])
                    continue
                if skipped.tolerance == TRAINING_TOLERANCE:  # It would lose the whole class.
                    skipped.tolerance = 0.0
                known = f"{list(self.labels)!r:.100}"
                skipped.add(
                    repr(labels[ids.index(None)]), f"have a label that is not among {known}"
                )
        if not skipped.quiet:
            unspelt.warn("text")

    def collate(self, examples: Sequence[Example], shape: BatchShape = None) -> Arrays:
        inputs, labels = zip(*examples, strict=True)
        steps, lengths = self.reader.padded(inputs, shape)
        columns = steps.shape[1] if self.each_step else 1
        return (steps, lengths), pad(labels, NO_LABEL, (len(steps), columns))

    def preprocess(self, x: Iterable[Any], y: Iterable[Any]) -> Arrays:
        """One padded batch `((steps, lengths), label ids)`, for a call or for `train_on_batch`."""
        return self.collate(self.encode_all(x, y))

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, NO_LABEL), "float32")

    def as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(targets, 0), outputs if self.each_step else outputs[:, None]

    def default_objective(self, loss: Any) -> Objective:
        return Likelihood(0.0) if loss is None else super().default_objective(loss)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.05 / self.units**0.5, warmup_steps=30)

    def get_config(self) -> Config:
        own = {"reader": self.reader.get_config(), "labels": list(self.labels)}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config({**config, "reader": Reader.from_config(config["reader"])})
