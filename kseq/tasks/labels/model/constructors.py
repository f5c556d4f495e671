"""The constructors that make a model of whole inputs for its data."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops

from kseq.data.inputs import as_items
from kseq.data.privacy import MIN_ROWS
from kseq.layers import TfIdf
from kseq.layers.tf_idf import BUCKETS
from kseq.models import presets, transfer
from kseq.models.base import TaskModel
from kseq.tasks.labels.data.label_set import label_as_text
from kseq.tasks.labels.data.learning import learn_characters, learn_reader
from kseq.tasks.labels.data.readers import MOST_CHARACTERS, PairReader, TextReader, texts_of
from kseq.tasks.labels.model.pooled import PooledModel
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq

_MOST_N_GRAM_LABELS = 500  # Each takes 33 kB of a file.
_N_GRAM_WEIGHTS = 2_500_000
_NAME_WEIGHT = 8.0  # The logit that a label starts with, for a text that is just its name.


class BuiltForData(PooledModel):
    """A `PooledModel` with `for_data`, `from_encoder` and `from_seq2seq`."""

    names_are_examples: ClassVar[bool] = True

    @classmethod
    def learn_outputs(cls, targets: Sequence[Any], keep_case: bool | None) -> dict[str, Any]:
        """Returns the arguments of the constructor that the training targets decide."""
        raise NotImplementedError

    @staticmethod
    def check_privacy(targets: Sequence[Any], min_rows: int) -> None:
        """Raises `ValueError` if the model would store rare text from its training targets."""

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
