"""The `Parser` model, which writes the constituency tree of a sentence."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np

from kseq.data.batching.examples import Row, Skipped
from kseq.data.inputs import MAX_LENGTH, as_items
from kseq.data.privacy import MIN_ROWS
from kseq.layers import SpeltEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.array_to_sequence import ArrayToSequence
from kseq.models.decoding import length_mask
from kseq.networks import Decoder, Encoder, TreeDecoder
from kseq.objectives import Likelihood, Objective
from kseq.search import Beam, Scorer, Search
from kseq.search.trees import with_tree_constraint
from kseq.tasks.parse.data.codec import CLOSE, TreeCodec
from kseq.tasks.parse.data.trees import as_tree

_DEFAULT_MAX_WORDS = 256


@keras.saving.register_keras_serializable("kseq")
class Parser(ArrayToSequence):
    """A model that writes a sentence's tree as a sequence of steps (Vinyals et al. 2015).

    A sentence is a list of words, or a text that is split at spaces. A tree is bracketed text.
    Whatever the weights are, every output is a well-formed tree over the sentence's words.

    Args:
        encoder: An encoder that reads vectors of the decoder's `units` and keeps the number of
            steps.
        decoder: A `TreeDecoder`, or any other decoder with the codec's `vocabulary_size`.
        codec: The `kseq.data.TreeCodec` that encodes sentences and trees.
        search: The search to use; `Beam(4, length_penalty=0)` if None.
        max_source_length: The most words in a sentence, in place of the codec's limit.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    >>> sentences, trees = ["dogs run"] * 2, ["(S (NP (N dogs)) (V run))"] * 2
    >>> model = Parser.for_data(sentences, trees, "gru", "tiny", dropout=0.0)
    >>> history = model.fit(sentences, trees, steps=30, verbose=0)
    >>> model.predict(["dogs run"])
    ['(S (NP (N dogs)) (V run))']
    """

    task = "parse"
    saved_parts = ("encoder", "decoder", "search")
    codec: TreeCodec

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        codec: TreeCodec,
        *,
        search: Search | None = None,
        max_source_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(decoder, codec, search or Beam(length_penalty=0.0), **kwargs)
        words, characters = codec.reader.bounds[:2].tolist()
        self.encoder = encoder
        self.embedding = SpeltEmbedding(words, characters, decoder.units, dtype=self.dtype_policy)
        if max_source_length is not None:
            self.max_source_length = max_source_length

    @classmethod
    def for_data(
        cls,
        sentences: Iterable[Any],
        trees: Iterable[str] | None = None,
        architecture: str = "lstm",
        size: str = "small",
        *,
        vocabulary_size: int = 30_000,
        min_rows: int = MIN_ROWS,
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> "Parser":
        """Returns an untrained model whose vocabulary and labels suit these trees.

        Args:
            sentences: The training sentences, or a dataset of sentences and trees.
            trees: The tree of each sentence, as bracketed text.
            architecture: The encoder, as for `Tagger.for_data`.
            size: "tiny", "small", "base" or "big".
            vocabulary_size: The most words to store.
            min_rows: As for `Tagger.for_data`.
            dropout: The dropout rate in the encoder and the decoder.
            **kwargs: Arguments of the constructor, such as `max_source_length`.

        Returns:
            The model, with its weights built.
        """
        shape = presets.encoder_size(architecture, size)
        texts = as_items(cls.as_lists(sentences, trees)[1], "trees")
        codec = TreeCodec.learn(texts, vocabulary_size, min_rows=min_rows)
        longest = max(len(as_tree(text).words()) for text in texts)
        limit = min(max(longest, _DEFAULT_MAX_WORDS), MAX_LENGTH)
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        units = shape.units
        decoder = TreeDecoder(codec.vocabulary_size, units, CLOSE, codec.first_word_id, dropout)
        model = cls(encoder, decoder, codec, **{"max_source_length": limit, **kwargs})
        model.ensure_built()
        return model

    @property
    def max_source_length(self) -> int:
        """The most words in a sentence. No weight depends on it, so you may change it."""
        return self.codec.reader.max_length

    @max_source_length.setter
    def max_source_length(self, limit: int) -> None:
        self.codec = replace(self.codec, reader=replace(self.codec.reader, max_length=limit))

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build()
        vectors = keras.KerasTensor((None, None, self.decoder.units))
        memory = self.encoder(vectors, mask=keras.KerasTensor((None, None), "bool"))
        self._build_decoder(memory.shape)

    def encode(
        self, steps: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        vectors, mask = self.embedding(steps, training=training), length_mask(steps, lengths)
        return self.encoder(vectors, mask=mask, training=training), mask

    def scorer(self, words: Tensor, length: Tensor) -> Scorer:
        scorer, codec = super().scorer(words, length), self.codec
        return with_tree_constraint(scorer, CLOSE, codec.first_word_id, codec.max_steps(length))

    def resolve_search(self, search: object = None) -> Search:
        checked = super().resolve_search(search)
        if checked.min_length or checked.max_length:
            advice = "Drop min_length and max_length."
            raise ValueError(f"A tree's length follows its sentence. {advice}")
        return checked

    def encode_inputs(self, x: Sequence[Any]) -> list[np.ndarray]:
        return [self.codec.encode(sentence, line) for line, sentence in enumerate(x, 1)]

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        for row in rows:
            words, leaves = self.codec.words(row.x, row.line), as_tree(row.y, row.line).words()
            if len(words) != len(leaves):
                counts = f"{len(words)} words, but its tree {len(leaves)}"
                raise ValueError(f"Line {row.line} has {counts}.")
            name = reprlib.repr(" ".join(words))
            try:
                ids = self.codec.encode_target(row.y, row.line)
            except KeyError:
                skipped.add(name, "have a label that the model lacks")
                continue
            if len(words) > self.max_source_length:
                skipped.add(name, f"exceed max_source_length, {self.max_source_length} words")
            else:
                yield row, (words, ids)

    def default_objective(self, loss: Any) -> Objective:
        return Likelihood(0.0) if loss is None else super().default_objective(loss)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config({**config, "codec": TreeCodec.from_config(config["codec"])})
