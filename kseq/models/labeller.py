"""What classifiers and taggers share."""

import reprlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from kseq.data import Batcher
from kseq.data.batching import pad
from kseq.data.examples import TRAINING_TOLERANCE, Row, Skipped
from kseq.data.feeds import Arrays, Batching, Feed, Weights
from kseq.data.labelling import Label, Reader
from kseq.data.labelling.feed import NO_LABEL, Example, LabelFeed
from kseq.data.labelling.label_set import LabelIndex, distinct_labels
from kseq.data.labelling.labels import Deciding
from kseq.data.unspelt import Unspelt
from kseq.layers.types import Config, Tensor
from kseq.models.base import BATCH_TOKENS, TaskModel
from kseq.models.export_plan import ExportPlan
from kseq.models.graphs import needs_static_shapes
from kseq.models.labeller_export import labelling_plan
from kseq.networks import Encoder
from kseq.objectives import Likelihood, Objective
from kseq.training import Schedule


class Labeller(Deciding, TaskModel):
    """The base of `Classifier` and `Tagger`. A call takes `(steps, lengths)`, and returns logits.

    Attributes:
        each_step: Whether every step has a label.
    """

    each_step: ClassVar[bool]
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
        vectors, mask = self.embed(inputs[0], training), real_steps(*inputs)
        memory = self.encoder(vectors, mask=mask, training=training)
        return memory, self.encoder.compute_mask(vectors, mask)

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        features = self.output_dropout(self.features(inputs, training), training=training)
        return ops.cast(self.head(features), "float32")

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        return self._each(self.decide, encoded, batch_size)

    def _each(
        self,
        function: Callable[[Any], dict[str, Tensor]],
        encoded: Sequence[np.ndarray],
        batch_size: int | None = None,
        settings: Any = None,
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        """Each input's place, and its row of what the method `function` returns."""
        graph = self._graph(function.__name__, function, settings)
        lengths = [[len(steps)] for steps in encoded]
        batches = Batcher(lengths, BATCH_TOKENS, batch_size).epoch(0) if lengths else []
        for indices, rows, length in batches:
            shape = (rows, length) if needs_static_shapes() else None
            inputs = self.reader.padded([encoded[index] for index in indices], shape)
            found = graph(inputs)
            for row, index in enumerate(indices):
                yield int(index), {key: array[row] for key, array in found.items()}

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

    def batches(self, examples: Sequence[Example], weights: Weights, batching: Batching) -> Feed:
        return LabelFeed(examples, self.reader, batching, self.each_step, weights)

    def preprocess(self, x: Iterable[Any], y: Iterable[Any]) -> Arrays:
        """One padded batch `((steps, lengths), label ids)`, for a call or for `train_on_batch`."""
        inputs, labels = zip(*self.encode_all(x, y), strict=True)
        return self.reader.padded(inputs), pad(labels, NO_LABEL)

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, NO_LABEL), "float32")

    def as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(targets, 0), outputs if self.each_step else outputs[:, None]

    def default_objective(self, loss: Any) -> Objective:
        return Likelihood(0.0) if loss is None else super().default_objective(loss)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.05 / self.units**0.5, warmup_steps=30)

    def export_plan(self) -> ExportPlan:  # type: ignore[override]
        return labelling_plan(self)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "reader": self.reader.get_config(),
            "labels": list(self.labels),
            "units": self.units,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        arguments = {name: config[name] for name in config.keys() - {"format"}}
        arguments["encoder"] = keras.saving.deserialize_keras_object(config["encoder"])
        return cls(**{**arguments, "reader": Reader.from_config(config["reader"])})


def real_steps(steps: Tensor, lengths: Tensor) -> Tensor:
    return ops.arange(ops.shape(steps)[1]) < lengths[:, None]
