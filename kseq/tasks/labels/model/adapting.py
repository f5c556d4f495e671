"""How a model of whole inputs is made for its data, and how its training suits their amount."""

import functools
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.feeds import Feed
from kseq.data.inputs import as_items
from kseq.data.privacy import MIN_ROWS
from kseq.layers import TfIdf
from kseq.layers.tf_idf import BUCKETS
from kseq.models import presets, transfer
from kseq.models.base import TaskModel
from kseq.models.feeding import is_stream
from kseq.networks import TokenEncoder
from kseq.tasks.labels.data import teaching
from kseq.tasks.labels.data.label_set import label_as_text
from kseq.tasks.labels.data.learning import FEW_ROWS, learn_characters, learn_reader
from kseq.tasks.labels.data.readers import MOST_CHARACTERS, PairReader, TextReader, texts_of
from kseq.tasks.labels.model.pooled import PooledModel
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq
from kseq.training.devices import replicas_of

MIN_TO_CALIBRATE = 20
PENALTY = 0.1  # On the squared weights of a head that is solved for.

_FEW_ROWS_PER_OUTPUT = 25  # With fewer, fine-tuning adds nothing to a head on a frozen encoder.
_MOST_N_GRAM_LABELS = 500  # Each takes 33 kB of a file.
_N_GRAM_WEIGHTS = 2_500_000
_PROBE_BATCHES = 200
_REHEARSAL_SHARE = 0.2
_NAME_WEIGHT = 8.0  # The logit that a label starts with, for a text that is just its name.
_ADVICE = (
    "With so few examples, a pretrained encoder usually does much better: give --from "
    "sentence-transformers/all-MiniLM-L6-v2 (in Python, from_encoder)."
)
_LENGTH_ARGUMENTS = ("epochs", "steps", "minutes")


