"""One label for a text, or for a sequence of numbers."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.calibration.classes import scale_and_shift
from kseq.data.codec import MAX_LENGTH, as_items, tidy
from kseq.data.labelling import Label, NumberReader, Reader, TextReader
from kseq.data.labelling.labels import Classifying, as_label, learn_labels
from kseq.layers import TokenEmbedding
from kseq.layers.memory import NEAR_COPY, Memory, as_query, check_similarity, real_sum
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.base import validation_part
from kseq.models.corpus import tokenizer_for
from kseq.models.labeller import Labeller, real_steps
from kseq.models.seq2seq import Seq2Seq
from kseq.networks import Encoder
from kseq.networks.readout import ridge_readout
from kseq.search.best import best_columns
from kseq.training import Schedule

FEWEST_TO_CALIBRATE = 20
_VOCABULARY_SIZE = 10_000  # Whole words tell more of a label than their pieces.
_POOLINGS = {"mean_max": 2, "last": 1}  # With the vectors that each gives.


@keras.saving.register_keras_serializable("kseq")
class Classifier(Classifying, Labeller):
    """Labels texts, or sequences of numbers.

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
        labels: Iterable[Label],
        architecture: str = "gru",
        size: str = "tiny",
        *,
        tokenizer: Any = "subword",
        vocabulary_size: int | None = None,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> "Classifier":
        """An untrained model for these texts, or for these arrays `(time, features)`.

        Args:
            architecture: "transformer", "lstm", "gru", or one of the cells "rnn", "delay",
                "clockwork", "echo" and "liquid".
            tokenizer, vocabulary_size: As for `Seq2Seq.for_data`.
        """
        shape, x = presets.encoder_size(architecture, size), as_items(x, "x")
        known = learn_labels(labels)
        reader = _reader_for(x, tokenizer, vocabulary_size)
        if dropout is None:
            dropout = 0.5 if isinstance(reader, TextReader) and len(x) < 1000 * shape.units else 0.1
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        model = cls(encoder, reader, known, **{"units": shape.units, "dropout": dropout, **kwargs})
        model.ensure_built()
        return model

    @classmethod
    def from_seq2seq(cls, source: Seq2Seq, labels: Iterable[Label], **kwargs: Any) -> "Classifier":
        """A model to fine-tune, with copies of the vocabulary and encoder of one such as T5."""
        if not isinstance(source, Seq2Seq) or source.codec.source_tokenizer is None:
            raise ValueError("from_seq2seq takes a Seq2Seq that reads text.")
        source.ensure_built()
        reader, units = TextReader(source.codec.source_tokenizer), source.decoder.units
        encoder = type(source.encoder).from_config(source.encoder.get_config())
        model = cls(
            encoder, reader, learn_labels(labels), **{"dropout": 0.05, **kwargs}, units=units
        )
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
        label = best_columns(logits)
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
        self.corrections = memory.written(queries, ids, [similarity or NEAR_COPY])

    def _queries(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        embedded = real_sum(self.embed(inputs[0], False), real_steps(*inputs))
        return {"rows": as_query(self.features(inputs), embedded)}

    def _graph_settings(self) -> Any:
        return self.corrections

    def default_schedule(self) -> Schedule:
        """Slower than a tagger's, as a whole input gives one label to learn from."""
        return Schedule(peak=0.02 / self.units**0.5, warmup_steps=30)

    def labels_of(self, target: Any, steps: int, line: int) -> list[Any]:
        return [target]

    def target_weights(self, targets: Tensor) -> Tensor:
        weights = ops.take(self._class_weights, ops.maximum(targets, 0))
        return super().target_weights(targets) * weights

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *args: Any,
        class_weight: Mapping[Label, float] | str | None = None,
        validation_data: Any = None,
        validation_split: float = 0.0,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """`TaskModel.fit`, then `calibrate` on the validation data if it has 20 examples.

        Args:
            class_weight: What a mistake on each label costs, by default 1; or "balanced", for
                the inverse of its frequency. Losses and metrics are weighted means, validation's
                too. It moves the decisions; the calibrated probabilities stay those of the data.
        """
        if validation_split and validation_data is None:
            (x, y), validation_data = validation_part(x, y, validation_split)
        self._set_class_weights(class_weight, y)
        history = super().fit(x, y, *args, validation_data=validation_data, **kwargs)
        if validation_data is not None:
            with warnings.catch_warnings(action="ignore"):  # Training gave them.
                if len(self.examples(*validation_data)) >= FEWEST_TO_CALIBRATE:
                    self.calibrate(*validation_data)
        return history

    def _set_class_weights(self, asked: Mapping[Label, float] | str | None, y: Any) -> None:
        if asked == "balanced":
            counts = Counter(as_label(one, line) for line, one in enumerate(as_items(y, "y"), 1))
            asked = {label: counts.total() / max(1, counts[label]) for label in self.labels}
        if not isinstance(asked, Mapping | None):
            raise ValueError(f"class_weight is 'balanced' or a weight by label, not {asked!r:.60}.")
        for label, weight in (asked or {}).items():
            if label not in self.labels or not 0 < weight < np.inf:
                raise ValueError(
                    f"class_weight takes weights above 0 for the labels {list(self.labels)!r:.100}"
                    f"; got {weight!r} for {label!r}."
                )
        weights = np.array([(asked or {}).get(label, 1) for label in self.labels], "float32")
        if not np.array_equal(weights, self._class_weights):
            self._class_weights = weights
            self.train_function = self.test_function = None  # They hold the old ones.

    def _before_training(self) -> None:
        if self.corrections:
            warnings.warn("Training undoes corrections. Remember them again.", stacklevel=3)
            self.corrections = None
        self._set_calibration(1.0, np.zeros(len(self.labels)))

    def _set_calibration(self, scale: float, shift: np.ndarray) -> None:
        self.scale.assign(scale)
        self.shift.assign(shift)

    def calibrate(self, x: Iterable[Any], labels: Iterable[Label]) -> float:
        """Make the probabilities true of held-out data, and return the temperature that does so.

        No label changes.
        """
        logits, ids = self._rows(self._logits, x, labels)
        if len(ids) < FEWEST_TO_CALIBRATE:
            raise ValueError(f"Calibration needs {FEWEST_TO_CALIBRATE} examples, not {len(ids)}.")
        scale, shift = scale_and_shift(logits, ids, self._class_weights)
        self._set_calibration(scale, shift)
        return 1 / scale

    def fit_readout(self, x: Iterable[Any], labels: Iterable[Label], ridge: float = 1e-3) -> None:
        """Solve for the last layer alone, by ridge regression: the way to train a reservoir.

        Its outputs are not log-probabilities until you `calibrate`.
        """
        features, ids = self._rows(self._features, x, labels)
        self.head.set_weights(ridge_readout(features, np.eye(len(self.labels))[ids], ridge))
        self._set_class_weights(None, labels)
        self._set_calibration(1.0, np.zeros(len(self.labels)))

    def _logits(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"rows": self(inputs)}

    def _features(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {"rows": self.features(inputs)}

    def _rows(self, function: Any, x: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each input's row of `function`, which heeds no corrections; and the labels' ids."""
        inputs, ids = zip(*self.examples(x, labels), strict=True)
        found = dict(self._each(function, inputs, settings="no corrections"))
        return np.stack([found[place]["rows"] for place in range(len(ids))]), np.ravel(ids)

    def get_config(self) -> Config:
        own = {"pooling": self.pooling, "class_weights": self._class_weights.tolist()}
        corrections = keras.saving.serialize_keras_object(self.corrections)
        return {**super().get_config(), **own, "corrections": corrections}

    @classmethod
    def from_config(cls, config: Config) -> "Classifier":
        names = config.keys() - {"class_weights", "corrections"}
        model = super().from_config({name: config[name] for name in names})
        model.corrections = keras.saving.deserialize_keras_object(config["corrections"])
        model._class_weights = np.array(config["class_weights"], "float32")
        return model


def _reader_for(x: Sequence[Any], kind: Any, vocabulary_size: int | None) -> Reader:
    """Its limit leaves room for twice the longest of `x`."""
    reader: Reader
    if texts := [tidy(item, "source") for item in x if isinstance(item, str)]:
        usual = _VOCABULARY_SIZE if isinstance(kind, str) else None
        reader = TextReader(tokenizer_for(texts, kind, vocabulary_size or usual))
    elif (kind, vocabulary_size) != ("subword", None):
        raise ValueError("tokenizer and vocabulary_size are for texts, but these are numbers.")
    else:
        reader = NumberReader.learn(x)
    widest = replace(reader, max_length=MAX_LENGTH)
    encoded = (widest.encode(item, line) for line, item in enumerate(x, 1))
    longest = max(MAX_LENGTH if steps is None else len(steps) for steps in encoded)
    return replace(reader, max_length=int(np.clip(2 * longest, reader.max_length, MAX_LENGTH)))
