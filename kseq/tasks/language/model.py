"""Predict what comes next in a text."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.inputs import Item, spaced
from kseq.data.privacy import MIN_ROWS, OPT_IN
from kseq.data.results import Hypothesis
from kseq.data.tokenizers.choosing import tokenizer_for
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import RESERVED, Tokenizer, suitable_kind
from kseq.layers import (
    TokenEmbedding,
)
from kseq.layers.types import Config, Shape, Tensor
from kseq.metrics.text import TextScores
from kseq.models import presets
from kseq.models.base import TaskModel
from kseq.models.graphs import needs_static_shapes
from kseq.models.presets import Size
from kseq.networks import (
    StreamingEncoder,
    StreamingRecurrentEncoder,
)
from kseq.objectives import Likelihood, Objective
from kseq.search import Constraint, Greedy, Scorer, Search
from kseq.search.base import log_softmax
from kseq.search.constraints import banned_texts
from kseq.tasks.language.data.feed import MOST_ROWS, TextFeed
from kseq.tasks.language.data.predictor import NextWordPredictor, as_lines, as_stream
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.tasks.seq2seq.model.text_generator import TextGenerator
from kseq.training import Schedule
from kseq.training.devices import replicas_of

_USUAL_VOCABULARY = (1000, 20_000)

_SIZES = {
    "tiny": Size(128, 1, 0),
    "small": Size(256, 1, 0),
    "base": Size(512, 2, 0),
    "big": Size(1024, 3, 0),
}


@keras.saving.register_keras_serializable("kseq")
class LanguageModel(NextWordPredictor, TextGenerator):
    """Suggests the next word, and continues a prompt to the end of its line.

    It trains on lines as one long text, by truncated backpropagation through time: the state
    passes from each batch to the next, but the gradient does not. So `fit` takes lines in their
    order and no `y`, and `validation_data` is lines too. A call takes ids
    `(batch, time)`, and returns the logits of what follows each.

    Args:
        encoder: It reads and writes vectors of `units`, and does not look ahead.
        window: The steps through which the gradient flows.
        dropout: The rate on the encoder's outputs.
        max_source_length, max_target_length: The most tokens in a prompt, and in what follows.

    >>> lines = ["the dog barks", "the cat purrs"] * 50
    >>> model = LanguageModel.for_data(lines, "gru", "tiny")
    >>> history = model.fit(lines, steps=40, verbose=0)
    >>> model.predict(["the cat"]), model.suggest(["the dog"], 1)[0][0].word
    (['purrs'], 'barks')
    """

    saved_parts = ("encoder", "search", "units", "window", "dropout")
    reads_prompts = True
    has_targets = False
    is_global = is_calibrated = False

    def __init__(
        self,
        encoder: StreamingEncoder,
        tokenizer: Tokenizer,
        *,
        units: int = 256,
        window: int = 32,
        dropout: float = 0.1,
        search: Search | None = None,
        constraints: Sequence[Constraint] = (),
        max_source_length: int = 512,
        max_target_length: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(constraints, **kwargs)
        if not isinstance(encoder, StreamingEncoder) or encoder.delay:
            raise ValueError("A language model needs a StreamingEncoder that has no lookahead.")
        if window < 1:
            raise ValueError(f"window must be at least 1, not {window}.")
        tokenizer = as_tokenizer(tokenizer)
        size, dtype = tokenizer.vocabulary_size, self.dtype_policy
        self.encoder, self.units, self.window, self.dropout = encoder, units, window, dropout
        self.embedding = TokenEmbedding(size, units, dtype=dtype)
        self.output_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype)
        self.output_dropout = keras.layers.Dropout(dropout, dtype=dtype)
        self.codec = Codec.with_one_tokenizer(tokenizer, max_source_length, max_target_length)
        self.search = self.checked_search(search or Greedy())

    @classmethod
    def for_data(
        cls,
        lines: Iterable[str],
        architecture: str = "lstm",
        size: str = "small",
        *,
        tokenizer: Any = "word",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "LanguageModel":
        """An untrained model for this text.

        Args:
            architecture: "lstm", "gru" or "rnn".
            tokenizer, vocabulary_size: As for `Seq2Seq.for_data`. Only "word" gives suggestions.
            min_rows: A word is stored, and can be suggested, only if so many lines hold it. From
                the others the model learns how to spell.
        """
        texts, shape = (
            as_lines(cls.as_lists(lines, None)[0]),
            presets.named_size(architecture, size, dict.fromkeys(["lstm", "gru", "rnn"], _SIZES)),
        )
        words = Counter(word for text in texts for word in text.split())
        kind = suitable_kind(texts) if tokenizer == "auto" else tokenizer
        if kind == "word" and vocabulary_size is None:
            repeated = sum(count > 1 for count in words.values())
            vocabulary_size = RESERVED + int(np.clip(repeated, *_USUAL_VOCABULARY))
        rows = [spaced(text, kind) for text in texts]
        learnt = tokenizer_for(rows, kind, vocabulary_size, min_rows)
        if kind == "word" and learnt.vocabulary_size == RESERVED:
            raise ValueError(
                f"No word is in {min_rows} lines, so there would be none to suggest. Put each "
                f"sentence on a line, or store words that may be private with {OPT_IN}."
            )
        if dropout is None:
            dropout = 0.25 if words.total() < 20_000 * shape.units else 0.1
        encoder = StreamingRecurrentEncoder(
            shape.units, shape.encoder_layers, architecture, dropout
        )
        model = cls(encoder, learnt, **{"units": shape.units, "dropout": dropout, **kwargs})
        model.ensure_built()
        return model

    @property
    def state_size(self) -> int:
        return sum(map(math.prod, self.encoder.state_shapes()))

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build()
        width = self.encoder(keras.KerasTensor((None, None, self.units))).shape[-1]
        if width != self.units:
            raise ValueError(f"The encoder writes {width} units, but the model has {self.units}.")
        self.output_norm.build((None, None, self.units))
        # Training has the first half. Each replica adds the changes of its own rows.
        self.carried = self.add_weight(
            (2 * MOST_ROWS, self.state_size),
            "zeros",
            trainable=False,
            autocast=False,
            aggregation="only_first_replica",
            name="carried",
        )

    def stream(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Ids `(batch, time)` and a state `(batch, state_size)` to vectors and the new state."""
        vectors, shapes = self.embedding(tokens), self.encoder.state_shapes()
        edges = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        parts = [
            ops.reshape(ops.cast(state[:, start:end], vectors.dtype), (-1, *shape))
            for start, end, shape in zip(edges, edges[1:], shapes, strict=False)
        ]
        hidden, parts = self.encoder.stream(vectors, parts, training)
        flat = [
            ops.reshape(one, (-1, math.prod(shape)))
            for one, shape in zip(parts, shapes, strict=True)
        ]
        return hidden, ops.cast(ops.concatenate(flat, axis=1), "float32")

    def logits(self, hidden: Tensor, training: bool = False) -> Tensor:
        return self.embedding.logits(
            self.output_dropout(self.output_norm(hidden), training=training)
        )

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        if not isinstance(inputs, tuple | list):
            return self.logits(self.stream(inputs, self._start(inputs), training)[0], training)
        tokens, slots, goes_on = inputs
        places = ops.where(slots > 0, slots - 1 + (0 if training else MOST_ROWS), -1)
        rows = ops.equal(places[:, None], ops.arange(2 * MOST_ROWS, dtype="int32"))
        rows, carried = ops.cast(rows, "float32"), ops.convert_to_tensor(self.carried)
        old = ops.take(carried, ops.maximum(places, 0), axis=0)
        hidden, new = self.stream(tokens, old * ops.cast(goes_on[:, None], "float32"), training)
        change = ops.matmul(ops.transpose(rows), ops.stop_gradient(new) - old)
        self.carried.assign_add(
            replicas_of(self).sum_over_replicas(change)
        )  # Each replica has other rows.
        return self.logits(hidden, training)

    def _start(self, tokens: Tensor) -> Tensor:
        return ops.zeros((ops.shape(tokens)[0], self.state_size), "float32")

    def _prompted(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The state before each prompt's last token, and that token. A line follows a line end."""
        ids = self.codec.special_ids
        tokens = ops.pad(source, ((0, 0), (1, 0)), constant_values=ids.end)
        places = ops.arange(ops.shape(tokens)[1])

        def at(place: Tensor) -> Tensor:
            return ops.sum(tokens * ops.cast(ops.equal(places, place[:, None]), "int32"), axis=1)

        length = ops.sum(ops.cast(ops.not_equal(source, ids.pad), "int32"), axis=1)
        length -= ops.cast(ops.equal(at(length), ids.end) & (length > 0), "int32")  # The codec's.

        def read(place: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            _, new = self.stream(ops.reshape(ops.take(tokens, place, axis=1), (-1, 1)), state)
            return place + 1, ops.where((place < length)[:, None], new, state)

        start = (ops.zeros((), "int32"), self._start(source))
        _, state = ops.while_loop(lambda place, _: place < ops.max(length), read, start)
        return state, at(length)

    def scorer(self, source: Tensor) -> Scorer:
        (prompted, last), ids = self._prompted(source), self.codec.special_ids

        def initial_state(beams: int, length: int) -> tuple[Tensor, Tensor]:
            return ops.repeat(prompted, beams, axis=0), ops.repeat(last, beams, axis=0)

        def step(tokens: Tensor, position: Tensor, both: Any) -> tuple[Tensor, Any, None]:
            state, first = both
            hidden, state = self.stream(ops.where(position > 0, tokens, first)[:, None], state)
            return log_softmax(self.logits(hidden)[:, 0]), (state, first), None

        return Scorer(
            initial_state=initial_state,
            step=step,
            source_mask=ops.not_equal(source, ids.pad),
            start_id=ids.start,
            end_id=ids.end,
            pad_id=ids.pad,
            max_length=self.max_target_length,
            attends=False,
            static_shapes=needs_static_shapes(),
        )

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        state, last = self._prompted(inputs[0])
        tokens = ops.concatenate([last[:, None], inputs[1][:, 1:]], axis=1)
        return log_softmax(self.logits(self.stream(tokens, state)[0]))

    def advance_ids(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The one graph behind suggestions, perplexity, and the file's `step`."""
        hidden, state = self.stream(*inputs)
        return log_softmax(self.logits(hidden)), state

    def advance(self, tokens: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, Any]:
        state = np.zeros((1, self.state_size), "float32") if state is None else state
        graph = self._graph(f"advance {len(tokens)}", self.advance_ids)
        scores, state = graph((tokens[None], state))
        return scores[0], state

    @property
    def banned(self) -> Sequence[str]:
        return banned_texts(self.constraints)

    def generate(
        self, sources: Iterable[Item], *args: Any, **options: Any
    ) -> list[list[Hypothesis]]:
        """For each prompt the rest of its line, with the options of `Seq2Seq.generate`."""
        return super().generate(self.prompts(sources), *args, **options)

    def token_scores(self, sources: Iterable[Item], targets: Iterable[Item]) -> list[np.ndarray]:
        return super().token_scores(self.prompts(sources), targets)

    def nearest(self, word: str, num_results: int = 10) -> list[tuple[str, float]]:
        """The words whose embeddings lie closest to this word's, with their cosines."""
        self.ensure_built()
        if not word or word not in self.words:
            raise ValueError(f"{word!r} is not among the model's words.")
        table = ops.convert_to_numpy(self.embedding.embeddings)
        table = table / np.linalg.norm(table, axis=1, keepdims=True)
        cosines = table @ table[self.words == word][0]
        ranked = [n for n in np.argsort(-cosines) if self.words[n] not in ("", word)]
        return [(self.words[token], float(cosines[token])) for token in ranked[:num_results]]

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Any]]:
        for row in rows:
            if not isinstance(row.x, str):
                raise ValueError(
                    f"A language model reads text, but line {row.line} holds {row.x!r:.60}."
                )
            if row.x.strip():
                yield row, as_stream(self.tokenizer, [row.x])

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        by_token = None
        if weights is not None:
            by_token = np.repeat(np.array(weights, "float32"), list(map(len, examples)))
        pad_id = self.codec.special_ids.pad
        return TextFeed(np.concatenate(examples), pad_id, self.window, batching, by_token)

    def preprocess(self, lines: Iterable[str]) -> Arrays:  # type: ignore[override]
        """The lines as one row `(ids, next ids)`, for a call or for `train_on_batch`."""
        stream = as_stream(self.tokenizer, lines)
        return np.roll(stream, 1)[None], stream[None]

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        return TaskModel.output_scorer(self, x, y)

    def default_objective(self, loss: Any) -> Objective:
        return Likelihood(0.0) if loss is None else super().default_objective(loss)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.1 / self.units**0.5, warmup_steps=30)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        model = super().from_config(Codec.constructor_config(config))
        model.codec = Codec.from_config(
            config["codec"]
        )  # With the settings that were changed later.
        return model
