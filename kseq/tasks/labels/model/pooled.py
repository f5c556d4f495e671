"""The base class of the models that answer a whole input from one vector of it."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from kseq.data.batching.feeds import Feed
from kseq.data.results import IndexedOutputs
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import TfIdf, TokenEmbedding
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import transfer
from kseq.models.decoding import length_mask
from kseq.models.graphs import run_in_batches
from kseq.networks import Encoder, TokenEncoder, gates
from kseq.tasks.embed.model import normalize
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.predictor import InputVectors
from kseq.tasks.labels.data.readers import NumberReader, Reader, TextReader
from kseq.tasks.labels.model.labeller import Labeller
from kseq.training import Schedule
from kseq.training.precision import computing_in

_POOLINGS = {"mean_max": 2, "last": 1}  # The number of vectors that each pooling joins.
_SKETCH_UNITS = 512
# The longest span for which gates keep Keras's biases. A sentence gains nothing from slow gates
# if every step is pooled, but the last state of Keras's GRU loses its start within 20 steps.
_SHORT_SPANS = {"mean_max": 32, "last": 4}
_SPAN_BATCHES = 1000


class Rows(NamedTuple):
    """What a model computes for some examples, with their encoded targets and their weights."""

    values: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


class PooledModel(InputVectors, Labeller):
    """A network from an input to one vector, and a `head` on that. `Classifier` has the arguments.

    The encoder is of one of three kinds: an `Encoder` of the model's own embedding, a pretrained
    `TokenEncoder`, or `TfIdf`. Each has its own defaults for training.
    """

    _encoder_policy: str | None = None  # During a run, it overrides the run's precision.

    def __init__(
        self,
        encoder: Encoder | TokenEncoder | TfIdf,
        reader: Reader,
        labels: Iterable[Label],
        *,
        units: int = 128,
        dropout: float = 0.1,
        pooling: str = "mean_max",
        **kwargs: Any,
    ) -> None:
        if not isinstance(reader, TextReader | NumberReader):
            raise TypeError(f"reader is a TextReader or a NumberReader, not {reader!r:.60}.")
        if pooling not in _POOLINGS:
            raise ValueError(f"pooling is one of {', '.join(_POOLINGS)}; got {pooling!r}.")
        if isinstance(reader, TextReader) and transfer.is_backbone(encoder):
            encoder, _ = transfer.as_token_encoder(encoder, reader.tokenizer)
        if isinstance(encoder, TokenEncoder):
            reader = reader.with_at_most(encoder.max_length)
        super().__init__(encoder, reader, labels, units, dropout, **kwargs)
        self.pooling, dtype = pooling, self.dtype_policy
        if self.reads_ids:
            if not isinstance(reader, TextReader):
                raise TypeError(f"A {type(encoder).__name__} needs a TextReader.")
            return
        if isinstance(reader, TextReader):
            self.embedding = TokenEmbedding(reader.tokenizer.vocabulary_size, units, dtype=dtype)
        else:
            self.embedding = keras.layers.Dense(units, dtype=dtype)
        self.token_dropout = keras.layers.Dropout(dropout, (None, None, 1), dtype=dtype)

    @property
    def reads_ids(self) -> bool:
        """Whether the encoder is pretrained or `TfIdf`, and so needs no embedding before it."""
        return isinstance(self.encoder, TokenEncoder | TfIdf)

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer of a model that reads text."""
        if not isinstance(self.reader, TextReader):
            raise AttributeError("A model of numbers has no tokenizer.")
        return self.reader.tokenizer

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.reads_ids:
            self.embedding.build((None, *self.reader.bounds.shape))
            if isinstance(self.embedding, TokenEmbedding):
                # Most words are too rare for training to outweigh a random start of the usual size.
                self.embedding.embeddings.assign(0.03 * self.embedding.embeddings.value)
            self.head.build((None, _POOLINGS[self.pooling] * self._build_encoder()))
            return
        if not self.encoder.built:
            self.encoder.build()
        self.head.kernel_initializer = keras.initializers.Zeros()
        self.head.build((None, self.encoder.compute_output_shape((None, None))[-1]))

    def step_vectors(self, steps: Tensor, training: bool) -> Tensor:
        if isinstance(self.reader, NumberReader):
            mean, scale = np.array([self.reader.mean, self.reader.scale], "float32")
            # As a matrix, or TensorFlow loses the shape of one feature's gradient, and Muon fails.
            vectors = self.embedding(ops.reshape((steps - mean) / scale, (-1, len(mean))))
            return ops.reshape(vectors, (*ops.shape(steps)[:2], self.units))
        return self.token_dropout(self.embedding(steps), training=training)

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        if isinstance(self.encoder, TfIdf):
            return self.encoder(inputs[0], mask=length_mask(*inputs), training=training)
        if isinstance(self.encoder, TokenEncoder):
            return self._pretrained_features(inputs[0], inputs[1], training)
        with computing_in(self.encoder, self._encoder_policy):
            memory, mask = self.encode(inputs, training)
        memory, real = ops.cast(memory, "float32"), ops.cast(mask, "float32")[..., None]
        if self.pooling == "last":
            last = real - ops.pad(real, ((0, 0), (0, 1), (0, 0)))[:, 1:]
            return ops.sum(memory * last, axis=1)
        mean = ops.sum(memory * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)
        highest = ops.max(ops.where(real > 0, memory, -1e4), axis=1) * real[:, 0]
        return ops.concatenate([mean, highest], axis=-1)

    def _pretrained_features(self, ids: Tensor, lengths: Tensor, training: bool) -> Tensor:
        """Returns the encoder's pooled vector, with values of about size 1."""
        pooled = self.encoder.encode_and_pool(ids, length_mask(ids, lengths), training)
        if getattr(self.encoder, "pooler", None):  # An imported head expects it as it is.
            return pooled
        return normalize(pooled) * self.encoder.units**0.5

    @property
    def vector_units(self) -> int:  # type: ignore[override]
        """The number of values in a vector of `embed`."""
        if not self.head.built:
            self.ensure_built()
        return _SKETCH_UNITS if isinstance(self.encoder, TfIdf) else int(self.head.kernel.shape[0])

    def as_vectors(self, features: Tensor) -> Tensor:
        """Returns the unit vectors for these `features`, shape `(batch, vector_units)`."""
        if isinstance(self.encoder, TfIdf):
            # A signed sum of hashed features keeps cosines to within about 0.05 (a count sketch).
            pairs = math.ceil(self.encoder.buckets / (2 * _SKETCH_UNITS))
            padding = 2 * pairs * _SKETCH_UNITS - self.encoder.buckets
            padded = ops.pad(features, ((0, 0), (0, padding)))
            halves = ops.sum(ops.reshape(padded, (-1, pairs, 2 * _SKETCH_UNITS)), axis=1)
            features = halves[:, :_SKETCH_UNITS] - halves[:, _SKETCH_UNITS:]
        return normalize(features)

    def embed_steps(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns each input's unit vector. Both `embed` and the exported file run this."""
        return self.as_vectors(self.features(inputs))

    def embed_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        graph = self._cached_graph("embed", lambda x: {"vector": self.embed_steps(x)}, "weights")
        return run_in_batches(graph, encoded, self.reader.padded, batch_size)

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        if isinstance(self.encoder, TfIdf):
            # With so large an epsilon, a rare n-gram's weight moves by its gradient, as under
            # plain descent. Adam's even steps would give it as much weight as a frequent one.
            return keras.optimizers.Adam(beta_2=0.98, epsilon=1e-3 / self.targets_per_input)
        if self.reads_ids:
            return transfer.optimizer()
        optimizer = super().default_optimizer()
        # Muon would decay these as matrices, faster than its steps can hold a slow gate's bias up.
        optimizer.exclude_layers = [*optimizer.exclude_layers, gates.GRU_BIASES]
        return optimizer

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        """Starts new gates for the span of the data, and keeps slow gates out of bfloat16."""
        cells = gates.gated_cells(self.encoder)
        is_trained = self.head.bias.numpy().any()  # The head may rely on an encoder left as it was.
        new_cells = [] if is_trained else list(filter(gates.is_new, cells))
        if new_cells and (span := _span_of(feed)) > _SHORT_SPANS[self.pooling]:
            for cell in new_cells:
                gates.spread_time_scales(cell, span)
        # A dtype policy that the user chose also holds in `predict`, so training must keep to it.
        if self.encoder.compute_dtype == "float32" and any(map(gates.has_slow_gates, cells)):
            self._encoder_policy = "float32"
        try:
            yield
        finally:
            self._encoder_policy = None

    @property
    def n_gram_rate(self) -> float:
        """The peak rate for `TfIdf`. Among many labels, each weight gets fewer gradients."""
        return float(min(0.3, 0.02 * len(self.labels) ** (2 / 3)))

    @property
    def targets_per_input(self) -> int:
        """The number of terms of each input in the mean loss."""
        return 1

    def default_schedule(self) -> Schedule:
        if isinstance(self.encoder, TfIdf):
            return Schedule(peak=self.n_gram_rate, warmup_steps=0)
        if isinstance(self.encoder, TokenEncoder):
            return transfer.schedule(self.encoder)
        # It is slower than a tagger's, as an input has one label to learn from.
        return Schedule(peak=0.02 / self.units**0.5, warmup_steps=30)

    def default_steps(self, steps_per_pass: int) -> int:
        if isinstance(self.encoder, TfIdf):
            return max(200, round(math.sqrt(6400 * steps_per_pass)), 3 * steps_per_pass)
        if isinstance(self.encoder, TokenEncoder):
            return transfer.steps(steps_per_pass)
        return super().default_steps(steps_per_pass)

    def default_batch_tokens(self) -> int:
        if isinstance(self.encoder, TokenEncoder):
            return transfer.BATCH_TOKENS
        return super().default_batch_tokens()

    def check_ready(self) -> None:
        """Raises `ValueError` if the model lacks something that its decisions need."""

    def run_each(
        self, encoded: Sequence[np.ndarray], batch_size: int | None = None
    ) -> IndexedOutputs:
        self.ensure_built()
        self.check_ready()
        return super().run_each(encoded, batch_size)

    def rows_graph(self, method: Callable[..., Tensor]) -> Callable[..., Any]:
        """Compiles a method that depends on the weights alone. The graph's result is `rows`."""
        name = f"rows of {method.__name__}"
        return self._cached_graph(name, lambda inputs: {"rows": method(inputs)}, "weights")

    def rows_of_batches(self, method: Callable[..., Tensor], batches: Iterable[Any]) -> Rows:
        """Returns the result of `method`, the target and the weight of each real row."""
        graph, parts = self.rows_graph(method), []
        for inputs, targets, *weights in batches:
            row_weights = weights[0][:, 0] if weights else np.ones(len(targets))
            is_real = np.asarray(inputs[1]) > 0
            parts.append([part[is_real] for part in (graph(inputs)["rows"], targets, row_weights)])
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def rows_of_data(
        self, method: Callable[..., Tensor], x: Any, y: Any, tolerance: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the result of `method` and the target for each of the raw examples."""
        inputs, targets = zip(*self.encode_all(x, y, tolerance), strict=True)
        outputs = dict(run_in_batches(self.rows_graph(method), inputs, self.reader.padded))
        return np.stack([outputs[i]["rows"] for i in range(len(inputs))]), np.array(targets)

    def get_config(self) -> Config:
        return {**super().get_config(), "pooling": self.pooling}


def _span_of(feed: Feed) -> float:
    """Returns the inputs' mean length, in which each input counts once for each of its steps."""
    batches = itertools.islice(feed.repeat(), min(len(feed), _SPAN_BATCHES))
    lengths = np.concatenate([inputs[1] for inputs, *_ in batches], dtype="float64")
    return float(np.average(lengths, weights=lengths))
