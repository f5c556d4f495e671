"""The reply model of Sountsov and Sarawagi (2016): two encoders, and a list to choose from."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BATCH_TOKENS
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.inputs import Item, as_pairs
from kseq.data.privacy import MIN_ROWS
from kseq.data.results import Progress
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.base import TaskModel
from kseq.networks import Encoder
from kseq.objectives import Objective, SampledPartition
from kseq.search.top_k import top_k_flat
from kseq.tasks.reply.data.feed import ReplyFeed
from kseq.tasks.reply.data.predictor import ReplyPredictor
from kseq.tasks.reply.data.replies import Reply, checked_replies, choose_replies
from kseq.tasks.reply.data.reply_list import learn_replies
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.model.corpus import Corpus
from kseq.tasks.seq2seq.model.text_generator import codec_setting, search_in_batches
from kseq.training import Schedule
from kseq.training.adapter import shard_rows

_SIZES = {
    "transformer": presets.TRANSFORMER_SIZES,
    **dict.fromkeys(["lstm", "gru", "rnn"], presets.RECURRENT_SIZES),
}
_ROWS = 128
_SCALE = 16.0  # Of the cosine, in nats.
_BIAS_GAIN = 4.0  # The logarithm of a prior spans ten nats, and a new network's output about one.


@dataclass(eq=False)
class _Listed:
    """The replies, and what was computed of them with the weights that have this `fingerprint`."""

    texts: list[str]
    ids: list[list[int]]
    name: bytes = field(default_factory=lambda: uuid.uuid4().bytes)  # No other list has it.
    fingerprint: str = ""
    table: np.ndarray = field(default_factory=lambda: np.zeros(0))


@keras.saving.register_keras_serializable("kseq")
class Replier(ReplyPredictor, TaskModel):
    """Answers a context with the best of a list of replies, which can change without training.

    A pair's score is the scaled cosine of its two mean encodings, plus a bias that is read from
    the reply. It is normalised over whole replies, so a long one is at no disadvantage. A call
    takes padded `(contexts, replies)`, and returns the scores of every pair of them.

    Args:
        context_encoder, reply_encoder: They read vectors of `units`, from one embedding.
        replies: The list.
        units: The width of the embedding and of the encodings.
        max_source_length, max_target_length: The most tokens in a context and in a reply.

    >>> contexts, responses = ["Hello!", "Thank you."], ["Hi.", "You are welcome."]
    >>> model = Replier.for_data(contexts, responses, architecture="gru", replies=responses)
    >>> history = model.fit(contexts, responses, steps=30, verbose=0)
    >>> model.predict(["Thank you."])
    ['You are welcome.']
    """

    saved_parts = ("context_encoder", "reply_encoder", "units")
    has_classes = True

    max_source_length = codec_setting("max_source_length")
    max_target_length = codec_setting("max_target_length")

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
        size, dtype = tokenizer.vocabulary_size, self.dtype_policy
        self.context_encoder, self.reply_encoder = context_encoder, reply_encoder
        self.units, self.embedding = units, TokenEmbedding(size, units, dtype=dtype)
        self.context_head = keras.layers.Dense(units, dtype=dtype)
        self.reply_head = keras.layers.Dense(units + 1, dtype=dtype)
        self.codec = Codec.with_one_tokenizer(tokenizer, max_source_length, max_target_length)
        self.replies = replies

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
        """An untrained model for these pairs. The arguments are those of `Seq2Seq.for_data`, and:

        Args:
            replies: The list, which the model's files show. By default the `max_replies` most
                frequent responses that `min_rows` rows hold, in that order.
        """
        shape, pairs = (
            presets.named_size(architecture, size, _SIZES),
            as_pairs(*cls.as_lists(contexts, responses)),
        )
        kind = "subword" if tokenizer == "auto" else tokenizer
        corpus = Corpus(pairs, kind, vocabulary_size, min_rows)
        learnt, words = corpus.model_arguments(), corpus.target_tokenizer
        limits = {name: learnt[name] for name in ("max_source_length", "max_target_length")}
        settings = {"units": shape.units, **limits, **kwargs}
        if replies is None:
            replies = learn_replies(
                (str(response) for _, response in pairs),
                lambda text: len(words.encode(text)) <= settings["max_target_length"],
                max_replies,
                min_rows,
            )
        dropout = corpus.dropout(shape.units) if dropout is None else dropout
        encoders = [
            presets.encoder(architecture, shape, layers, dropout)
            for layers in (shape.encoder_layers, shape.decoder_layers)
        ]
        model = cls(encoders[0], encoders[1], words, replies, **settings)
        model.ensure_built()
        return model

    @property
    def replies(self) -> list[str]:
        """Assign a new list at any time. Its replies need not have been trained on."""
        return list(self._listed.texts)

    @replies.setter
    def replies(self, replies: Iterable[str]) -> None:
        texts = checked_replies(replies)
        self._listed = _Listed(texts, [self.codec.encode_phrase(text) for text in texts])

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build((None, None))
        sides = (self.context_encoder, self.context_head), (self.reply_encoder, self.reply_head)
        for encoder, head in sides:
            mask = keras.KerasTensor((None, None), "bool")
            memory = encoder(keras.KerasTensor((None, None, self.units)), mask=mask)
            head.build((None, memory.shape[-1]))

    def _pooled(self, encoder: Encoder, ids: Tensor, training: bool) -> Tensor:
        vectors, mask = self.embedding(ids), ops.not_equal(ids, self.codec.special_ids.pad)
        memory = encoder(vectors, mask=mask, training=training)
        real = ops.cast(encoder.compute_mask(vectors, mask), memory.dtype)[..., None]
        return ops.sum(memory * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)

    def encode_contexts(self, ids: Tensor, training: bool = False) -> Tensor:
        """Padded ids to `(batch, units)`."""
        pooled = self._pooled(self.context_encoder, ids, training)
        return _SCALE * _unit(ops.cast(self.context_head(pooled), "float32"))

    def encode_replies(self, ids: Tensor, training: bool = False) -> Tensor:
        """Padded ids to `(batch, units + 1)`: a vector, and the bias."""
        both = ops.cast(self.reply_head(self._pooled(self.reply_encoder, ids, training)), "float32")
        return ops.concatenate([_unit(both[:, :-1]), _BIAS_GAIN * both[:, -1:]], axis=1)

    def call(self, inputs: Sequence[Any], training: bool = False) -> Tensor:
        contexts, replies = (
            ops.concatenate([encode(group, training) for group in keras.tree.flatten(side)])
            for encode, side in zip(
                (self.encode_contexts, self.encode_replies), inputs, strict=False
            )
        )
        return _scores(contexts, replies)

    def rank_ids(self, contexts: Tensor, table: np.ndarray, count: int) -> dict[str, Tensor]:
        """The `count` best rows of `reply_table`: the one graph behind `generate` and the file."""
        scores = _scores(self.encode_contexts(contexts), table)
        top, places = top_k_flat(scores, count)
        return {
            "index": ops.reshape(places % len(table), (-1, count)),
            "score": top,
            "confidence": ops.reshape(ops.take(ops.softmax(scores), places), (-1, count)),
        }

    def reply_table(self) -> np.ndarray:
        """`encode_replies` of the list. It is kept until the list or a weight changes."""
        self.ensure_built()
        listed = self._listed
        digest = hashlib.sha1(listed.name, usedforsecurity=False)
        for weights in self.get_weights():
            digest.update(weights.tobytes())
        if listed.fingerprint != digest.hexdigest():
            listed.table = self._encoded(self.encode_replies, listed.ids)
            listed.fingerprint = digest.hexdigest()
        return listed.table

    def _encoded(self, encode: Callable[[Tensor], Tensor], ids: list[list[int]]) -> np.ndarray:
        graph = self._graph(encode.__name__, lambda one: {"rows": encode(one[0])})
        found = dict(search_in_batches(graph, _ROWS, self.codec.special_ids.pad, ids))
        return np.stack([found[place]["rows"] for place in range(len(ids))])

    def generate(
        self,
        contexts: Iterable[Item],
        batch_size: int | None = None,
        *,
        num_results: int = 5,
        strict: bool = True,
        progress: Progress | None = None,
    ) -> list[list[Reply]]:
        """For each context its best replies, best first.

        A context over the length limit gets none. If `strict`, that raises `IncompleteError`.
        """
        count, table, listed = self.result_count(num_results), self.reply_table(), self._listed
        graph = self._graph(
            f"rank {count}", lambda one: self.rank_ids(one[0], table, count), listed.fingerprint
        )
        rank = partial(search_in_batches, graph, batch_size or _ROWS, self.codec.special_ids.pad)
        return choose_replies(self.codec, listed.texts, contexts, rank, strict, progress)

    def result_count(self, num_results: int) -> int:
        if not 1 <= num_results <= 1024:
            raise ValueError(f"num_results must be 1 to 1024, not {num_results}.")
        return min(num_results, len(self._listed.texts))

    def score(self, contexts: Iterable[Item], responses: Iterable[Item]) -> np.ndarray:
        """The score of each pair. The responses need not be in the list."""
        self.ensure_built()
        if not (pairs := self.codec.encode_pairs(contexts, responses)):
            return np.zeros(0, "float32")
        first = self._encoded(self.encode_contexts, [context for context, _ in pairs])
        second = self._encoded(self.encode_replies, [reply for _, reply in pairs])
        return np.asarray((first * second[:, :-1]).sum(axis=1) + second[:, -1])

    def preprocess(self, contexts: Iterable[Item], responses: Iterable[Item]) -> Arrays:
        """One padded batch `(inputs, expected columns)`, for a call or for `train_on_batch`."""
        pairs = self.codec.encode_pairs(contexts, responses)
        batching = Batching(BATCH_TOKENS, batch_size=len(pairs))
        return next(ReplyFeed(pairs, self.codec.special_ids.pad, batching).repeat())

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        return self.codec.encode_rows(rows, skipped)

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        return ReplyFeed(examples, self.codec.special_ids.pad, batching, weights)

    def replica_batch(self, batch: Any, part: int, parts: int) -> Any:
        """A share of each group of contexts, and all the replies that they are to meet."""
        (contexts, *replies), *by_context = batch
        own = (
            np.concatenate(shard_rows(np.split(rows, len(contexts)), part, parts))
            for rows in by_context
        )
        return (shard_rows(contexts, part, parts), *replies), *own

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(targets >= 0, "float32")

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Any:
        weights = self._weights_of(y, sample_weight)[:, 0]
        return keras.Model.compute_metrics(self, x, ops.maximum(y[:, 0], 0), y_pred, weights)

    def default_objective(self, loss: Any) -> Objective:
        if loss is not None:
            raise ValueError("A reply model takes no token loss. Write an Objective.")
        return SampledPartition()

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.05 / self.units**0.5)

    def get_config(self) -> Config:
        return {**super().get_config(), "codec": self.codec.get_config(), "replies": self.replies}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config(Codec.constructor_config(config))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=1, keepdims=True) + 1e-6)


def _scores(contexts: Tensor, replies: Tensor) -> Tensor:
    return ops.matmul(contexts, ops.transpose(replies[:, :-1])) + replies[:, -1]
