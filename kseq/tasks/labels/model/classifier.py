"""The `Classifier` model, which gives one label to a text or to a sequence of numbers."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.calibration.class_logits import fit_scale_and_shift
from kseq.data.batching.datasets import is_sequence, refuse_padded_numbers
from kseq.data.batching.examples import TRAINING_TOLERANCE, VALIDATION_TOLERANCE, Row
from kseq.data.batching.feeds import Batching
from kseq.data.inputs import as_items, tidy_text
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.factory import make_tokenizer
from kseq.layers import TokenEmbedding
from kseq.layers.memory import MAX_THRESHOLD, Memory, check_similarity, make_query, masked_sum
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets
from kseq.models.corrections import describe_corrections, renewing_corrections
from kseq.models.decoding import length_mask
from kseq.models.graphs import run_in_batches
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

MIN_TO_CALIBRATE = 20
_VOCABULARY_SIZE = 10_000  # Whole words tell more of a label than their pieces.
_POOLINGS = {"mean_max": 2, "last": 1}  # The number of vectors that each pooling joins.


@keras.saving.register_keras_serializable("kseq")
class Classifier(ClassPredictor, Labeller):
    """A model that labels texts, or sequences of numbers.

    Given 20 or more validation examples, `fit` ends by calibrating on them. Its `class_weight`
    moves the decisions, while the calibrated probabilities stay those of the data.

    Args:
        encoder: An encoder that reads vectors of `units`.
        reader: A `kseq.data.TextReader` or `NumberReader`.
        labels: The labels, as texts or numbers. They are returned as they are given.
        units: The width of a step's embedding.
        dropout: The dropout rate on whole tokens, and on the pooled memory.
        pooling: "mean_max" joins the mean and the maximum of the encoder's memory over time. "last"
            takes its last step.
        **kwargs: Arguments of `keras.Model`, and `max_source_length`: the most steps in an input,
            in place of the reader's limit.

    Attributes:
        labels: The labels, in the order of their probabilities.
        corrections: The `kseq.layers.Memory` that `remember` wrote. Set it to None to forget them.

    >>> texts, labels = ["a fine film", "a dull film"], ["good", "bad"]
    >>> model = Classifier.for_data(texts, labels, dropout=0.0)
    >>> history = model.fit(texts, labels, steps=30, verbose=0)
    >>> model.predict(["a dull film"])
    ['bad']
    """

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
        """Returns an untrained model whose reader and labels suit this data.

        Args:
            x: Texts, or arrays `(time, features)`; or a dataset of inputs and labels.
            labels: The label of each input.
            architecture: "transformer", "lstm", "gru", or one of the cells "rnn", "delay",
                "clockwork", "echo" and "liquid".
            size: "tiny", "small", "base" or "big".
            tokenizer: For texts, as for `Seq2Seq.for_data`.
            vocabulary_size: For texts, the most tokens to learn; 10,000 by default.
            min_rows: As for `Seq2Seq.for_data`. A rarer label is refused, unless it is a short
                name.
            dropout: The dropout rate. By default it is higher for little text.
            keep_case: Whether labels that differ only in letter case are different. By default
                "Spam" is "spam", and "A" beside "a" is refused.
            **kwargs: Arguments of the constructor, such as `pooling`.

        Returns:
            The model, with its weights built.
        """
        x, labels = cls.as_lists(x, labels)
        shape, x = presets.encoder_size(architecture, size), as_items(x, "x")
        row_labels = as_items(labels, "labels")
        classes = learn_labels(row_labels, keep_case)
        texts = {item for item in x if isinstance(item, str)}
        if texts and len(classes) > 2 * len(texts):
            raise ValueError(
                f"There are {len(classes):,} labels for only {len(texts):,} different texts. "
                "Are texts and labels the right way round?"
            )
        refuse_private_labels([[label] for label in row_labels], min_rows)
        reader = _learn_reader(x, tokenizer, vocabulary_size, min_rows)
        if dropout is None:
            dropout = 0.5 if isinstance(reader, TextReader) and len(x) < 1000 * shape.units else 0.1
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        settings = {"units": shape.units, "dropout": dropout, **kwargs}
        model = cls(encoder, reader, classes, **settings)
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
        """Returns a model to fine-tune, with copies of a `Seq2Seq`'s vocabulary and encoder.

        Args:
            source: A `Seq2Seq` that reads text, such as an imported T5.
            labels: The label of each example, or a list that has each label once.
            keep_case: As for `for_data`.
            min_rows: As for `for_data`.
            **kwargs: Arguments of the constructor, such as `pooling`.

        Returns:
            The model. If `source` is compiled, it has the same kind of optimiser and schedule.
        """
        if not isinstance(source, Seq2Seq) or source.codec.source_tokenizer is None:
            raise ValueError("from_seq2seq takes a Seq2Seq that reads text.")
        labels = list(labels)
        classes = learn_labels(labels, keep_case)
        if len(classes) < len(labels):
            refuse_private_labels([[label] for label in labels], min_rows)
        source.ensure_built()
        reader, units = TextReader(source.codec.source_tokenizer), source.decoder.units
        encoder = type(source.encoder).from_config(source.encoder.get_config())
        model = cls(encoder, reader, classes, **{"dropout": 0.05, **kwargs}, units=units)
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

    def step_vectors(self, steps: Tensor, training: bool) -> Tensor:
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
            recalled, weight = self.corrections.recall(self._queries(inputs))
            label, weight = ops.where(weight > 0.5, recalled, label), weight[:, None]
            is_recalled = ops.equal(recalled[:, None], np.arange(len(self.labels), dtype="int32"))
            probabilities = probabilities * (1 - weight) + weight * ops.cast(is_recalled, "float32")
        return {"label": label, "probabilities": probabilities}

    def remember(self, x: Any, label: Label, similarity: float | None = None) -> None:
        """Gives `label` from now on to `x`, and to similar inputs. No weight changes.

        Args:
            x: One input.
            label: Its correct label.
            similarity: The least cosine with `x` at which an input counts as similar; by default
                the highest allowed, 0.98. It is the mean of two cosines: that of the pooled
                memories, and that of the summed embeddings.
        """
        check_similarity(similarity)
        queries, ids = self._apply(self._queries, [x], [label])
        memory = self.corrections or Memory.empty(queries.shape[1])
        memory = memory.with_slots(queries, ids, [similarity or MAX_THRESHOLD])
        self.corrections = memory.with_case(x, label, similarity)

    def _queries(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns the vectors by which the inputs are compared with the remembered corrections."""
        embedded = masked_sum(self.step_vectors(inputs[0], False), length_mask(*inputs))
        return make_query(self.features(inputs), embedded)

    def _graph_settings(self) -> Memory | None:
        return self.corrections

    def default_schedule(self) -> Schedule:
        """Returns a slower schedule than a tagger's, as an input has one label to learn from."""
        return Schedule(peak=0.02 / self.units**0.5, warmup_steps=30)

    def facts(self) -> dict[str, str]:
        return describe_corrections(self.corrections) | super().facts()

    def target_labels(self, target: Any, steps: int | None, line: int) -> list[Label]:
        return [as_label(target, line)]

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        return is_sequence(targets)

    @classmethod
    def read_rows(cls, x: Any, y: Any, sample_weight: Any = None) -> Iterator[Row]:
        match getattr(x, "element_spec", None):
            case (_, labels, *_) if labels.shape.rank:  # In batches.
                refuse_padded_numbers(x)
        return super().read_rows(x, y, sample_weight)

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        """Resets the calibration for a run, and then calibrates on its validation data, if any."""
        was_calibrated = self._is_calibrated()
        self._set_calibration(1.0, np.zeros(len(self.labels)))
        by_label = (batching and batching.class_weight) or {}
        self._class_weights = np.array([by_label.get(name, 1) for name in self.labels], "float32")
        with renewing_corrections(self):
            yield
        if validation is not None:
            self._calibrate_on(validation)
        if was_calibrated and not self._is_calibrated():
            warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=4)

    def _is_calibrated(self) -> bool:
        return bool(ops.convert_to_numpy(ops.any(self.scale != 1) | ops.any(self.shift != 0)))

    def _on_weights_replaced(self) -> None:
        with renewing_corrections(self):  # The calibration is among the weights.
            pass

    def _calibrate_on(self, batches: BatchAdapter) -> None:
        """Calibrates on the batches, unless they have fewer than `MIN_TO_CALIBRATE` examples."""
        graph, parts = self._uncorrected_graph(self.__call__), []
        for inputs, targets, *weights in batches:
            ids = targets[:, 0]
            # The class weights are divided out, so that probabilities match the data itself.
            class_weights = self._class_weights[ids]
            row_weights = weights[0][:, 0] / class_weights if weights else np.ones(len(ids))
            parts.append([part[ids >= 0] for part in (graph(inputs)["rows"], ids, row_weights)])
        logits, ids, weights = map(np.concatenate, zip(*parts, strict=True))
        if len(ids) >= MIN_TO_CALIBRATE:
            self._set_calibration(*fit_scale_and_shift(logits, ids, self._class_weights, weights))

    def _set_calibration(self, scale: float, shift: np.ndarray) -> None:
        self.scale.assign(scale)
        self.shift.assign(shift)

    def calibrate(self, x: Iterable[Any], labels: Iterable[Label]) -> float:
        """Calibrates the probabilities on held-out data. No predicted label changes.

        Args:
            x: At least 20 inputs that the model was not trained on.
            labels: The true label of each input.

        Returns:
            The fitted temperature.
        """
        logits, ids = self._apply(self.__call__, x, labels, VALIDATION_TOLERANCE)
        if len(ids) < MIN_TO_CALIBRATE:
            raise ValueError(f"Calibration needs {MIN_TO_CALIBRATE} examples, not {len(ids)}.")
        scale, shift = fit_scale_and_shift(logits, ids, self._class_weights)
        self._set_calibration(scale, shift)
        return 1 / scale

    def fit_readout(self, x: Iterable[Any], labels: Iterable[Label], ridge: float = 1e-3) -> None:
        """Fits the last layer alone, by ridge regression. This is how a reservoir is trained.

        The layer's outputs are not log-probabilities until you call `calibrate`.

        Args:
            x: The training inputs.
            labels: The label of each input.
            ridge: The strength of the L2 penalty.
        """
        features, ids = self._apply(self.features, x, labels, TRAINING_TOLERANCE)
        self.head.set_weights(ridge_readout(features, np.eye(len(self.labels))[ids], ridge))
        self._class_weights = np.ones(len(self.labels), "float32")
        self._set_calibration(1.0, np.zeros(len(self.labels)))

    def _uncorrected_graph(self, method: Callable[..., Tensor]) -> Callable[..., Any]:
        """Compiles a method that ignores the corrections. The graph names its result `rows`."""
        name = f"rows of {method.__name__}"
        return self._cached_graph(name, lambda inputs: {"rows": method(inputs)}, "no corrections")

    def _apply(
        self, method: Callable[..., Tensor], x: Any, labels: Any, tolerance: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns each input's row of `method`, which ignores corrections, and the label ids."""
        inputs, ids = zip(*self.encode_all(x, labels, tolerance), strict=True)
        outputs = dict(run_in_batches(self._uncorrected_graph(method), inputs, self.reader.padded))
        return np.stack([outputs[i]["rows"] for i in range(len(ids))]), np.ravel(ids)

    def get_config(self) -> Config:
        config = {"pooling": self.pooling, "class_weights": self._class_weights.tolist()}
        corrections = keras.saving.serialize_keras_object(self.corrections)
        return {**super().get_config(), **config, "corrections": corrections}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        names = config.keys() - {"class_weights", "corrections"}
        model = super().from_config({name: config[name] for name in names})
        model.corrections = keras.saving.deserialize_keras_object(config["corrections"])
        model._class_weights = np.array(config["class_weights"], "float32")
        return model


def _learn_reader(
    x: Sequence[Any], kind: Any, vocabulary_size: int | None, min_rows: int
) -> Reader:
    """Returns a reader for the texts or arrays `x`, with room for twice the longest of them."""
    reader: Reader
    if texts := [tidy_text(item, "source") for item in x if isinstance(item, str)]:
        default_size = _VOCABULARY_SIZE if isinstance(kind, str) else None
        reader = TextReader(make_tokenizer(texts, kind, vocabulary_size or default_size, min_rows))
    elif (kind, vocabulary_size) != ("subword", None):
        raise ValueError("tokenizer and vocabulary_size are for texts, but these are numbers.")
    else:
        reader = NumberReader.learn(x)
    return reader.with_room_for(x)
