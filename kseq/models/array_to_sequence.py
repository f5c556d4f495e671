"""The base class of parsers and captioners."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kseq.data.array_predictor import ArrayCodec, ArrayPredictor
from kseq.data.batching.batcher import BatchShape, pad_steps
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights, teacher_forcing_batch
from kseq.data.results import IndexedOutputs
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers.types import Config
from kseq.models.generator import ConditionalGenerator
from kseq.models.graphs import run_in_batches
from kseq.networks import Decoder
from kseq.search import Search
from kseq.training import Schedule

_SEARCH_BATCH_SIZE = 16


class ArrayToSequence(ArrayPredictor, ConditionalGenerator):
    """The base class of `Parser` and `Captioner`, whose inputs are arrays and not token ids.

    Args:
        decoder: The decoder, with the codec's `vocabulary_size`.
        codec: Encodes inputs and targets, and decodes outputs.
        search: The default search.
        **kwargs: The arguments of `TaskModel`.
    """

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

    def encode_inputs(self, x: Sequence[Any]) -> list[np.ndarray]:
        """Returns each raw input as the array of steps, shape `(time, ...)`, that `call` reads."""
        raise NotImplementedError

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> IndexedOutputs:
        search = self.resolve_search(search)
        key = (search, self.max_target_length)
        graph = self._cached_graph(key, lambda inputs: self.search_batch(search, *inputs))

        def collate(batch: list[np.ndarray], shape: BatchShape) -> tuple[np.ndarray, ...]:
            return tuple(self.codec.batch(batch, shape).values())

        return run_in_batches(graph, encoded, collate, batch_size or _SEARCH_BATCH_SIZE)

    def token_scores(self, x: Sequence[Any], tokens: Sequence[list[int]]) -> list[np.ndarray]:
        """Scores given outputs token by token.

        Args:
            x: The inputs, as `predict` takes them.
            tokens: The token ids of one output for each input, without the end token.

        Returns:
            For each output, the log-probability of each of its tokens and of the end token.
        """
        return self.score_examples(list(zip(self.encode_inputs(x), tokens, strict=True)))

    def collate(self, examples: Sequence[Any], shape: BatchShape = None) -> Arrays:
        inputs, targets = zip(*examples, strict=True)
        shifted, labels = teacher_forcing_batch(
            [self.special_ids.start], targets, self.special_ids, shape
        )
        return (*pad_steps(inputs, inputs[0][0], shape), shifted), labels

    def example_contents(self, example: Any) -> Iterable[Any]:
        # Only the input's length counts: the last bits of an image's regions depend on the machine.
        return [(len(example[0]), example[1])]

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return super().batches(self._encode_example_inputs(examples), weights, batching)

    def _encode_example_inputs(self, examples: Sequence[tuple[Any, list[int]]]) -> list[Any]:
        """Encodes the inputs, which `encode_rows` leaves raw so that pictures go in batches."""
        inputs, targets = zip(*examples, strict=True)
        return list(zip(self.encode_inputs(inputs), targets, strict=True))

    def preprocess(self, x: Iterable[Any], y: Iterable[Any]) -> Arrays:
        """Turns raw examples into one padded batch, for a call or for `train_on_batch`.

        Args:
            x: The inputs, as `fit` takes them.
            y: Their targets.

        Returns:
            `(inputs, targets)`, in which the targets are ids of shape `(batch, time)`.
        """
        return self.collate(self._encode_example_inputs(self.encode_all(x, y)))

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.06 / self.decoder.units**0.5, warmup_steps=30)

    def get_config(self) -> Config:
        return {**super().get_config(), "codec": self.codec.get_config()}
