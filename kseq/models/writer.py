"""What parsers and captioners share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data import Batcher, SpecialIds
from kseq.data.feeds import Arrays, Batching, Feed, Weights
from kseq.data.writer_feed import Example, WriterFeed, collated
from kseq.data.writing import WriterCodec, Writing
from kseq.layers.types import Config, Tensor
from kseq.models.base import BATCH_TOKENS, TaskModel
from kseq.models.decoding import checked_search, decoder_scorer, named_arrays
from kseq.models.graphs import needs_static_shapes
from kseq.networks import Decoder
from kseq.objectives.sequence import picked
from kseq.search import Scorer, Search
from kseq.search.base import log_softmax
from kseq.training import Schedule

_SEARCH_BATCH = 16


class Writer(Writing, TaskModel):
    """The base of `Parser` and `Captioner`, whose decoders read something other than tokens.

    A call takes `(steps (batch, time, ...), lengths (batch,), ids after the start id (batch,
    time))`, and returns logits `(batch, time, vocabulary)`.

    Attributes:
        search: What `predict` and export use by default. It is saved.
    """

    special_ids = SpecialIds()

    def __init__(self, decoder: Decoder, codec: WriterCodec, search: Search, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if decoder.vocabulary_size != codec.vocabulary_size:
            raise ValueError(
                f"The decoder has {decoder.vocabulary_size} tokens, but the codec has "
                f"{codec.vocabulary_size}. Give it the codec's vocabulary_size."
            )
        self.decoder = decoder
        self.codec = codec
        self.search = search

    def encode(
        self, steps: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The memory, and its mask."""
        raise NotImplementedError

    def scorer(self, **inputs: Tensor) -> Scorer:
        """What a search needs to know of the codec's `batch`."""
        raise NotImplementedError

    def steps_of(self, x: Sequence[Any]) -> list[np.ndarray]:
        """Each input, as a call takes it."""
        raise NotImplementedError

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        memory, mask = self.encode(inputs[0], inputs[1], training)
        return self.decoder(inputs[2], memory, memory_mask=mask, training=training)

    def network_steps(self, steps: Tensor, lengths: Tensor) -> Scorer:
        limit = self.codec.max_target_length
        return decoder_scorer(self.decoder, *self.encode(steps, lengths), self.special_ids, limit)

    def checked(self, search: Any) -> Search:
        return checked_search(search, self.codec.max_target_length)

    def search_ids(self, search: Search, **inputs: Tensor) -> dict[str, Tensor]:
        """The one graph behind `generate` and the exported file."""
        scorer = self.scorer(**inputs)
        return named_arrays(search(scorer), scorer)

    def search_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None, search: Any = None
    ) -> Iterator[tuple[int, Mapping[str, np.ndarray]]]:
        search, limit = self.checked(search or self.search), self.codec.max_target_length
        graph = self._graph((search, limit), lambda inputs: self.search_ids(search, **inputs))
        lengths = [[len(one)] for one in encoded]
        batches = Batcher(lengths, 1, batch_size or _SEARCH_BATCH).epoch(0) if lengths else []
        for indices, rows, length in batches:
            batch, shape = [encoded[index] for index in indices], None
            if needs_static_shapes():  # Filled up with copies, as an empty row has no output.
                batch, shape = batch + batch[-1:] * (rows - len(batch)), (rows, length)
            found = graph(self.codec.batch(batch, shape))
            for row, index in enumerate(indices):
                yield int(index), {name: array[row] for name, array in found.items()}

    def token_scores(self, x: Sequence[Any], tokens: Sequence[list[int]]) -> list[np.ndarray]:
        """The log-probability of each of an output's `tokens`, and of its end."""
        graph = self._graph("score", lambda batch: picked(log_softmax(self(batch[0])), batch[1]))
        examples = list(zip(self.steps_of(x), tokens, strict=True))
        batching = Batching(BATCH_TOKENS, static_shapes=needs_static_shapes())
        scores: dict[int, np.ndarray] = {}
        for indices, batch in WriterFeed(examples, self.special_ids, batching).epoch():
            scores |= dict(zip(indices, graph(batch), strict=False))
        return [scores[place][: len(ids) + 1] for place, ids in enumerate(tokens)]

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return WriterFeed(self._with_steps(examples), self.special_ids, batching, weights)

    def _with_steps(self, examples: Sequence[tuple[Any, list[int]]]) -> list[Example]:
        """`encode_rows` leaves the inputs as they are, because pictures are encoded in batches."""
        inputs, targets = zip(*examples, strict=True)
        return list(zip(self.steps_of(inputs), targets, strict=True))

    def preprocess(self, x: Iterable[Any], y: Iterable[Any]) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        return collated(self._with_steps(self.encode_all(x, y)), self.special_ids)

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, self.special_ids.pad), "float32")

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.06 / self.decoder.units**0.5, warmup_steps=30)

    def get_config(self) -> Config:
        parts = keras.saving.serialize_keras_object(
            {"decoder": self.decoder, "search": self.search}
        )
        return {**super().get_config(), **parts, "codec": self.codec.get_config()}

    @classmethod
    def _arguments(cls, config: Config) -> Config:
        """All but the codec."""
        # Sorted, as this draws seeds and makes weights, which all workers must do in one order.
        names = sorted(config.keys() - {"format", "codec"})
        return {name: keras.saving.deserialize_keras_object(config[name]) for name in names}
