"""The encoder-decoder model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data import Codec, Hypothesis, SpecialIds, Tokenizer
from kseq.data.answers import answer
from kseq.data.codec import Item, as_pairs
from kseq.data.feeds import Arrays, Batching, Feed, PairFeed, StreamFeed, collate
from kseq.data.results import Progress, outputs
from kseq.layers import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.base import BATCH_TOKENS, TaskModel
from kseq.models.corpus import Corpus
from kseq.models.decoding import (
    checked_search,
    compiled,
    decoder_scorer,
    named_arrays,
    needs_static_shapes,
    search_in_batches,
)
from kseq.models.export_plan import ExportPlan
from kseq.models.seq2seq_export import seq2seq_plan
from kseq.models.shortlist import Candidates
from kseq.networks import Decoder, Encoder
from kseq.search import Beam, Scorer, Search
from kseq.search.base import IMPOSSIBLE
from kseq.training import Schedule, adapter

_SEARCH_ROWS = 64  # Hypotheses in a batch. More would wait longer for their slowest.


def _codec_setting(name: str) -> Any:
    def change(model: "Seq2Seq", value: Any) -> None:
        model.codec = replace(model.codec, **{name: value})

    return property(lambda model: getattr(model.codec, name), change)


@keras.saving.register_keras_serializable("kseq")
class Seq2Seq(TaskModel):
    """Maps a sequence to a sequence, with any encoder and any decoder (Sutskever et al. 2014).

    `fit`, `predict`, `generate` and `score` take lists of text, or of ids for a side that has
    no tokenizer. A call takes `(source ids, target ids after the start id)`, each `(batch,
    time)`, and returns logits `(batch, time, vocabulary)`; `preprocess` makes such inputs.

    Args:
        encoder: Reads the source's vectors.
        decoder: Writes the target.
        source_tokenizer, target_tokenizer: If they have one vocabulary, the source uses the
            decoder's embedding.
        source_vocabulary_size: Gives the source an embedding of its own. Without
            tokenizers, leave it out only if both sides have the same ids.
        special_ids: For data of ids. The pad id serves both sides.
        max_source_length, max_target_length: The model's limits, in tokens.
        copy_wordless: Whether text with no letter or digit, such as "-", is its own output.
        source_prefix: Is put before each text source, such as the name of a task.
        translation_prefixes: Those with which a source may choose its own language.
        split_sentences: Whether `predict` and `generate` take a text one sentence at a time.
            None does so only under one of `translation_prefixes`.
        search: What `predict` and export use by default; `Beam()` if None.
        shortlist: If given, search and `score` know only these target ids and the source's own,
            which is faster. See `learn_shortlist`.

    >>> sources, targets = ["A dog runs.", "A cat runs."], ["Ein Hund rennt.", "Eine Katze rennt."]
    >>> model = Seq2Seq.for_data(sources, targets, architecture="gru")
    >>> history = model.fit(sources, targets, steps=100, verbose=0)
    >>> model.predict(["A dog runs."])
    ['Ein Hund rennt.']
    """

    # No weight depends on these, so you may change them at any time.
    max_source_length = _codec_setting("max_source_length")
    max_target_length = _codec_setting("max_target_length")
    copy_wordless = _codec_setting("copy_wordless")
    source_prefix = _codec_setting("source_prefix")
    translation_prefixes = _codec_setting("translation_prefixes")
    split_sentences = _codec_setting("split_sentences")

    @property
    def shortlist(self) -> list[int] | None:
        return None if self._shortlist is None else list(self._shortlist.tolist())

    @shortlist.setter
    def shortlist(self, ids: Sequence[int] | None) -> None:
        if ids is not None and not len(ids):
            raise ValueError("A shortlist cannot be empty. None gives the whole vocabulary.")
        # As an array, because Keras would search a list for layers on every call.
        self._shortlist = None if ids is None else np.array(ids, "int32")

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        source_tokenizer: Tokenizer | None = None,
        target_tokenizer: Tokenizer | None = None,
        *,
        source_vocabulary_size: int | None = None,
        special_ids: SpecialIds | None = None,
        max_source_length: int = 128,
        max_target_length: int = 128,
        copy_wordless: bool = False,
        source_prefix: str = "",
        translation_prefixes: Sequence[str] = (),
        split_sentences: bool | None = False,
        search: Search | None = None,
        shortlist: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.encoder = encoder
        self.decoder = decoder
        self.search = search or Beam()
        self.shortlist = shortlist
        tokenizer = target_tokenizer or source_tokenizer
        target_pieces = target_tokenizer and target_tokenizer.vocabulary()
        if source_tokenizer and source_tokenizer.vocabulary() != target_pieces:
            source_vocabulary_size = source_vocabulary_size or source_tokenizer.vocabulary_size
        self.source_embedding = None
        if source_vocabulary_size:
            self.source_embedding = TokenEmbedding(
                source_vocabulary_size, decoder.units, dtype=decoder.dtype_policy
            )
        self.codec = Codec(
            source_vocabulary_size=source_vocabulary_size or decoder.vocabulary_size,
            target_vocabulary_size=decoder.vocabulary_size,
            source_tokenizer=source_tokenizer,
            target_tokenizer=target_tokenizer,
            special_ids=special_ids or (tokenizer.special_ids if tokenizer else SpecialIds()),
            max_source_length=max_source_length,
            max_target_length=max_target_length,
            copy_wordless=copy_wordless,
            source_prefix=source_prefix,
            translation_prefixes=translation_prefixes,
            split_sentences=split_sentences,
        )
        self._graphs: dict[str, Callable[[Any], Any]] = {}

    @classmethod
    def for_data(
        cls,
        sources: Iterable[str],
        targets: Iterable[str],
        architecture: str = "transformer",
        size: str = "tiny",
        *,
        attention: str | None = "luong",
        tokenizer: str | tuple[str, str] = "auto",
        vocabulary_size: int | None = None,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "Seq2Seq":
        """An untrained model whose vocabulary, limits and dropout suit these pairs of text.

        Args:
            architecture: "transformer", "lstm" or "gru".
            size: "tiny", "small", "base" or "big".
            attention: For "lstm" and "gru": "luong", "bahdanau" or None.
            tokenizer: "subword", "word", "character" or "auto"; or one for each side. Two
                sides of one kind share a vocabulary.
            vocabulary_size: See `Tokenizer.learn`.
            dropout: By default it is higher for less text.
            **kwargs: For the constructor, such as `max_source_length`.
        """
        shape = presets.named_size(architecture, size)
        if architecture == "transformer" and attention != "luong":
            raise ValueError(
                "attention is a choice for 'lstm' and 'gru'; a Transformer has its own."
            )
        corpus = Corpus(as_pairs(sources, targets), tokenizer, vocabulary_size)
        encoder, decoder = presets.networks(
            architecture,
            shape,
            corpus.target_tokenizer.vocabulary_size,
            corpus.dropout(shape.units) if dropout is None else dropout,
            attention,
        )
        model = cls(encoder, decoder, **{**corpus.model_arguments(), **kwargs})
        model.ensure_built()
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        if self.source_embedding is not None:
            self.source_embedding.build((None, None))
        memory = self.encoder(
            keras.KerasTensor((None, None, self.decoder.units)),
            mask=keras.KerasTensor((None, None), "bool"),
        )
        if not self.decoder.built:
            self.decoder.build((None, None), memory.shape)

    def encode(self, source: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """The memory of padded ids `(batch, time)`, and its mask."""
        mask = ops.not_equal(source, self.codec.special_ids.pad)
        vectors = (self.source_embedding or self.decoder.embedding)(source)
        memory = self.encoder(vectors, mask=mask, training=training)
        return memory, self.encoder.compute_mask(vectors, mask)

    def call(self, inputs: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        source, given = inputs
        memory, memory_mask = self.encode(source, training)
        return self.decoder(given, memory, memory_mask=memory_mask, training=training)

    def scorer(self, source: Tensor) -> Scorer:
        """What a search needs to know of padded ids `(batch, time)`."""
        memory, memory_mask = self.encode(source)
        ids, limit = self.codec.special_ids, self.max_target_length
        return decoder_scorer(
            self.decoder, memory, memory_mask, ids, limit, self._candidates(source)
        )

    def learn_shortlist(self, outputs: Iterable[Item], size: int | None = None) -> None:
        """Set `shortlist` to the tokens of typical `outputs`, or to the `size` commonest."""
        self.shortlist = self.codec.commonest_target_ids(outputs, size)

    def _candidates(self, source: Tensor) -> Candidates | None:
        if self.shortlist is None:
            return None
        ids, slots = self.codec.special_ids, self.max_source_length
        listed = sorted({*self.shortlist, *astuple(ids)})
        if listed[0] < 0 or listed[-1] >= self.decoder.vocabulary_size:
            raise ValueError(f"A shortlist holds ids from 0 to {self.decoder.vocabulary_size - 1}.")
        if self.source_embedding is not None:  # Its ids mean nothing in the target's vocabulary.
            source, slots = ops.full_like(source[:, :1], ids.pad), 1
        return Candidates(self.decoder, listed, source[:, :slots], slots)

    def search_ids(self, source: Tensor, search: Search) -> dict[str, Tensor]:
        """Encode and search: the one graph behind `generate` and the exported file.

        Returns the fields of `kseq.search.Found`, and `source_length`, the memory's.
        """
        scorer = self.scorer(source)
        found = search(scorer)
        if scorer.token_ids:
            found = found._replace(tokens=scorer.token_ids(found.tokens))
        return named_arrays(found, scorer)

    def preprocess(self, sources: Iterable[Item], targets: Iterable[Item]) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        return collate(self.codec.encode_pairs(sources, targets), self.codec.special_ids)

    def predict(
        self,
        x: Iterable[Item],
        batch_size: int | None = None,
        verbose: int | str = "auto",
        *,
        search: Search | None = None,
        progress: Progress | None = None,
    ) -> list[Any]:
        """The best output for each source: text, or ids without a target tokenizer.

        Warns of outputs that hit the length limit. `verbose=1` shows Keras's progress bar.
        """
        if verbose == 1 and progress is None:
            bar = keras.utils.Progbar(None, unit_name="source")

            def progress(done: int, total: int) -> None:
                bar.target = total
                bar.update(done)

        return outputs(self.generate(x, batch_size, search=search, progress=progress))

    def generate(
        self,
        sources: Iterable[Item],
        batch_size: int | None = None,
        *,
        search: Search | None = None,
        progress: Progress | None = None,
    ) -> list[list[Hypothesis]]:
        """For each source its hypotheses, best first, with their scores and attention.

        A blank source has one empty hypothesis. One that is over the limit is refused.
        """
        search = self._checked(search)
        graph = self._graph(repr(search), partial(self.search_ids, search=search))
        rows = batch_size or max(1, _SEARCH_ROWS // getattr(search, "width", 1))
        in_batches = partial(search_in_batches, graph, rows, self.codec.special_ids.pad)
        return answer(self.codec, sources, in_batches, progress)

    def score(self, sources: Iterable[Item], targets: Iterable[Item]) -> np.ndarray:
        """The log-probability of each target, with its end token, given its source.

        It is `-inf` for a target that the shortlist cannot spell.
        """
        return np.array([scores.sum() for scores in self.token_scores(sources, targets)], "float32")

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        """The terms of `score`: for each pair, one for each target token and the end token."""
        pairs = self.codec.encode_pairs(sources, targets)
        if not pairs:
            return []
        graph = self._graph("score", self._log_probabilities)
        batching = Batching(BATCH_TOKENS, static_shapes=needs_static_shapes())
        scores = {}
        for indices, arrays in PairFeed(pairs, self.codec.special_ids, batching).epoch(0):
            for index, row in zip(indices, graph(arrays), strict=False):
                real = row[: len(pairs[index][1]) + 1]
                scores[index] = np.where(real < IMPOSSIBLE / 2, -np.inf, real)
        return [scores[index] for index in range(len(pairs))]

    def _log_probabilities(self, batch: Arrays) -> Tensor:
        inputs, expected = batch
        logits, candidates = self(inputs), self._candidates(inputs[0])
        logits = candidates.restrict(logits) if candidates else logits
        return -ops.sparse_categorical_crossentropy(expected, logits, from_logits=True)

    def _checked(self, search: Search | None) -> Search:
        return checked_search(search or self.search, self.max_target_length)

    def _graph(self, name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        self.ensure_built()
        key = repr((name, self.max_source_length, self.max_target_length, self.shortlist))
        if key not in self._graphs:
            self._graphs[key] = compiled(self, function)
        return self._graphs[key]

    def feed(self, x: Any, y: Any, batching: Batching, steps: int | None = None) -> Feed:
        if not adapter.is_dataset(x):
            pairs = self.codec.usable_pairs(as_pairs(x, y))
            return PairFeed(pairs, self.codec.special_ids, batching)
        if y is not None:
            raise ValueError("A dataset yields both sources and targets, so leave y out.")
        if steps is None and adapter.is_endless(x):
            raise ValueError("The dataset never ends. Drop its repeat(), or give its steps.")
        return StreamFeed(partial(adapter.elements, x), self.codec, batching, steps)

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, self.codec.special_ids.pad), "float32")

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.08 / self.decoder.units**0.5)

    def export_plan(self, search: Search | None = None) -> ExportPlan:  # type: ignore[override]
        return seq2seq_plan(self, self._checked(search))

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "search": keras.saving.serialize_keras_object(self.search),
            "codec": self.codec.get_config(),
            "shortlist": self.shortlist,
            "shares_embedding": self.source_embedding is None,
        }

    @classmethod
    def from_config(cls, config: Config) -> "Seq2Seq":
        arguments = {**config, **vars(Codec.from_config(config["codec"]))}
        for name in ("encoder", "decoder", "search"):
            arguments[name] = keras.saving.deserialize_keras_object(config[name])
        if config["shares_embedding"]:
            del arguments["source_vocabulary_size"]
        for name in ("format", "codec", "shares_embedding", "target_vocabulary_size"):
            del arguments[name]
        return cls(**arguments)
