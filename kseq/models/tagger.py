"""A label for each word."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
from keras import ops

from kseq.data.codec import as_items
from kseq.data.labelling import Label, WordReader
from kseq.data.labelling.labels import Tagging, as_label, as_tags, learn_labels
from kseq.layers import Crf, SpeltEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.labeller import Labeller, real_steps
from kseq.networks import Encoder
from kseq.objectives import CrfLikelihood, Objective
from kseq.search.best import best_columns


@keras.saving.register_keras_serializable("kseq")
class Tagger(Tagging, Labeller):
    """Tags each word, from the word, its spelling and its neighbours.

    A sentence, and its tags too, is a list, or a text that is split at spaces.

    Args:
        encoder: It reads vectors of `units`, and keeps the number of steps.
        labels: The tags. They come back as they are given.
        dropout: The rate on the encoder's memory.
        crf: Whether to score whole sequences of tags, with a `kseq.layers.Crf`.
        max_source_length: The most words in a sentence, in place of the reader's limit.

    >>> sentences, tags = ["dogs run", "run dogs run"], ["NOUN VERB", "VERB NOUN VERB"]
    >>> model = Tagger.for_data(sentences, tags, "gru", dropout=0.0)
    >>> history = model.fit(sentences, tags, steps=30, verbose=0)
    >>> model.predict(["dogs run"])
    [['NOUN', 'VERB']]
    """

    each_step = True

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
        tags: Iterable[Any],
        architecture: str = "lstm",
        size: str = "small",
        *,
        vocabulary_size: int = 30_000,
        dropout: float = 0.3,
        **kwargs: Any,
    ) -> "Tagger":
        """An untrained model for these sentences. The architectures are a `Classifier`'s."""
        shape, rows = presets.encoder_size(architecture, size), as_items(tags, "tags")
        labels = learn_labels(
            as_label(tag, line) for line, row in enumerate(rows, 1) for tag in as_tags(row, line)
        )
        reader = WordReader.learn(as_items(sentences, "sentences"), vocabulary_size)
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        model = cls(encoder, reader, labels, **{"units": shape.units, "dropout": dropout, **kwargs})
        model.ensure_built()
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build()
        self.head.build((None, self._build_encoder()))

    def embed(self, steps: Tensor, training: bool) -> Tensor:
        return self.embedding(steps, training=training)

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        return self.encode(inputs, training)[0]

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits, mask = self(inputs), real_steps(*inputs)
        if self.crf is None:
            return {"label": best_columns(logits), "probabilities": ops.softmax(logits)}
        return {
            "label": best_columns(self.crf.best_scores(logits, mask)),
            "probabilities": self.crf.marginals(logits, mask),
        }

    def labels_of(self, target: Any, steps: int, line: int) -> list[Any]:
        if len(tags := as_tags(target, line)) != steps:
            raise ValueError(f"Line {line} has {steps} words but {len(tags)} tags.")
        return tags

    def default_objective(self, loss: Any) -> Objective:
        if self.crf is None:
            return super().default_objective(loss)
        if loss is not None:
            raise ValueError("A loss for each word would not train the CRF. Drop either.")
        return CrfLikelihood()

    def get_config(self) -> Config:
        return {**super().get_config(), "crf": self.crf is not None}
