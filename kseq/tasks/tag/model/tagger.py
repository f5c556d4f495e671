"""The `Tagger` model, which gives each word a label."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.batching.datasets import is_sequence
from kseq.data.facts import describe_parts
from kseq.data.inputs import as_items
from kseq.data.privacy import MIN_ROWS
from kseq.layers import Crf, SpeltEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.decoding import length_mask
from kseq.networks import Encoder
from kseq.objectives import CrfLikelihood, Objective
from kseq.search.top_k import argmax_by_top_k
from kseq.tasks.labels.data.label_set import Label, as_tags, learn_labels, refuse_private_labels
from kseq.tasks.labels.data.readers import WordReader
from kseq.tasks.labels.model.labeller import Labeller
from kseq.tasks.tag.data.predictor import TagPredictor


@keras.saving.register_keras_serializable("kseq")
class Tagger(TagPredictor, Labeller):
    """A model that tags each word, from the word, its spelling and its neighbours.

    A sentence is a list of words, or a text that is split at spaces; so are its tags. A word whose
    tag is -100 is read, but neither learnt from nor scored.

    Args:
        encoder: An encoder that reads vectors of `units` and keeps the number of steps.
        reader: The `kseq.data.WordReader` that encodes the sentences.
        labels: The tags. They are returned as they are given.
        units: The width of a word's embedding.
        dropout: The dropout rate on the encoder's memory.
        crf: Whether to score whole sequences of tags, with a `kseq.layers.Crf`.
        **kwargs: Arguments of `keras.Model`, and `max_source_length`: the most words in a sentence,
            in place of the reader's limit.

    Attributes:
        labels: The tags, in the order of their probabilities.

    >>> sentences, tags = ["dogs run", "run dogs run"], ["NOUN VERB", "VERB NOUN VERB"]
    >>> model = Tagger.for_data(sentences, tags, "gru", dropout=0.0)
    >>> history = model.fit(sentences, tags, steps=30, verbose=0)
    >>> model.predict(["dogs run"])
    [['NOUN', 'VERB']]
    """

    def __init__(
        self,
        encoder: Encoder,
        reader: WordReader,
        labels: Iterable[Label],
        *,
        units: int = 128,
        dropout: float = 0.1,
        crf: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, reader, labels, units, dropout, **kwargs)
        if not isinstance(reader, WordReader):
            raise TypeError(f"reader is a WordReader, not {reader!r:.60}.")
        words, characters = reader.bounds[:2].tolist()
        self.embedding = SpeltEmbedding(words, characters, units, dtype=self.dtype_policy)
        self.crf = Crf(len(self.labels), dtype=self.dtype_policy) if crf else None

    @classmethod
    def for_data(
        cls,
        sentences: Iterable[Any],
        tags: Iterable[Any] | None = None,
        architecture: str = "lstm",
        size: str = "small",
        *,
        vocabulary_size: int = 30_000,
        min_rows: int = MIN_ROWS,
        dropout: float = 0.3,
        keep_case: bool | None = None,
        **kwargs: Any,
    ) -> "Tagger":
        """Returns an untrained model whose vocabulary and tags suit these sentences.

        Args:
            sentences: The training sentences, or a dataset of sentences and tags.
            tags: The tags of each sentence.
            architecture: The encoder, as for `Classifier.for_data`.
            size: "tiny", "small", "base" or "big".
            vocabulary_size: The most words to store.
            min_rows: A word is stored only if so many sentences hold it; the others are known by
                their spelling. A rarer tag is refused, unless it is a short name.
            dropout: The dropout rate in the encoder and on its memory.
            keep_case: Whether tags that differ only in letter case are different. By default such a
                pair is refused.
            **kwargs: Arguments of the constructor, such as `crf`.

        Returns:
            The model, with its weights built.
        """
        sentences, tags = cls.as_lists(sentences, tags)
        sentences = as_items(sentences, "sentences")
        shape, rows = presets.encoder_size(architecture, size), as_items(tags, "tags")
        tagged = [as_tags(row, line) for line, row in enumerate(rows, 1)]
        all_tags = [tag for row in tagged for tag in row if tag is not None]
        labels = learn_labels(all_tags, keep_case, are_tags=True)
        refuse_private_labels(tagged, min_rows)
        reader = WordReader.learn(sentences, vocabulary_size, min_rows=min_rows)
        reader = reader.with_room_for(sentences)
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        model = cls(encoder, reader, labels, **{"units": shape.units, "dropout": dropout, **kwargs})
        model.ensure_built()
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build()
        self.head.build((None, self._build_encoder()))

    def step_vectors(self, steps: Tensor, training: bool) -> Tensor:
        return self.embedding(steps, training=training)

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        return self.encode(inputs, training)[0]

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, mask = self(inputs), length_mask(*inputs)
        if self.crf is None:
            return {"label": argmax_by_top_k(logits), "probabilities": ops.softmax(logits)}
        return {
            "label": argmax_by_top_k(self.crf.best_scores(logits, mask)),
            "probabilities": self.crf.marginals(logits, mask),
        }

    def target_labels(self, target: Any, steps: int | None, line: int) -> list[Label | None]:
        tags = as_tags(target, line)
        if steps is not None and (len(tags) < steps or set(tags[steps:]) - {None}):
            raise ValueError(
                f"Line {line} has {steps} words but {len(tags)} tags. Only -100 may pad them."
            )
        return tags[:steps]

    def label_columns(self, steps: np.ndarray) -> int:
        return int(steps.shape[1])

    def reshape_as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(targets, 0), outputs

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        """Returns whether `targets` holds the tags of several sentences rather than of one.

        One sentence's tags are a text, or a list of tags of which none has a space.
        """
        return is_sequence(targets) and any(
            is_sequence(item) or len(str(item).split()) > 1 for item in targets
        )

    def default_objective(self, loss: Any) -> Objective:
        if self.crf is None:
            return super().default_objective(loss)
        if loss is not None:
            raise ValueError("A loss for each word would not train the CRF. Drop either.")
        return CrfLikelihood()

    def facts(self) -> dict[str, str]:
        return describe_parts(crf=self.crf) | super().facts()

    def get_config(self) -> Config:
        return {**super().get_config(), "crf": self.crf is not None}
