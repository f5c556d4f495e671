"""The base class of parsers and captioners."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kseq.data.array_predictor import ArrayCodec, ArrayPredictor
from kseq.data.batching.batcher import BatchShape, pad_steps
from kseq.data.batching.feeds import (
    Arrays,
    Batching,
    Feed,
    Weights,
    teacher_forced,
)
from kseq.data.results import IndexedOutputs
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers.types import Config
from kseq.models.generator import ConditionalGenerator
from kseq.models.graphs import run_in_batches
from kseq.networks import Decoder
from kseq.search import Search
from kseq.training import Schedule

_SEARCH_BATCH = 16


class ArrayToSequence(ArrayPredictor, ConditionalGenerator):
    """The base of `Parser` and `Captioner`, whose decoders read something other than tokens."""

    special_ids = SpecialIds()

    def __init__(self, decoder: Decoder, codec: ArrayCodec, search: Search, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if decoder.vocabulary_size != codec.vocabulary_size:
            raise ValueError(
                f"The decoder has {decoder.vocabulary_size} tokens, but the codec has "
                f"{codec.vocabulary_size}. Give it the codec's vocabulary_size."
            )
        self.decoder = decoder
        self.codec = codec
        self.search = search

    @property
    def max_target_length(self) -> int:  # type: ignore[override]
        return self.codec.max_target_length

    def steps_of(self, x: Sequence[Any]) -> list[np.ndarray]:
        """Each input, as a call takes it."""
        raise NotImplementedError

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> IndexedOutputs:
        search = self.checked_search(search)
        graph = self._graph(
            (search, self.max_target_length), lambda inputs: self.search_arrays(search, *inputs)
        )

        def collate(batch: list[np.ndarray], shape: BatchShape) -> tuple[np.ndarray, ...]:
            return tuple(self.codec.batch(batch, shape).values())

        return run_in_batches(graph, encoded, collate, batch_size or _SEARCH_BATCH)

    def token_scores(self, x: Sequence[Any], tokens: Sequence[list[int]]) -> list[np.ndarray]:
        """The log-probability of each of an output's `tokens`, and of its end."""
        return self.score_examples(list(zip(self.steps_of(x), tokens, strict=True)))

    def collate(self, examples: Sequence[Any], shape: BatchShape = None) -> Arrays:
        inputs, targets = zip(*examples, strict=True)
        given, expected = teacher_forced([self.special_ids.start], targets, self.special_ids, shape)
        return (*pad_steps(inputs, inputs[0][0], shape), given), expected

    def example_contents(self, example: Any) -> Iterable[Any]:
        # Of the shape alone, as the last bits of an image's regions depend on the machine.
        return [(len(example[0]), example[1])]

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return super().batches(self._with_steps(examples), weights, batching)

    def _with_steps(self, examples: Sequence[tuple[Any, list[int]]]) -> list[Any]:
        """`encode_rows` leaves the inputs as they are, because pictures are encoded in batches."""
        inputs, targets = zip(*examples, strict=True)
        return list(zip(self.steps_of(inputs), targets, strict=True))

    def preprocess(self, x: Iterable[Any], y: Iterable[Any]) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        return self.collate(self._with_steps(self.encode_all(x, y)))

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.06 / self.decoder.units**0.5, warmup_steps=30)

    def get_config(self) -> Config:
        return {**super().get_config(), "codec": self.codec.get_config()}
