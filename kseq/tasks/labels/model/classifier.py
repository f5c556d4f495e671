"""One label for a text, or for a sequence of numbers."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.calibration.class_logits import fit_scale_and_shift
from kseq.data.batching.datasets import is_sequence, refuse_padded_numbers
from kseq.data.batching.examples import TRAINING_TOLERANCE, VALIDATION_TOLERANCE, Row
from kseq.data.batching.feeds import Batching
from kseq.data.inputs import as_items, tidy
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.choosing import tokenizer_for
from kseq.layers import TokenEmbedding
from kseq.layers.memory import MAX_THRESHOLD, Memory, check_similarity, make_query, masked_sum
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.corrections import renewing_corrections
from kseq.models.decoding import length_mask
from kseq.networks import Encoder
from kseq.networks.readout import ridge_readout
from kseq.search.top_k import argmax_by_top_k
from kseq.tasks.labels.data.label_set import Label, as_label, learn_labels, refuse_private_labels
from kseq.tasks.labels.data.predictor import ClassPredictor
from kseq.tasks.labels.data.readers import NumberReader, Reader, TextReader
from kseq.tasks.labels.model.labeller import Labeller
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq
from kseq.training import Schedule
from kseq.training.adapter import BatchAdapter

FEWEST_TO_CALIBRATE = 20
_VOCABULARY_SIZE = 10_000  # Whole words tell more of a label than their pieces.
_POOLINGS = {"mean_max": 2, "last": 1}  # With the vectors that each gives.


@keras.saving.register_keras_serializable("kseq")
class Classifier(ClassPredictor, Labeller):
    """Labels texts, or sequences of numbers.

    Given 20 or more validation examples, `fit` ends by calibrating on them. Its `class_weight`
    moves the decisions, while the calibrated probabilities stay those of the data.

    Args:
        encoder: It reads vectors of `units`.
        reader: A `kseq.data.TextReader` or `NumberReader`.
        labels: Texts or numbers. They come back as they are given.
        dropout: The rate on whole tokens, and on the pooled memory.
        pooling: "mean_max" of the encoder's memory, or its "last" step.
        max_source_length: The most steps in an input, in place of the reader's limit.

    Attributes:
        corrections: The `kseq.layers.Memory` that `remember` wrote. None forgets them.

    >>> texts, labels = ["a fine film", "a dull film"], ["good", "bad"]
    >>> model = Classifier.for_data(texts, labels, dropout=0.0)
    >>> history = model.fit(texts, labels, steps=30, verbose=0)
    >>> model.predict(["a dull film"])
    ['bad']
    """

    each_step = False

    def __init__(
        self,
        encoder: Encoder,
        reader: Reader,
        labels: Iterable[Label],
        *,
        units: int = 128,
        dropout: float = 0.1,
        pooling: str = "mean_max",
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, reader, labels, units, dropout, **kwargs)
        if not isinstance(reader, TextReader | NumberReader):
            raise TypeError(f"reader is a TextReader or a NumberReader, not {reader!r:.60}.")
        if pooling not in _POOLINGS:
            raise ValueError(f"pooling is one of {', '.join(_POOLINGS)}; got {pooling!r}.")
        self.pooling, dtype = pooling, self.dtype_policy
        if isinstance(reader, TextReader):
            self.embedding = TokenEmbedding(reader.tokenizer.vocabulary_size, units, dtype=dtype)
        else:
            self.embedding = keras.layers.Dense(units, dtype=dtype)
        self.token_dropout = keras.layers.Dropout(dropout, (None, None, 1), dtype=dtype)
        self._class_weights = np.ones(len(self.labels), "float32")
        self.corrections: Memory | None = None

    @classmethod
    def for_data(
        cls,
        x: Iterable[Any],
        labels: Iterable[Label] | None = None,
        architecture: str = "gru",
        size: str = "tiny",
        *,
        tokenizer: Any = "subword",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        keep_case: bool | None = None,
        **kwargs: Any,
    ) -> "Classifier":
        """An untrained model for these texts, or for these arrays `(time, features)`.

        Args:
            architecture: "transformer", "lstm", "gru", or one of the cells "rnn", "delay",
                "clockwork", "echo" and "liquid".
            tokenizer, vocabulary_size, min_rows: As for `Seq2Seq.for_data`. A rarer label is
                refused, unless it is a short name.
            keep_case: Whether labels that differ only in letter case are different. By default
                "Spam" is "spam", and "A" beside "a" is refused.
        """
        x, labels = cls.as_lists(x, labels)
        shape, x = presets.encoder_size(architecture, size), as_items(x, "x")
        given = as_items(labels, "labels")
        known = learn_labels(given, keep_case)
        texts = {item for item in x if isinstance(item, str)}
        if texts and len(known) > 2 * len(texts):
            raise ValueError(
                f"There are {len(known):,} labels for only {len(texts):,} different texts. "
                "Are texts and labels the right way round?"
            )
        refuse_private_labels([[label] for label in given], min_rows)
        reader = _reader_for(x, tokenizer, vocabulary_size, min_rows)
        if dropout is None:
            dropout = 0.5 if isinstance(reader, TextReader) and len(x) < 1000 * shape.units else 0.1
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        model = cls(encoder, reader, known, **{"units": shape.units, "dropout": dropout, **kwargs})
        model.ensure_built()
        return model

    @classmethod
    def from_seq2seq(
        cls,
        source: Seq2Seq,
        labels: Iterable[Label],
        keep_case: bool | None = None,
        *,
        min_rows: int = MIN_ROWS,
        **kwargs: Any,
    ) -> "Classifier":
        """A model to fine-tune, with copies of the vocabulary and encoder of one such as T5.

        Args:
            labels: Those of the examples, or a list that has each once.
            keep_case, min_rows: As for `for_data`.
        """
        if not isinstance(source, Seq2Seq) or source.codec.source_tokenizer is None:
            raise ValueError("from_seq2seq takes a Seq2Seq that reads text.")
        labels = list(labels)
        known = learn_labels(labels, keep_case)
        if len(known) < len(labels):
            refuse_private_labels([[label] for label in labels], min_rows)
        source.ensure_built()
        reader, units = TextReader(source.codec.source_tokenizer), source.decoder.units
        encoder = type(source.encoder).from_config(source.encoder.get_config())
        model = cls(encoder, reader, known, **{"dropout": 0.05, **kwargs}, units=units)
        model.ensure_built()
        encoder.set_weights(source.encoder.get_weights())
        (table,) = (source.source_embedding or source.decoder.embedding).get_weights()[:1]
        model.embedding.set_weights([table[: reader.tokenizer.vocabulary_size]])
        if source.compiled:  # An imported model has the rate that suits its weights.
            optimizer = type(source.optimizer).from_config(source.optimizer.get_config())
            model.compile(optimizer, schedule=source.schedule)
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        self.embedding.build((None, *self.reader.bounds.shape))
        if isinstance(self.embedding, TokenEmbedding):
            # Most words are too rare for training to outweigh a random start of the usual size.
            self.embedding.embeddings.assign(0.03 * self.embedding.embeddings.value)
        self.head.build((None, _POOLINGS[self.pooling] * self._build_encoder()))
        fixed = {"trainable": False, "autocast": False}
        self.scale = self.add_weight((), "ones", name="scale", **fixed)
        self.shift = self.add_weight((len(self.labels),), "zeros", name="shift", **fixed)

    def embed(self, steps: Tensor, training: bool) -> Tensor:
        if isinstance(self.reader, NumberReader):
            mean, scale = np.array([self.reader.mean, self.reader.scale], "float32")
            # As a matrix, or TensorFlow loses the shape of one feature's gradient, and Muon fails.
            vectors = self.embedding(ops.reshape((steps - mean) / scale, (-1, len(mean))))
            return ops.reshape(vectors, (*ops.shape(steps)[:2], self.units))
        return self.token_dropout(self.embedding(steps), training=training)

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        memory, mask = self.encode(inputs, training)
        memory, real = ops.cast(memory, "float32"), ops.cast(mask, "float32")[..., None]
        if self.pooling == "last":
            last = real - ops.pad(real, ((0, 0), (0, 1), (0, 0)))[:, 1:]
            return ops.sum(memory * last, axis=1)
        mean = ops.sum(memory * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)
        highest = ops.max(ops.where(real > 0, memory, -1e4), axis=1) * real[:, 0]
        return ops.concatenate([mean, highest], axis=-1)

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        logits = self(inputs)
        probabilities = ops.softmax(logits * self.scale + self.shift)
        label = argmax_by_top_k(logits)
        if self.corrections:
            recalled, say = self.corrections.recall(self._queries(inputs)["rows"])
            label, say = ops.where(say > 0.5, recalled, label), say[:, None]
            is_recalled = ops.equal(recalled[:, None], np.arange(len(self.labels), dtype="int32"))
            probabilities = probabilities * (1 - say) + say * ops.cast(is_recalled, "float32")
        return {"label": label, "probabilities": probabilities}

    def remember(self, x: Any, label: Label, similarity: float | None = None) -> None:
        """From now on, give `label` to `x`, and to inputs that look like it. No weight changes.

        Args:
            similarity: The cosine with `x` from which they do; by default the highest, 0.98. It is
                the mean of that of their pooled memories, and that of their summed embeddings.
        """
        check_similarity(similarity)
        queries, ids = self._rows(self._queries, [x], [label])
        memory = self.corrections or Memory.empty(queries.shape[1])
        memory = memory.with_slots(queries, ids, [similarity or MAX_THRESHOLD])
        self.corrections = memory.with_case(x, label, similarity)

    def _queries(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        embedded = masked_sum(self.embed(inputs[0], False), length_mask(*inputs))
        return {"rows": make_query(self.features(inputs), embedded)}

    def _graph_settings(self) -> Any:
        return self.corrections

    def default_schedule(self) -> Schedule:
        """Slower than a tagger's, as a whole input gives one label to learn from."""
        return Schedule(peak=0.02 / self.units**0.5, warmup_steps=30)

    def labels_of(self, target: Any, steps: int | None, line: int) -> list[Label]:
        return [as_label(target, line)]

    @staticmethod
    def is_batch(targets: Any) -> bool:
        return is_sequence(targets)

    @classmethod
    def read_rows(cls, x: Any, y: Any, sample_weight: Any = None) -> Iterator[Row]:
        match getattr(x, "element_spec", None):
            case (_, labels, *_) if labels.shape.rank:  # In batches.
                refuse_padded_numbers(x)
        return super().read_rows(x, y, sample_weight)

    @contextmanager
    def _training(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        """A run that finishes is calibrated on its validation data, if that has 20 examples."""
        was_calibrated = self._is_calibrated()
        self._set_calibration(1.0, np.zeros(len(self.labels)))
        by_label = (batching and batching.class_weight) or {}
        self._class_weights = np.array([by_label.get(one, 1) for one in self.labels], "float32")
        with renewing_corrections(self):
            yield
        if validation is not None:
            self._calibrate_on(validation)
        if was_calibrated and not self._is_calibrated():
            warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=4)

    def _is_calibrated(self) -> bool:
        return bool(ops.convert_to_numpy(ops.any(self.scale != 1) | ops.any(self.shift != 0)))

    def _weights_replaced(self) -> None:
        with renewing_corrections(self):  # The calibration is among the weights.
            pass

    def _calibrate_on(self, batches: BatchAdapter) -> None:
        graph, parts = self._graph("_logits", self._logits, "no corrections"), []
        for inputs, targets, *weights in batches:
            ids = targets[:, 0]
            # Probabilities are to be true of the data, in which classes have no weights.
            own = weights[0][:, 0] / self._class_weights[ids] if weights else np.ones(len(ids))
            parts.append([part[ids >= 0] for part in (graph(inputs)["rows"], ids, own)])
        logits, ids, weights = map(np.concatenate, zip(*parts, strict=True))
        if len(ids) >= FEWEST_TO_CALIBRATE:
            self._set_calibration(*fit_scale_and_shift(logits, ids, self._class_weights, weights))

    def _set_calibration(self, scale: float, shift: np.ndarray) -> None:
        self.scale.assign(scale)
        self.shift.assign(shift)

    def calibrate(self, x: Iterable[Any], labels: Iterable[Label]) -> float:
        """Make the probabilities true of held-out data, and return the temperature that does so.

        No label changes.
        """
        logits, ids = self._rows(self._logits, x, labels, VALIDATION_TOLERANCE)
        if len(ids) < FEWEST_TO_CALIBRATE:
            raise ValueError(f"Calibration needs {FEWEST_TO_CALIBRATE} examples, not {len(ids)}.")
        scale, shift = fit_scale_and_shift(logits, ids, self._class_weights)
        self._set_calibration(scale, shift)
        return 1 / scale

    def fit_readout(self, x: Iterable[Any], labels: Iterable[Label], ridge: float = 1e-3) -> None:
        """Solve for the last layer alone, by ridge regression: the way to train a reservoir.

        Its outputs are not log-probabilities until you `calibrate`.
        """
        features, ids = self._rows(self._features, x, labels, TRAINING_TOLERANCE)
        self.head.set_weights(ridge_readout(features, np.eye(len(self.labels))[ids], ridge))
        self._class_weights = np.ones(len(self.labels), "float32")
        self._set_calibration(1.0, np.zeros(len(self.labels)))

    def _logits(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"rows": self(inputs)}

    def _features(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"rows": self.features(inputs)}

    def _rows(
        self, function: Any, x: Any, labels: Any, tolerance: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each input's row of `function`, which heeds no corrections; and the labels' ids."""
        inputs, ids = zip(*self.encode_all(x, labels, tolerance), strict=True)
        found = dict(self._each(function, inputs, settings="no corrections"))
        return np.stack([found[place]["rows"] for place in range(len(ids))]), np.ravel(ids)

    def get_config(self) -> Config:
        own = {"pooling": self.pooling, "class_weights": self._class_weights.tolist()}
        corrections = keras.saving.serialize_keras_object(self.corrections)
        return {**super().get_config(), **own, "corrections": corrections}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        names = config.keys() - {"class_weights", "corrections"}
        model = super().from_config({name: config[name] for name in names})
        model.corrections = keras.saving.deserialize_keras_object(config["corrections"])
        model._class_weights = np.array(config["class_weights"], "float32")
        return model


def _reader_for(x: Sequence[Any], kind: Any, vocabulary_size: int | None, min_rows: int) -> Reader:
    """Its limit leaves room for twice the longest of `x`."""
    reader: Reader
    if texts := [tidy(item, "source") for item in x if isinstance(item, str)]:
        usual = _VOCABULARY_SIZE if isinstance(kind, str) else None
        reader = TextReader(tokenizer_for(texts, kind, vocabulary_size or usual, min_rows))
    elif (kind, vocabulary_size) != ("subword", None):
        raise ValueError("tokenizer and vocabulary_size are for texts, but these are numbers.")
    else:
        reader = NumberReader.learn(x)
    return reader.with_room_for(x)
