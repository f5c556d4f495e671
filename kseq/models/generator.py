"""The base class of every model that generates tokens with a search."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers.types import Shape, Tensor
from kseq.models.base import TaskModel
from kseq.models.decoding import decoder_scorer, search_outputs
from kseq.models.graphs import run_in_batches
from kseq.networks import Decoder
from kseq.objectives.sequence import gather_tokens
from kseq.search import Scorer, Search
from kseq.search.base import IMPOSSIBLE, log_softmax


class ConditionalGenerator(TaskModel):
    """A model that generates a token sequence, conditioned on text, a picture or sound.

    The default methods suit a subclass that has `encode` and a `decoder`. Its call takes `(steps,
    lengths, decoder_ids)`, of shapes `(batch, time, ...)`, `(batch,)` and `(batch, target_time)`,
    where `decoder_ids` are the start id and then the target. It returns logits of shape
    `(batch, target_time, vocabulary)`.

    Attributes:
        decoder: The network that predicts each token from the memory and the tokens before it.
        search: The search that `predict` and export use by default. It is saved.
        special_ids: The target's pad, start and end ids.
        max_target_length: The maximum number of tokens in an output.
        encode: A method that maps `(steps, lengths, training=False)` to the memory, shape
            `(batch, source, units)`, and its mask, shape `(batch, source)`.
    """

    decoder: Decoder
    search: Search
    special_ids: SpecialIds
    max_target_length: int
    encode: Callable[..., tuple[Tensor, Tensor]]

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        memory, mask = self.encode(inputs[0], inputs[1], training)
        return self.decoder(inputs[2], memory, memory_mask=mask, training=training)

    def _build_decoder(self, memory_shape: Shape) -> None:
        """Builds the decoder for a memory of this shape, unless it is already built."""
        if not self.decoder.built:
            self.decoder.build((None, None), memory_shape)

    def network_scorer(self, memory: Tensor, memory_mask: Tensor, **options: Any) -> Scorer:
        """Returns the decoder's scorer for an encoded batch. `options` go to `decoder_scorer`."""
        ids, max_length = self.special_ids, self.max_target_length
        return decoder_scorer(self.decoder, memory, memory_mask, ids, max_length, **options)

    def scorer(self, *inputs: Tensor) -> Scorer:
        """Encodes a padded batch, and returns the step function and state that a search needs."""
        return self.network_scorer(*self.encode(*inputs))

    def search_batch(self, search: Search, *inputs: Tensor) -> dict[str, Tensor]:
        """Encodes and searches a padded batch, for both `predict` and the exported file."""
        scorer = self.scorer(*inputs)
        return search_outputs(search(scorer), scorer)

    def resolve_search(self, search: object = None) -> Search:
        """Returns `search`, or the model's own for None, after checking that it suits the model."""
        search = search or self.search
        if not isinstance(search, Search):
            raise TypeError(f"search is an object such as kseq.search.Greedy(), not {search!r}.")
        search.length_limit(self.max_target_length)
        return search

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        """Returns a search's scores for each step of `expected`, `(batch, time, vocabulary)`.

        They come from one teacher-forced pass, and must equal those that `scorer` gives.
        """
        return log_softmax(self(inputs))

    def example_lengths(self, example: Any) -> list[int]:
        return [len(example[0]), len(example[1]) + 1]  # A target gets its start or end id.

    def score_examples(self, examples: Sequence[tuple[Any, list[int]]]) -> list[np.ndarray]:
        """Returns the score of each target token of each encoded example, and of its end token."""
        graph = self._cached_graph(
            "score", lambda batch: {"scores": gather_tokens(self.step_scores(*batch), batch[1])}
        )
        rows = dict(run_in_batches(graph, examples, self.collate, lengths=self.example_lengths))
        scores = (rows[i]["scores"][: len(ids) + 1] for i, (_, ids) in enumerate(examples))
        return [np.where(row < IMPOSSIBLE / 2, -np.inf, row) for row in scores]

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, self.special_ids.pad), "float32")
