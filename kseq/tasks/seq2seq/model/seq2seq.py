"""The encoder-decoder model, `Seq2Seq`."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.calibration.calibrators import AttentionSummary
from kseq.data.batching.feeds import Batching
from kseq.data.inputs import Item, as_pairs
from kseq.data.pairs.files import PairFiles
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds, Tokenizer
from kseq.data.trimming import Samples
from kseq.layers import GlobalScores, Memory, TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.corrections import describe_corrections, renewing_corrections
from kseq.models.decoding import teacher_forced_attention
from kseq.models.presets import named_size
from kseq.models.shortlist import ShortlistCandidates
from kseq.models.trimming import TrimmableModel
from kseq.networks import Decoder, Encoder
from kseq.objectives import Objective
from kseq.search import Beam, Constraint, Greedy, Scorer, Search
from kseq.search.base import log_softmax
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.model import correction_memory, presets, student, trimming
from kseq.tasks.seq2seq.model.corpus import FILE_SAMPLE_PAIRS, CorpusProfile
from kseq.tasks.seq2seq.model.normalization import Normalizing
from kseq.tasks.seq2seq.model.remembering import Remembering
from kseq.tasks.seq2seq.model.teacher import TaughtSources, Teacher
from kseq.training import Schedule
from kseq.training.adapter import BatchAdapter


@keras.saving.register_keras_serializable("kseq")
class Seq2Seq(Remembering, Teacher, Normalizing, TrimmableModel):
    """Maps a sequence to a sequence, with any encoder and any decoder (Sutskever et al. 2014).

    `fit`, `predict`, `generate` and `score` take lists of text, or of ids for a side that has
    no tokenizer. A call takes `(source ids, target ids after the start id)`, each `(batch,
    time)`, and returns logits `(batch, time, vocabulary)`; `preprocess` makes such inputs.

    Args:
        encoder: The network that reads the source's embeddings.
        decoder: The network that writes the target.
        source_tokenizer: A tokenizer of kseq or keras-nlp (see `kseq.data.as_tokenizer`), or None
            if sources are ids.
        target_tokenizer: The same for targets. If both tokenizers have one vocabulary, the source
            uses the decoder's embedding.
        source_vocabulary_size: Gives the source an embedding of its own. Without
            tokenizers, leave it out only if both sides have the same ids.
        special_ids: The pad, start and end ids, for data of ids. The pad id serves both sides.
        max_source_length: The most tokens in a source.
        max_target_length: The most tokens in a target.
        copy_wordless: Whether text with no letter or digit, such as "-", is its own output.
        source_prefix: Text that is put before each text source, such as the name of a task.
        translation_prefixes: The prefixes with which a source may choose its target language.
        split_sentences: Whether `predict` and `generate` take a text one sentence at a time.
            None does so only under one of `translation_prefixes`.
        is_translator: Whether the model translates natural language, so that outputs keep their
            sources' placeholders, tags, emoji and capitals. None is as for `split_sentences`.
        search: The search that `predict` and export use by default; `Beam()` if None.
        shortlist: If given, search and `score` know only these target ids and the source's own,
            which is faster. See `learn_shortlist`.
        constraints: Rules for every output, such as `[kseq.search.NoRepeats(3)]`.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    Attributes:
        calibrator: The calibrator that `calibrate` fitted, or None.
        corrections: The `kseq.layers.Memory` that `remember` wrote. Set it to None to forget them.
        codec: Converts text to checked ids, and ids to text.

    >>> sources, targets = ["A dog runs.", "A cat runs."], ["Ein Hund rennt.", "Eine Katze rennt."]
    >>> model = Seq2Seq.for_data(sources, targets, architecture="gru")
    >>> history = model.fit(sources, targets, steps=200, verbose=0)
    >>> model.predict(["A dog runs."])
    ['Ein Hund rennt.']
    """

    saved_parts = ("encoder", "decoder", "search", "calibrator", "corrections", "is_global")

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
        is_translator: bool | None = None,
        search: Search | None = None,
        shortlist: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.encoder = encoder
        self.decoder = decoder
        self.search = search or Beam()
        self.shortlist = shortlist
        source_tokenizer = None if source_tokenizer is None else as_tokenizer(source_tokenizer)
        target_tokenizer = None if target_tokenizer is None else as_tokenizer(target_tokenizer)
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
            is_translator=is_translator,
        )
        self.corrections: Memory | None = None

    @classmethod
    def for_data(
        cls,
        sources: Iterable[str] | PairFiles,
        targets: Iterable[str] | None = None,
        architecture: str = "transformer",
        size: str = "tiny",
        *,
        attention: str | None = "luong",
        dilated: bool = False,
        experts: int = 1,
        tokenizer: Any = "auto",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "Seq2Seq":
        """Builds an untrained model whose vocabulary, limits and dropout suit these pairs of text.

        Args:
            sources: The source texts. It may instead be a dataset of pairs, or `PairFiles`, of
                which a sample is read.
            targets: The target texts, or None if `sources` holds both sides.
            architecture: "transformer", "lstm", "gru", "rnn", "gnmt" or "convs2s"; or
                "deep-shallow", a Transformer with one decoder layer and greedy search, for speed.
            size: "tiny", "small", "base" or "big".
            attention: For "lstm", "gru" and "rnn": "luong", "bahdanau" or None.
            dilated: For "convs2s": whether its convolutions are dilated, as ByteNet's are.
            experts: For "transformer": the number of experts in each feed-forward layer.
            tokenizer: "subword", "word", "character" or "auto" to learn one, or a tokenizer of kseq
                or keras-nlp; or a pair of these. Two sides of one kind share a vocabulary.
            vocabulary_size: The most tokens in a learnt vocabulary. See `Tokenizer.learn`.
            min_rows: The fewest pairs in which a token must occur. See `Tokenizer.learn`.
            dropout: The dropout rate. By default it is higher for less text.
            **kwargs: Arguments of the constructor, such as `max_source_length`.

        Returns:
            The model, with its weights built.
        """
        shape = named_size(architecture, size, presets.ARCHITECTURES)
        presets.check_options(architecture, attention, dilated, experts)
        if not isinstance(sources, PairFiles):
            pairs = as_pairs(*cls.as_lists(sources, targets))
            # A teacher repeats a row's text, which must not make that text count as shared.
            own_rows = sources.own_rows if isinstance(sources, TaughtSources) else None
            corpus = CorpusProfile(pairs, tokenizer, vocabulary_size, min_rows, own_rows=own_rows)
        elif targets is None:
            sample = sources.sample(FILE_SAMPLE_PAIRS)
            corpus = CorpusProfile(sample.pairs, tokenizer, vocabulary_size, min_rows, sample.total)
        else:
            raise ValueError("PairFiles has both sources and targets. Name the other arguments.")
        target_size = corpus.target_tokenizer.vocabulary_size
        dropout = corpus.dropout(shape.units) if dropout is None else dropout
        encoder, decoder = presets.build_networks(
            architecture, shape, target_size, dropout, attention, dilated, experts
        )
        if architecture == "deep-shallow":
            kwargs.setdefault("search", Greedy())
        model = cls(encoder, decoder, **{**corpus.model_arguments(), **kwargs})
        model.ensure_built()
        return model

    @classmethod
    def from_teacher(
        cls, teacher: "Seq2Seq", decoder_layers: int = 1, *, dropout: float = 0.1, **kwargs: Any
    ) -> "Seq2Seq":
        """Builds a fast student: a Transformer's copy with a shallow decoder and greedy search.

        It has the teacher's vocabulary, limits, constraints, encoder and evenly spaced decoder
        layers (Shleifer and Rush 2020). It needs training, on what `teacher.teach` returns.

        Args:
            teacher: A trained or imported Transformer. It is not changed.
            decoder_layers: The number of decoder layers to keep.
            dropout: The dropout rate.
            **kwargs: Arguments of the constructor, such as `search`.

        Returns:
            The student, with its weights built.
        """
        if not student.is_transformer(teacher):
            raise ValueError(
                "Only a Seq2Seq of Transformers can give a student its weights. For another "
                'teacher, use Seq2Seq.for_data with architecture="deep-shallow".'
            )
        teacher.ensure_built()
        networks = student.shrink_networks(
            teacher.encoder, teacher.decoder, decoder_layers, dropout
        )
        arguments: Config = {"search": Greedy(), "constraints": teacher.constraints}
        arguments |= vars(teacher.codec)
        del arguments["target_vocabulary_size"], arguments["corrected_terms"]
        if teacher.source_embedding is None:
            del arguments["source_vocabulary_size"]
        model = cls(*networks, **arguments | kwargs)
        model.ensure_built()
        student.copy_weights(teacher, model)
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        if self.source_embedding is not None:
            self.source_embedding.build((None, None))
        vectors = keras.KerasTensor((None, None, self.decoder.units))
        memory = self.encoder(vectors, mask=keras.KerasTensor((None, None), "bool"))
        self._build_decoder(memory.shape)

    def embed_source(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the embeddings of padded ids, shape `(batch, time, units)`, and their mask."""
        mask = ops.not_equal(source, self.codec.special_ids.pad)
        return (self.source_embedding or self.decoder.embedding)(source), mask

    def encode(self, source: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Runs the encoder on a batch of sources.

        Args:
            source: Padded ids, shape `(batch, time)`.
            training: Whether to apply dropout.

        Returns:
            The memory that the decoder reads, `(batch, steps, units)`, and its mask, `(batch,
                steps)`.
        """
        vectors, mask = self.embed_source(source)
        memory = self.encoder(vectors, mask=mask, training=training)
        return memory, self.encoder.compute_mask(vectors, mask)

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        source, decoder_ids = inputs
        memory, memory_mask = self.encode(source, training)
        return self.decoder(decoder_ids, memory, memory_mask=memory_mask, training=training)

    def scorer(self, source: Tensor) -> Scorer:
        """Encodes a batch of sources, and returns the step function and state that a search needs.

        Args:
            source: Padded ids, shape `(batch, time)`.

        Returns:
            A `Scorer` that applies the model's shortlist, corrections and calibration.
        """
        candidates, amend = self._candidates(source), None
        if self.corrections is not None:
            summary = correction_memory.summarize_source(*self.embed_source(source))
            amend = partial(correction_memory.correct_step, self.corrections, summary)
        scorer = self.network_scorer(*self.encode(source), candidates=candidates, amend=amend)
        return self.calibrator(scorer) if self.calibrator else scorer

    def checked_settings(self, *settings: Any) -> tuple[Search, tuple[Constraint, ...]]:
        if type(self).call is not Seq2Seq.call and type(self).scorer is Seq2Seq.scorer:
            self._check_overridden_call()
        return super().checked_settings(*settings)

    def _check_overridden_call(self) -> None:
        """Raises `ValueError` if a subclass's `call` changes the scores.

        A search steps through the decoder and never runs `call`, so it would use another model than
        the one that was trained.
        """
        self.ensure_built()
        sizes = self.codec.source_vocabulary_size, self.codec.target_vocabulary_size
        inputs = tuple(ops.array([[size - 1, size // 2]], "int32") for size in sizes)
        overridden, searched = type(self).call(self, inputs), Seq2Seq.call(self, inputs)
        if ops.max(ops.abs(log_softmax(overridden) - log_softmax(searched))) > 1e-3:
            raise ValueError(
                f"{type(self).__name__}.call changes the scores, but a search never runs it. Make "
                "that change in encode, in the decoder or in scorer too, or only while training."
            )

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        logits, candidates = self(inputs), self._candidates(inputs[0])
        logits = candidates.restrict(logits) if candidates else logits
        scores, summary = log_softmax(logits), None
        if self.is_global:
            return self.global_scores.score_tokens(logits, scores)
        if self.corrections:
            scores = self.corrections.correct_scores(scores, self._queries(inputs[0], expected))
        if not self.calibrator:
            return scores
        if self.calibrator.attends:
            _, mask = self.encode(inputs[0])
            summary = AttentionSummary.of_outputs(self.attention_along(inputs[0], expected), mask)
        return self.calibrator.calibrate(scores, self.codec.special_ids.end, summary)

    def attention_along(self, source: Tensor, expected: Tensor) -> Tensor:
        return teacher_forced_attention(self.network_scorer(*self.encode(source)), expected)

    @property
    def shortlist(self) -> list[int] | None:
        """The target ids to which search and `score` are limited, or None for all ids."""
        return None if self._shortlist is None else list(self._shortlist.tolist())

    @shortlist.setter
    def shortlist(self, ids: Sequence[int] | None) -> None:
        if ids is not None and not len(ids):
            raise ValueError("A shortlist cannot be empty. None gives the whole vocabulary.")
        # It is stored as an array, because Keras would search a list for layers on every call.
        self._shortlist = None if ids is None else np.array(ids, "int32")

    def learn_shortlist(
        self, outputs: Iterable[Item], size: int | None = None, *, min_rows: int = MIN_ROWS
    ) -> None:
        """Sets `shortlist` to the tokens that occur in typical outputs.

        Args:
            outputs: Typical outputs, such as the training targets.
            size: If given, only this many of the commonest tokens are kept.
            min_rows: A token of an imported vocabulary that occurs in fewer outputs is left to be
                spelt from its characters, since the list would reveal that the outputs had it.
        """
        self.shortlist = self.codec.commonest_target_ids(outputs, size, min_rows)

    def _trimmed(self, samples: Samples, size: int | None) -> Self:
        model = self._copy_with_rows(*trimming.trimmed_config(self, samples, size))
        model._drop_calibrator()
        return model

    def _candidates(self, source: Tensor) -> ShortlistCandidates | None:
        """Returns the tokens that the shortlist allows for `source`, or None if all are allowed."""
        if self.shortlist is None:
            return None
        if self.corrections:
            raise ValueError("Corrections need all tokens. Drop them, or the shortlist.")
        ids, slots = self.codec.special_ids, self.max_source_length
        allowed = sorted({*self.shortlist, *astuple(ids)})
        if allowed[0] < 0 or allowed[-1] >= self.decoder.vocabulary_size:
            raise ValueError(f"A shortlist holds ids from 0 to {self.decoder.vocabulary_size - 1}.")
        if self.source_embedding is not None:  # Its ids mean nothing in the target's vocabulary.
            source, slots = ops.full_like(source[:, :1], ids.pad), 1
        return ShortlistCandidates(self.decoder, allowed, source[:, :slots], slots)

    def _graph_settings(self) -> object:
        settings = self.shortlist, self.calibrator, self.corrections, id(self.global_scores)
        return super()._graph_settings(), settings

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.08 / self.decoder.units**0.5)

    def facts(self) -> dict[str, str]:
        return describe_corrections(self.corrections) | super().facts()

    def _set_objective(self, objective: Objective) -> None:
        if objective.is_global and self.corrections:
            raise ValueError(
                "A globally normalised model cannot heed corrections. "
                "To forget them, set corrections to None."
            )
        super()._set_objective(objective)

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        self._drop_calibrator()
        if self.shortlist is not None:  # It would keep the model from writing what it now learns.
            warnings.warn("Training drops the shortlist. Learn it again after it.", stacklevel=4)
            self.shortlist = None
        with renewing_corrections(self):
            yield

    def get_config(self) -> Config:
        config = {"shortlist": self.shortlist, "shares_embedding": self.source_embedding is None}
        return super().get_config() | config

    @classmethod
    def from_config(cls, config: Config) -> Self:
        arguments = {**config, **vars(Codec.from_config(config["codec"]))}
        if arguments.pop("shares_embedding"):
            del arguments["source_vocabulary_size"]
        del arguments["codec"], arguments["target_vocabulary_size"], arguments["corrected_terms"]
        fitted = [arguments.pop(name, None) for name in ("calibrator", "corrections")]
        is_global = arguments.pop("is_global", False)
        model = super().from_config(arguments)
        model.calibrator, model.corrections = keras.saving.deserialize_keras_object(fitted)
        model.global_scores = GlobalScores() if is_global else None
        return model
