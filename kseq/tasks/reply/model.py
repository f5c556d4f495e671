"""The reply model of Sountsov and Sarawagi (2016): two encoders, and a list to choose from."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BATCH_TOKENS
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.facts import describe_parts
from kseq.data.inputs import Item, as_pairs
from kseq.data.privacy import MIN_ROWS
from kseq.data.results import Progress, Reply
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets, transfer
from kseq.networks import BertEncoder, Encoder
from kseq.objectives import Objective, SampledPartition
from kseq.search.top_k import top_k_flat
from kseq.tasks.embed.merging import weights_digest
from kseq.tasks.embed.model import VectorModel, checked_limit, normalize, unit_vectors
from kseq.tasks.reply.data.feed import PackedReplyFeed, ReplyFeed
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import can_be_listed, checked_replies, choose_replies
from kseq.tasks.reply.data.reply_list import learn_replies
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.model.corpus import CorpusProfile
from kseq.tasks.seq2seq.model.text_generator import codec_property, search_in_batches
from kseq.training import Schedule
from kseq.training.adapter import shard_rows

# Most of what a reply model learns is in its embedding, so more steps help it more than layers do.
_TINY = presets.TRANSFORMER_SIZES["tiny"]._replace(encoder_layers=1, decoder_layers=1)
_SIZES = {
    "transformer": presets.TRANSFORMER_SIZES | {"tiny": _TINY},
    **dict.fromkeys(["lstm", "gru", "rnn"], presets.RECURRENT_SIZES),
}
_BATCH_SIZE = 128
_COSINE_SCALE = 16.0  # In nats.
_PRETRAINED_SCALE = 20.0  # That with which sentence-transformers trains.
_PRETRAINED_BATCH_TOKENS = 1024  # About 75 pairs of chat, whose replies are each other's negatives.
_BIAS_GAIN = 4.0  # The logarithm of a prior spans ten nats, and a new network's output about one.


@dataclass(eq=False)
class _ReplyList:
    """The replies and their token ids, with a cached `table` of their encodings.

    The `fingerprint` identifies the list and the weights from which the table was computed.
    """

    texts: list[str]
    ids: list[list[int]]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)  # Unique to this list.
    fingerprint: str = ""
    table: np.ndarray = field(default_factory=lambda: np.zeros(0))


@keras.saving.register_keras_serializable("kseq")
class Replier(ReplyPredictor, VectorModel):
    """A model that answers a context with the best of a list of replies.

    The list can change without training. A pair's score is the scaled cosine of its two mean
    encodings, plus a bias that is computed from the reply. It is normalised over whole replies, so
    a long one is at no disadvantage. A call takes padded `(contexts, replies)`, and returns the
    scores of every pair of them.

    Args:
        context_encoder: The encoder of contexts, which reads vectors of `units`.
        reply_encoder: The encoder of replies, which reads from the same embedding.
        tokenizer: The tokenizer of both contexts and replies.
        replies: The replies to choose from.
        units: The width of the embedding and of the encodings.
        max_source_length: The most tokens in a context.
        max_target_length: The most tokens in a reply.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    >>> contexts, responses = ["Hello!", "Thank you."], ["Hi.", "You are welcome."]
    >>> model = Replier.for_data(contexts, responses, architecture="gru", replies=responses)
    >>> history = model.fit(contexts, responses, steps=30, verbose=0)
    >>> model.predict(["Thank you."])
    ['You are welcome.']
    """

    saved_parts = ("context_encoder", "reply_encoder", "units")
    has_classes = True

    max_source_length = codec_property("max_source_length")
    max_target_length = codec_property("max_target_length")

    def __init__(
        self,
        context_encoder: Encoder,
        reply_encoder: Encoder,
        tokenizer: Tokenizer,
        replies: Iterable[str],
        *,
        units: int = 128,
        max_source_length: int = 128,
        max_target_length: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.context_encoder, self.reply_encoder, self.units = context_encoder, reply_encoder, units
        self.tokenizer = tokenizer
        self.codec = Codec.with_one_tokenizer(tokenizer, max_source_length, max_target_length)
        self.replies = replies
        self._add_layers()

    def _add_layers(self) -> None:
        """Makes the layers before and after the encoders."""
        units, dtype = self.units, self.dtype_policy
        self.embedding = TokenEmbedding(self.tokenizer.vocabulary_size, units, dtype=dtype)
        # Heads that start alike let a word match itself, even one that training seldom shows.
        head = partial(keras.layers.Dense, kernel_initializer="identity", dtype=dtype)
        self.context_head, self.reply_head = head(units), head(units + 1)

    @classmethod
    def for_data(
        cls,
        contexts: Iterable[str],
        responses: Iterable[str] | None = None,
        architecture: str = "transformer",
        size: str = "tiny",
        *,
        replies: Iterable[str] | None = None,
        max_replies: int = 10_000,
        tokenizer: str = "subword",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "Replier":
        """Returns an untrained model whose vocabulary and list of replies suit these pairs.

        Args:
            contexts: The training contexts, or a dataset of contexts and responses.
            responses: The response to each context.
            architecture: "transformer", "lstm", "gru" or "rnn".
            size: "tiny", "small", "base" or "big".
            replies: The list of replies, which the model's files show. By default it has the most
                frequent responses that `min_rows` rows hold, the most frequent first.
            max_replies: The most replies in a list that is learnt.
            tokenizer: "subword", "word" or "character".
            vocabulary_size: As for `Seq2Seq.for_data`.
            min_rows: As for `Seq2Seq.for_data`.
            dropout: The dropout rate. By default it is higher for less text.
            **kwargs: Arguments of the constructor, such as `max_source_length`.

        Returns:
            The model, with its weights built.
        """
        shape = presets.named_size(architecture, size, _SIZES)
        pairs = as_pairs(*cls.as_lists(contexts, responses))
        kind = "subword" if tokenizer == "auto" else tokenizer
        corpus = CorpusProfile(pairs, kind, vocabulary_size, min_rows)
        learnt, words = corpus.model_arguments(), corpus.target_tokenizer
        limits = {name: learnt[name] for name in ("max_source_length", "max_target_length")}
        settings = {"units": shape.units, **limits, **kwargs}
        if replies is None:
            texts, limit = (str(response) for _, response in pairs), settings["max_target_length"]
            replies = learn_replies(
                texts, lambda text: len(words.encode(text)) <= limit, max_replies, min_rows
            )
        dropout = corpus.dropout(shape.units) if dropout is None else dropout
        context_encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        reply_encoder = presets.encoder(architecture, shape, shape.decoder_layers, dropout)
        model = cls(context_encoder, reply_encoder, words, replies, **settings)
        model.ensure_built()
        return model

    @classmethod
    def from_encoder(
        cls,
        source: Any,
        contexts: Iterable[str] | None = None,
        responses: Iterable[str] | None = None,
        *,
        replies: Iterable[str] | None = None,
        max_replies: int = 10_000,
        min_rows: int = MIN_ROWS,
        **kwargs: Any,
    ) -> "Replier":
        """Returns a model that reads contexts and replies with a copy of one pretrained encoder.

        Before `fit`, it ranks replies by the cosine of that encoder's vectors.

        Args:
            source: A model with a pretrained text encoder, such as an imported `Embedder`.
            contexts: The training contexts, or a dataset of contexts and responses. They are
                needed only if there is no list of `replies`.
            responses: The response to each context.
            replies: The list of replies, as in `for_data`.
            max_replies: The most replies in a list that is learnt.
            min_rows: The fewest rows that must hold a reply in a list that is learnt.
            **kwargs: `max_source_length` and `max_target_length`, which by default are all that
                the encoder reads, and arguments of `keras.Model`.

        Returns:
            The model, with its weights built.
        """
        if replies is None and contexts is None:
            raise ValueError("Give contexts and responses, or else a list of replies=.")
        # Dropout would take a tenth of the time, and a pair is seen only once or a few times.
        encoder, tokenizer = transfer.copy_encoder(source, dropout=0.0)
        limit = encoder.max_length
        settings = {"max_source_length": limit, "max_target_length": limit - 1, **kwargs}
        if replies is None:
            codec = Codec.with_one_tokenizer(tokenizer, limit, settings["max_target_length"])
            texts = (str(text) for _, text in as_pairs(*cls.as_lists(contexts, responses)))
            replies = learn_replies(texts, partial(can_be_listed, codec), max_replies, min_rows)
        model = PretrainedReplier(encoder, tokenizer, replies, **settings)
        model.ensure_built()
        return model

    @property
    def replies(self) -> list[str]:
        """The list of replies. You may assign another, even of replies never trained on."""
        return list(self._listed.texts)

    @replies.setter
    def replies(self, replies: Iterable[str]) -> None:
        texts = checked_replies(replies)
        self._listed = _ReplyList(texts, [self.codec.encode_phrase(text) for text in texts])

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build((None, None))
        sides = (self.context_encoder, self.context_head), (self.reply_encoder, self.reply_head)
        for encoder, head in sides:
            mask = keras.KerasTensor((None, None), "bool")
            memory = encoder(keras.KerasTensor((None, None, self.units)), mask=mask)
            head.build((None, memory.shape[-1]))

    def _mean_encoding(self, encoder: Encoder, ids: Tensor, training: bool) -> Tensor:
        """Returns the mean of the encoder's memory over the steps that are not padding."""
        vectors, mask = self.embedding(ids), ops.not_equal(ids, self.codec.special_ids.pad)
        memory = encoder(vectors, mask=mask, training=training)
        real = ops.cast(encoder.compute_mask(vectors, mask), memory.dtype)[..., None]
        return ops.sum(memory * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)

    def embed_ids(self, ids: Tensor, training: bool = False) -> Tensor:
        pooled = self._mean_encoding(self.context_encoder, ids, training)
        return normalize(ops.cast(self.context_head(pooled), "float32"))

    def encode_contexts(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns the vector of each padded context, shape `(batch, units)`."""
        return _COSINE_SCALE * self.embed_ids(ids, training)

    def encode_replies(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns the vector and then the bias of each padded reply, shape `(batch, units + 1)`."""
        pooled = self._mean_encoding(self.reply_encoder, ids, training)
        outputs = ops.cast(self.reply_head(pooled), "float32")
        return ops.concatenate([normalize(outputs[:, :-1]), _BIAS_GAIN * outputs[:, -1:]], axis=1)

    def pair_scores(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Returns the score of every pair of encodings, shape `(contexts, replies)`."""
        return ops.matmul(contexts, ops.transpose(replies[:, :-1])) + replies[:, -1]

    def call(self, inputs: Sequence[Any], training: bool = False) -> Tensor:
        contexts = [self.encode_contexts(ids, training) for ids in keras.tree.flatten(inputs[0])]
        replies = [self.encode_replies(ids, training) for ids in keras.tree.flatten(inputs[1])]
        return self.pair_scores(ops.concatenate(contexts), ops.concatenate(replies))

    def rank_ids(self, contexts: Tensor, table: np.ndarray, count: int) -> dict[str, Tensor]:
        """Returns the `index`, `score` and `confidence` of the `count` best rows of `table`.

        Each context's encoding is under `query`. Both `generate` and the exported file run this.
        """
        queries = self.encode_contexts(contexts)
        scores = self.pair_scores(queries, table)
        top, indices = top_k_flat(scores, count)
        return {
            "index": ops.reshape(indices % len(table), (-1, count)),
            "query": queries,
            "score": top,
            "confidence": ops.reshape(ops.take(ops.softmax(scores), indices), (-1, count)),
        }

    def reply_table(self) -> np.ndarray:
        """Returns the encodings of the list. They are cached until it or a weight changes."""
        self.ensure_built()
        listed = self._listed
        if listed.fingerprint != (fingerprint := listed.name + weights_digest(self)):
            listed.table = self._run_encoder(self.encode_replies, listed.ids)
            listed.fingerprint = fingerprint
        return listed.table

    def _run_encoder(self, encode: Callable[[Tensor], Tensor], ids: list[list[int]]) -> np.ndarray:
        """Runs `encode` on the sequences in batches, and returns its rows in their order."""
        outputs = dict(self._encode_each(encode, ids, _BATCH_SIZE))
        return np.stack([outputs[i]["vector"] for i in range(len(ids))])

    def generate(
        self,
        contexts: Iterable[Item],
        batch_size: int | None = None,
        *,
        num_results: int = 5,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Reply]]:
        """Chooses the best replies to each context.

        Args:
            contexts: The contexts.
            batch_size: The most contexts in a batch.
            num_results: The most replies for each context, from 1 to 1024.
            strict: Whether to raise `IncompleteError` if a context cannot be read in full.
                Otherwise a warning names those lines.
            progress: A function that is called with the number of inputs done and their total.

        Returns:
            For each context its replies, best first. One that is blank or over the length limit
                gets none.
        """
        count, table, listed = self.result_count(num_results), self.reply_table(), self._listed
        version = listed.fingerprint
        graph = self._cached_graph(
            f"rank {count}", lambda x: self.rank_ids(x[0], table, count), version
        )
        pad_id = self.codec.special_ids.pad
        rank = partial(search_in_batches, graph, batch_size or _BATCH_SIZE, pad_id)
        return choose_replies(self.codec, listed.texts, contexts, rank, strict, progress)

    def result_count(self, num_results: int) -> int:
        """Checks `num_results`, and returns it, or the length of the list if that is smaller."""
        if not 1 <= num_results <= 1024:
            raise ValueError(f"num_results must be 1 to 1024, not {num_results}.")
        return min(num_results, len(self._listed.texts))

    def score(self, contexts: Iterable[Item], responses: Iterable[Item]) -> np.ndarray:
        """Scores pairs of a context and a response.

        Args:
            contexts: The contexts.
            responses: A response to each context. It need not be in the list.

        Returns:
            The score of each pair, shape `(pairs,)`.
        """
        self.ensure_built()
        if not (pairs := self.codec.encode_pairs(contexts, responses)):
            return np.zeros(0, "float32")
        queries = self._run_encoder(self.encode_contexts, [context for context, _ in pairs])
        table = self._run_encoder(self.encode_replies, [reply for _, reply in pairs])
        biases = table[:, self.units :].sum(axis=1)
        return np.asarray((queries * table[:, : self.units]).sum(axis=1) + biases)

    def preprocess(self, contexts: Iterable[Item], responses: Iterable[Item]) -> Arrays:
        """Encodes pairs as one padded batch, for a call or for `train_on_batch`.

        Args:
            contexts: The contexts.
            responses: The response to each context.

        Returns:
            `(inputs, targets)`, where a target is the column of a context's true reply.
        """
        pairs = self.codec.encode_pairs(contexts, responses)
        batching = Batching(BATCH_TOKENS, batch_size=len(pairs))
        return next(ReplyFeed(pairs, self.codec.special_ids.pad, batching).repeat())

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        return self.codec.encode_rows(rows, skipped)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return ReplyFeed(examples, self.codec.special_ids.pad, batching, weights)

    def shard_batch(self, batch: Any, part: int, parts: int) -> Any:
        """Returns one replica's share of each group of contexts, with all the batch's replies."""
        (contexts, *replies), *by_context = batch
        groups = (np.split(rows, len(contexts)) for rows in by_context)
        shards = (np.concatenate(shard_rows(group, part, parts)) for group in groups)
        return (shard_rows(contexts, part, parts), *replies), *shards

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(targets >= 0, "float32")

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Any:
        weights = self._loss_weights(y, sample_weight)[:, 0]
        return keras.Model.compute_metrics(self, x, ops.maximum(y[:, 0], 0), y_pred, weights)

    def default_objective(self, loss: Any) -> Objective:
        if loss is not None:
            raise ValueError("A reply model takes no token loss. Write an Objective.")
        return SampledPartition()

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.05 / self.units**0.5)

    def facts(self) -> dict[str, str]:
        encoders = describe_parts(
            context_encoder=self.context_encoder, reply_encoder=self.reply_encoder
        )
        return encoders | super().facts()

    def get_config(self) -> Config:
        return {**super().get_config(), "codec": self.codec.get_config(), "replies": self.replies}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config = dict(config)
        codec = Codec.from_config(config.pop("codec"))
        config.update(
            tokenizer=codec.target_tokenizer,
            max_source_length=codec.max_source_length,
            max_target_length=codec.max_target_length,
        )
        return super().from_config(config)


@keras.saving.register_keras_serializable("kseq")
class PretrainedReplier(Replier):
    """The `Replier` of `from_encoder`, whose contexts and replies share one pretrained encoder.

    A reply's encoding is its vector from `embed`. A context's vector gets a learnt correction,
    which starts at zero. So a question can come to match its answer rather than itself, and the
    correction's bias holds the prior over replies.
    """

    saved_parts = ("encoder",)  # type: ignore[assignment]

    def __init__(self, encoder: Any, tokenizer: Any, replies: Iterable[str], **kwargs: Any) -> None:
        encoder, tokenizer = transfer.as_token_encoder(encoder, tokenizer)
        super().__init__(encoder, encoder, tokenizer, replies, units=encoder.units, **kwargs)
        self.encoder = encoder

    @property
    def codec(self) -> Codec:
        """The codec, whose limits must be within the encoder's."""
        return self._codec

    @codec.setter
    def codec(self, codec: Codec) -> None:
        # A reply gets the end id that a context already has.
        longest = max(codec.max_source_length, codec.max_target_length + 1)
        checked_limit(self.context_encoder, longest)
        self._codec = codec

    def _add_layers(self) -> None:
        self.context_head = keras.layers.Dense(
            self.units, kernel_initializer="zeros", dtype=self.dtype_policy
        )

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.encoder.built:
            self.encoder.build()
        self.context_head.build((None, self.units))

    def embed_ids(self, ids: Tensor, training: bool = False) -> Tensor:
        return unit_vectors(self.encoder, self.tokenizer, ids, training)

    def encode_contexts(self, ids: Tensor, training: bool = False) -> Tensor:
        return self._queries(self.embed_ids(ids, training))

    def _queries(self, vectors: Tensor) -> Tensor:
        """Returns the encodings of the contexts that have these vectors."""
        return _PRETRAINED_SCALE * (vectors + ops.cast(self.context_head(vectors), "float32"))

    def encode_replies(self, ids: Tensor, training: bool = False) -> Tensor:
        """Returns the vector of each padded reply, shape `(batch, units)`."""
        special = self.codec.special_ids
        lengths = ops.sum(ops.cast(ops.not_equal(ids, special.pad), "int32"), axis=1, keepdims=True)
        ids = ops.pad(ids, ((0, 0), (0, 1)), constant_values=special.pad)
        is_end = ops.equal(ops.arange(ops.shape(ids)[1]), lengths)
        return self.embed_ids(ops.where(is_end, special.end, ids), training)

    def pair_scores(self, contexts: Tensor, replies: Tensor) -> Tensor:
        return ops.matmul(contexts, ops.transpose(replies))

    def call(self, inputs: Sequence[Any], training: bool = False) -> Tensor:
        if len(inputs) < 4:
            return super().call(inputs, training)
        (contexts,), (replies,), _, (ids, positions) = inputs  # As `PackedReplyFeed` gives them.
        memory = ops.reshape(self.encoder.encode_packed(ids, positions, training), (-1, self.units))

        def vectors(places: Tensor) -> Tensor:
            steps = ops.take(memory, ops.maximum(places, 0), axis=0)
            return normalize(self.encoder.pool(steps, places >= 0))

        return self.pair_scores(self._queries(vectors(contexts)), vectors(replies))

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        if not isinstance(self.encoder, BertEncoder):
            return super().batches(examples, weights, batching)
        special = replace(self.codec.special_ids, start=self.encoder.start_id)
        return PackedReplyFeed(examples, special, batching, weights)

    def _own_texts(self) -> list[str]:
        return list(self.replies)

    def _config_with(self, tokenizer: Tokenizer) -> Config:
        codec = Codec.with_one_tokenizer(tokenizer, self.max_source_length, self.max_target_length)
        return self.get_config() | {"codec": codec.get_config()}

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return transfer.optimizer()

    def default_schedule(self) -> Schedule:
        schedule = transfer.schedule(self.encoder)
        return replace(schedule, peak=2 * schedule.peak)  # Its batches are larger.

    def default_batch_tokens(self) -> int:
        return _PRETRAINED_BATCH_TOKENS

    def default_steps(self, steps_per_pass: int) -> int:
        """Returns the length of a run: 10 passes over a few pairs, and down to 1 over many."""
        return steps_per_pass * round(min(10, max(1, math.sqrt(600 / steps_per_pass))))

    def facts(self) -> dict[str, str]:
        return ReplyPredictor.facts(self)