class AdaptingModel(PooledModel):
    """The base of `Classifier`, `MultiLabelClassifier` and `Regressor`.

    A subclass says how to learn its outputs, how to solve for its head, and which of its weights
    are fitted on held-out data.
    """

    names_are_examples: ClassVar[bool] = True
    _keeps_encoder = False  # Whether the current run changes only the head.

    @classmethod
    def learn_outputs(cls, targets: Sequence[Any], keep_case: bool | None) -> dict[str, Any]:
        """Returns the arguments of the constructor that the training targets decide."""
        raise NotImplementedError

    @staticmethod
    def check_privacy(targets: Sequence[Any], min_rows: int) -> None:
        """Raises `ValueError` if the model would store rare text from its training targets."""

    def solve_head(
        self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the best kernel and bias for `features`, whose variances add up to 1."""
        raise NotImplementedError

    def held_out_weights(self) -> list[keras.Variable]:
        """Returns the weights that are fitted on held-out data, if decisions depend on any."""
        return []

    @classmethod
    def for_data(
        cls,
        x: Iterable[Any],
        labels: Iterable[Any] | None = None,
        architecture: str | None = None,
        size: str | None = None,
        *,
        tokenizer: Any = None,
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        dropout: float | None = None,
        keep_case: bool | None = None,
        unlabelled: Iterable[Any] = (),
        **kwargs: Any,
    ) -> Self:
        """Returns an untrained model whose reader and outputs suit this data.

        Args:
            x: Texts, pairs of texts, or arrays `(time, features)`; or a dataset of inputs and
                targets.
            labels: The target of each input.
            architecture: "ngrams", for a linear model of a text's character n-grams;
                "transformer", "lstm" or "gru"; or one of the cells "rnn", "delay", "clockwork",
                "echo" and "liquid". By default single texts get "ngrams", unless another argument
                describes a network. All else gets "gru".
            size: "tiny", which is the default, "small", "base" or "big".
            tokenizer: For a network of texts, as for `Seq2Seq.for_data`; "subword" by default.
            vocabulary_size: For a network of texts, the most tokens to learn; 10,000 by default.
            min_rows: As for `Seq2Seq.for_data`. A rarer label is refused, unless it is a short
                name.
            dropout: The dropout rate. By default it is higher for little text.
            keep_case: Whether labels that differ only in letter case are different. By default
                "Spam" is "spam", and "A" beside "a" is refused.
            unlabelled: More inputs for the reader to learn from, such as those for a teacher.
            **kwargs: Arguments of the constructor, such as `pooling`.

        Returns:
            The model, with its weights built.
        """
        x, outputs = cls._read_data(x, labels, keep_case, min_rows)
        x += as_items(unlabelled, "unlabelled")
        network = (size, tokenizer, vocabulary_size, kwargs.get("units"), kwargs.get("pooling"))
        is_plain = all(option is None for option in network)
        are_texts = all(isinstance(item, str) and len(item) < MOST_CHARACTERS for item in x)
        if architecture is None:
            suits_n_grams = are_texts and len(outputs.get("labels", ())) <= _MOST_N_GRAM_LABELS
            architecture = "ngrams" if is_plain and suits_n_grams else "gru"
        if architecture == "ngrams":
            if not (is_plain and are_texts):
                raise ValueError("ngrams reads single texts, and has no size or vocabulary to set.")
            return cls._with_n_grams(x, min_rows, dropout, outputs | kwargs)
        shape = presets.encoder_size(architecture, size or "tiny")
        reader = learn_reader(x, tokenizer, vocabulary_size, min_rows)
        if dropout is None:
            dropout = 0.5 if isinstance(reader, TextReader) and len(x) < 1000 * shape.units else 0.1
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        model = cls(
            encoder, reader, **outputs, **{"units": shape.units, "dropout": dropout, **kwargs}
        )
        model.ensure_built()
        return model

    @classmethod
    def _read_data(
        cls, x: Any, y: Any, keep_case: bool | None, min_rows: int
    ) -> tuple[list[Any], dict[str, Any]]:
        """Returns the inputs as a list, and the result of `learn_outputs`."""
        x, y = cls.as_lists(x, y)
        x, y = as_items(x, "x"), as_items(y, "labels")
        outputs = cls.learn_outputs(y, keep_case)
        texts, count = {item for item in x if isinstance(item, str)}, len(outputs.get("labels", ()))
        if texts and count > 2 * len(texts) and cls.has_classes:
            raise ValueError(
                f"There are {count:,} labels for only {len(texts):,} different texts. "
                "Are texts and labels the right way round?"
            )
        cls.check_privacy(y, min_rows)
        return x, outputs

    @classmethod
    def _with_n_grams(
        cls, texts: Sequence[str], min_rows: int, dropout: float | None, arguments: dict[str, Any]
    ) -> Self:
        """Returns a linear model of n-grams, in which each label starts out near its own name."""
        reader = learn_characters(texts)
        # More buckets mean fewer collisions, if there is text to fill them and room in the file.
        most = min(sum(map(len, texts)), _N_GRAM_WEIGHTS / max(1, len(arguments.get("labels", ()))))
        buckets = max((size for size in BUCKETS if size <= most), default=BUCKETS[0])
        encoder = TfIdf(reader.tokenizer.spellings(), buckets, 0.5 if dropout is None else dropout)
        model = cls(encoder, reader, dropout=0.0, **arguments)
        model.ensure_built()
        names = model.encoded_names()
        encoder.adapt(filter(len, reader.encode_all(texts)), min_rows, public=names.values())
        if names:
            kernel = np.zeros(model.head.kernel.shape, "float32")
            features = model.features(reader.padded([*names.values()]))
            kernel[:, list(names)] = _NAME_WEIGHT * ops.convert_to_numpy(features).T
            model.head.kernel.assign(kernel)
        return model

    @classmethod
    def from_encoder(
        cls,
        source: TaskModel,
        x: Iterable[Any],
        labels: Iterable[Any] | None = None,
        *,
        keep_case: bool | None = None,
        min_rows: int = MIN_ROWS,
        **kwargs: Any,
    ) -> Self:
        """Returns an untrained model for this data, on a copy of a pretrained text encoder.

        `fit` first solves for the last layer on the frozen encoder, which takes seconds. It then
        fine-tunes the encoder, unless there are fewer than 25 examples for each label and the run
        was given no length.

        Args:
            source: A model with a pretrained text encoder, such as an imported `Embedder`.
            x: Texts, or pairs of texts; or a dataset of inputs and targets.
            labels: The target of each input.
            keep_case: As for `for_data`.
            min_rows: A rarer label is refused, unless it is a short name.
            **kwargs: Arguments of the constructor, such as `max_source_length`.

        Returns:
            The model, with its weights built.
        """
        x, outputs = cls._read_data(x, labels, keep_case, min_rows)
        encoder, tokenizer = transfer.copy_encoder(source)
        reader = TextReader(tokenizer)
        if any(len(texts_of(item)) == 2 for item in x):
            reader = PairReader(tokenizer, encoder.pair_separators)
        model = cls(encoder, reader, **outputs, **{"dropout": 0.0, **kwargs})
        model.ensure_built()
        return model

    @classmethod
    def from_seq2seq(
        cls,
        source: Seq2Seq,
        labels: Iterable[Any],
        keep_case: bool | None = None,
        *,
        min_rows: int = MIN_ROWS,
        **kwargs: Any,
    ) -> Self:
        """Returns a model to fine-tune, with copies of a `Seq2Seq`'s vocabulary and encoder.

        Args:
            source: A `Seq2Seq` that reads text, such as an imported T5.
            labels: The target of each example, or a list that has each label once.
            keep_case: As for `for_data`.
            min_rows: As for `for_data`.
            **kwargs: Arguments of the constructor, such as `pooling`.

        Returns:
            The model. If `source` is compiled, it has the same kind of optimiser and schedule.
        """
        if not isinstance(source, Seq2Seq) or source.codec.source_tokenizer is None:
            raise ValueError("from_seq2seq takes a Seq2Seq that reads text.")
        labels = list(labels)
        outputs = cls.learn_outputs(labels, keep_case)
        if len(outputs.get("labels", ())) != len(labels):
            cls.check_privacy(labels, min_rows)
        source.ensure_built()
        reader, units = TextReader(source.codec.source_tokenizer), source.decoder.units
        encoder = type(source.encoder).from_config(source.encoder.get_config())
        model = cls(encoder, reader, **outputs, **{"dropout": 0.05, **kwargs}, units=units)
        model.ensure_built()
        encoder.set_weights(source.encoder.get_weights())
        (table,) = (source.source_embedding or source.decoder.embedding).get_weights()[:1]
        model.embedding.set_weights([table[: reader.tokenizer.vocabulary_size]])
        if source.compiled:  # An imported model has the rate that suits its weights.
            optimizer = type(source.optimizer).from_config(source.optimizer.get_config())
            model.compile(optimizer, schedule=source.schedule)
        return model

    def encoded_names(self) -> dict[int, np.ndarray]:
        """Returns by label id the encoded names that are words, and so examples of their label."""
        if not self.names_are_examples or isinstance(self.reader, PairReader):
            return {}
        texts = enumerate(map(label_as_text, self.labels))
        encoded = {index: self.reader.encode(text, 1) for index, text in texts if text}
        return {index: ids for index, ids in encoded.items() if ids is not None}

    def teach(
        self, x: Iterable[Any], y: Iterable[Any], unlabelled: Iterable[Any] = ()
    ) -> tuple[list[Any], list[Any]]:
        """Returns the examples on which a student learns to answer as this model does.

        They are the given examples, and this model's answers to `unlabelled` and to texts that it
        makes by changing a few words of the others (Tang et al. 2019). Make the student with
        `for_data(x, y, unlabelled=...)`, so that its vocabulary follows the real rows.

        Args:
            x: The labelled inputs.
            y: Their true targets.
            unlabelled: More inputs of the same kind.

        Returns:
            The inputs and the targets to give to the student's `fit`.
        """
        return teaching.teach(self, x, y, unlabelled)

    @functools.wraps(TaskModel.fit)
    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        options = dict(zip(("batch_size", "epochs", "verbose"), args, strict=False)) | kwargs
        self.ensure_built()
        rows = math.inf
        if not is_stream(x):  # An iterator could be read only once.
            x, y = x if isinstance(x, list) else as_items(x, "x"), as_items(y, "y")
            rows = len(x)
        self._keeps_encoder = isinstance(self.encoder, TfIdf) or (
            self._needs_head()
            and rows < _FEW_ROWS_PER_OUTPUT * max(2, self.head.units)
            and all(options.get(name) is None for name in _LENGTH_ARGUMENTS)
        )
        is_validated = options.get("validation_data") is not None or options.get("validation_split")
        can_rehearse = not is_validated and MIN_TO_CALIBRATE <= _REHEARSAL_SHARE * rows < math.inf
        rehearsed = (
            self._rehearse(x, y, options) if can_rehearse and self.held_out_weights() else []
        )
        try:
            history = super().fit(x, y, *args, **kwargs)
        finally:
            for variable, value in zip(self.held_out_weights(), rehearsed, strict=False):
                variable.assign(value)
        is_shown = options.get("verbose", "auto") and replicas_of(self).is_chief
        if is_shown and isinstance(self.encoder, TfIdf) and rows < FEW_ROWS:
            print(_ADVICE, file=sys.stderr)
        return history

    def _rehearse(self, x: Any, y: Any, options: dict[str, Any]) -> list[np.ndarray]:
        """Trains a copy on four fifths of the data, and returns its `held_out_weights`.

        The model itself can then train on every example.
        """
        copy = type(self).from_config(self.get_config())
        copy.ensure_built()
        copy.set_weights(self.get_weights())
        if self.compiled:
            copy.compile_from_config(self.get_compile_config())
        names = ("batch_size", "batch_tokens", "sample_weight", "class_weight", "strict")
        shared = {name: options[name] for name in (*_LENGTH_ARGUMENTS, *names) if name in options}
        shared |= {"patience": None, "average_best": 0}  # It ends as the model will.
        copy.fit(x, y, validation_split=_REHEARSAL_SHARE, verbose=0, **shared)
        return [variable.numpy() for variable in copy.held_out_weights()]

    def default_steps(self, steps_per_pass: int) -> int:
        if self._keeps_encoder and isinstance(self.encoder, TokenEncoder):
            return 0
        return super().default_steps(steps_per_pass)

    def _needs_head(self) -> bool:
        """Returns whether the encoder is pretrained, and the head has never been trained."""
        return isinstance(self.encoder, TokenEncoder) and not self.head.kernel.numpy().any()

    @contextmanager
    def _feed_scope(self, feed: Feed) -> Iterator[None]:
        """Solves for a new head before the run (Kumar et al. 2022).

        A random head's gradients would damage the encoder's features.
        """
        if self._needs_head():
            batches = list(itertools.islice(feed.repeat(), min(len(feed), _PROBE_BATCHES)))
            names = [(ids, self.target_of(i)) for i, ids in self.encoded_names().items()]
            batches += [self.collate(names)] if names else []
            features, targets, weights = self.rows_of_batches(self.features, batches)
            spread = np.sqrt(features.var(axis=0).sum()) or 1.0
            kernel, bias = self.solve_head(features / spread, targets, weights)
            self.head.set_weights([kernel / spread, bias])
        yield

    def target_of(self, *label_ids: int) -> list[int]:
        """Returns the encoded target of an example that has these labels."""
        return list(label_ids)
