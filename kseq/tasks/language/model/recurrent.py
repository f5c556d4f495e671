"""The `LanguageModel`, which predicts what comes next in a text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Batching, Feed, Weights
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.keras_nlp import as_tokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.graphs import needs_static_shapes
from kseq.models.presets import named_size
from kseq.networks import StreamingEncoder, StreamingRecurrentEncoder
from kseq.search import Constraint, Greedy, Scorer, Search
from kseq.search.base import log_softmax
from kseq.tasks.language.data.feed import MAX_ROWS, TextFeed, weights_by_token
from kseq.tasks.language.data.lines import as_lines, as_stream, check_text
from kseq.tasks.language.data.predictor import NextWordPredictor
from kseq.tasks.language.model import presets
from kseq.tasks.language.model.base import Continuer
from kseq.tasks.language.model.transformer import TransformerLanguageModel
from kseq.tasks.seq2seq.data.codec import Codec
from kseq.training import Schedule
from kseq.training.devices import replicas_of


@keras.saving.register_keras_serializable("kseq")
class LanguageModel(Continuer, NextWordPredictor):
    """A model that suggests the next word, and continues a prompt to the end of its line.

    It trains on lines as one long text, by truncated backpropagation through time: the state passes
    from each batch to the next, but the gradient does not. So `fit` takes lines in their order and
    no `y`, and `validation_data` is lines too. A call takes ids `(batch, time)`, and returns the
    logits of the token that follows each.

    Args:
        encoder: A streaming encoder that reads and writes vectors of `units`, with no lookahead.
        tokenizer: The tokenizer of the text. Only one of whole words gives suggestions.
        units: The width of the embedding, which the output layer shares.
        window: The number of steps through which the gradient flows.
        dropout: The dropout rate on the encoder's outputs.
        search: The search that continues a prompt; `Greedy()` if None.
        constraints: Constraints on the continuations. A `Ban` also applies to suggestions.
        max_source_length: The most tokens in a prompt.
        max_target_length: The most tokens in a continuation.
        **kwargs: Arguments of `keras.Model`, such as `name`.

    >>> lines = ["the dog barks", "the cat purrs"] * 50
    >>> model = LanguageModel.for_data(lines, "gru", "tiny")
    >>> history = model.fit(lines, steps=40, verbose=0)
    >>> model.predict(["the cat"]), model.suggest(["the dog"], 1)[0][0].word
    (['purrs'], 'barks')
    """

    saved_parts = ("encoder", "search", "units", "window", "dropout")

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
        self.search = self.resolve_search(search or Greedy())

    @classmethod
    def for_data(
        cls,
        lines: Iterable[str],
        architecture: str = "lstm",
        size: str = "small",
        *,
        tokenizer: Any = None,
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "LanguageModel | TransformerLanguageModel":
        """Returns an untrained model whose vocabulary and dropout suit this text.

        Args:
            lines: The training text, with a sentence or a paragraph on each line. For a
                Transformer it may instead be conversations.
            architecture: "lstm", "gru", "rnn" or "transformer".
            size: "tiny", "small", "base" or "big".
            tokenizer: As for `Seq2Seq.for_data`. The default is "subword" for a Transformer.
                For the others it is "word", with which alone they give suggestions.
            vocabulary_size: As for `Seq2Seq.for_data`.
            min_rows: A word is stored, and can be suggested, only if so many lines hold it. From
                the other words the model learns how to spell.
            dropout: The dropout rate. By default it is higher for less text.
            **kwargs: Arguments of the constructor, such as `window`.

        Returns:
            The model, with its weights built. A Transformer is a `TransformerLanguageModel`.
        """
        shape = named_size(architecture, size, presets.ARCHITECTURES)
        is_transformer = architecture == "transformer"
        if is_transformer and cls is not LanguageModel:
            raise ValueError(f"{cls.__name__} is recurrent. Subclass TransformerLanguageModel.")
        items = cls.as_lists(lines, None)[0]
        rows = presets.rows_of(items) if is_transformer else [[text] for text in as_lines(items)]
        tokenizer = tokenizer or ("subword" if is_transformer else "word")
        learnt = presets.learn_tokenizer(rows, tokenizer, vocabulary_size, min_rows)
        dropout = presets.dropout_for(rows, shape.units) if dropout is None else dropout
        model: LanguageModel | TransformerLanguageModel
        if is_transformer:
            decoder = presets.transformer(shape, learnt.vocabulary_size, dropout)
            model = TransformerLanguageModel(decoder, learnt, **presets.with_limits(kwargs))
        else:
            units = shape.units
            encoder = StreamingRecurrentEncoder(units, shape.encoder_layers, architecture, dropout)
            model = cls(encoder, learnt, **{"units": units, "dropout": dropout, **kwargs})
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
        # The state of each row between batches. Training uses the first half, and validation the
        # second. Each replica adds the changes of its own rows.
        self.carried = self.add_weight(
            (2 * MAX_ROWS, self.state_size),
            "zeros",
            trainable=False,
            autocast=False,
            aggregation="only_first_replica",
            name="carried",
        )

    def stream(
        self, tokens: Tensor, state: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the vectors of ids `(batch, time)`, and the new state `(batch, state_size)`."""
        vectors, shapes = self.embedding(tokens), self.encoder.state_shapes()
        sizes = list(map(math.prod, shapes))
        edges = np.cumsum([0, *sizes]).tolist()
        parts = [
            ops.reshape(ops.cast(state[:, start:end], vectors.dtype), (-1, *shape))
            for start, end, shape in zip(edges, edges[1:], shapes, strict=False)
        ]
        hidden, parts = self.encoder.stream(vectors, parts, training)
        flat = [ops.reshape(part, (-1, size)) for part, size in zip(parts, sizes, strict=True)]
        return hidden, ops.cast(ops.concatenate(flat, axis=1), "float32")

    def logits(self, hidden: Tensor, training: bool = False) -> Tensor:
        """Returns the logits of the next token, given the encoder's vectors."""
        hidden = self.output_dropout(self.output_norm(hidden), training=training)
        return self.embedding.logits(hidden)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        """Returns logits for ids, or for a batch of `TextFeed`, whose state is carried over."""
        if not isinstance(inputs, tuple | list):
            return self.logits(self.stream(inputs, self._zero_state(inputs), training)[0], training)
        tokens, slots, continues = inputs
        indices = ops.where(slots > 0, slots - 1 + (0 if training else MAX_ROWS), -1)
        rows = ops.equal(indices[:, None], ops.arange(2 * MAX_ROWS, dtype="int32"))
        rows, carried = ops.cast(rows, "float32"), ops.convert_to_tensor(self.carried)
        old = ops.take(carried, ops.maximum(indices, 0), axis=0)
        hidden, new = self.stream(tokens, old * ops.cast(continues[:, None], "float32"), training)
        change = ops.matmul(ops.transpose(rows), ops.stop_gradient(new) - old)
        # Each replica has different rows.
        self.carried.assign_add(replicas_of(self).sum_over_replicas(change))
        return self.logits(hidden, training)

    def _zero_state(self, tokens: Tensor) -> Tensor:
        return ops.zeros((ops.shape(tokens)[0], self.state_size), "float32")

    def _read_prompts(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the state before each prompt's last token, and that token.

        An end token is put before each prompt, as in training every line follows one.
        """
        ids = self.codec.special_ids
        tokens = ops.pad(source, ((0, 0), (1, 0)), constant_values=ids.end)
        indices = ops.arange(ops.shape(tokens)[1])
        length = self.prompt_lengths(source)
        last = ops.sum(tokens * ops.cast(ops.equal(indices, length[:, None]), "int32"), axis=1)

        def read(index: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
            _, new = self.stream(ops.reshape(ops.take(tokens, index, axis=1), (-1, 1)), state)
            return index + 1, ops.where((index < length)[:, None], new, state)

        start = (ops.zeros((), "int32"), self._zero_state(source))
        _, state = ops.while_loop(lambda index, _: index < ops.max(length), read, start)
        return state, last

    def scorer(self, source: Tensor) -> Scorer:
        (prompted, last), ids = self._read_prompts(source), self.codec.special_ids

        def initial_state(beams: int, length: int) -> tuple[Tensor, Tensor]:
            return ops.repeat(prompted, beams, axis=0), ops.repeat(last, beams, axis=0)

        def step(tokens: Tensor, position: Tensor, carried: Any) -> tuple[Tensor, Any, None]:
            state, first = carried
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
        state, last = self._read_prompts(inputs[0])
        tokens = ops.concatenate([last[:, None], inputs[1][:, 1:]], axis=1)
        return log_softmax(self.logits(self.stream(tokens, state)[0]))

    def advance_ids(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns next-token log-probabilities and the new state, for `(tokens, state)`.

        Suggestions, perplexity and the exported file's `step` all run this.
        """
        hidden, state = self.stream(*inputs)
        return log_softmax(self.logits(hidden)), state

    def advance(self, tokens: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, Any]:
        state = np.zeros((1, self.state_size), "float32") if state is None else state
        graph = self._cached_graph(f"advance {len(tokens)}", self.advance_ids)
        scores, state = graph((tokens[None], state))
        return scores[0], state

    def nearest(self, word: str, num_results: int = 10) -> list[tuple[str, float]]:
        """Finds the words whose embeddings are closest to that of `word`.

        Args:
            word: One of the model's words.
            num_results: The most words to return.

        Returns:
            Pairs of a word and its cosine with `word`, the closest first.
        """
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
            check_text(row.x, row.line)
            if row.x.strip():
                yield row, as_stream(self.tokenizer, [row.x])

    def batches(self, examples: Sequence[Any], weights: Weights, batching: Batching) -> Feed:
        pad_id, by_token = self.codec.special_ids.pad, weights_by_token(weights, examples)
        return TextFeed(np.concatenate(examples), pad_id, self.window, batching, by_token)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.1 / self.units**0.5, warmup_steps=30)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config = dict(config)
        codec = Codec.from_config(config.pop("codec"))
        config.update(tokenizer=codec.target_tokenizer, max_target_length=codec.max_target_length)
        model = super().from_config(config)
        model.codec = codec  # It has the settings that were changed after construction.
        return model
