"""The `Tagger` model, which gives each word a label, and so finds spans such as names."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.datasets import is_sequence
from kseq.data.batching.examples import VALIDATION_TOLERANCE, Row, Skipped
from kseq.data.batching.feeds import Batching
from kseq.data.facts import describe_parts
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import Crf, SpeltEmbedding
from kseq.layers.crf import best_path, marginal_logits
from kseq.layers.types import Config, Shape, Tensor
from kseq.models import presets, transfer
from kseq.models.decoding import length_mask
from kseq.models.graphs import run_in_batches
from kseq.networks import Encoder, TokenEncoder
from kseq.objectives import CrfLikelihood, Objective
from kseq.search.top_k import argmax_by_top_k
from kseq.tasks.labels.data.label_set import Label, as_tags
from kseq.tasks.labels.data.readers import TextReader, WordReader, as_words
from kseq.tasks.labels.model.labeller import MIN_TO_CALIBRATE, Example, Labeller
from kseq.tasks.tag.data.confidence import Calibration
from kseq.tasks.tag.data.predictor import TagPredictor
from kseq.tasks.tag.data.scheme import TagScheme
from kseq.tasks.tag.data.spans import are_spans, span_labels, split_example
from kseq.tasks.tag.data.subwords import SubwordReader, by_words
from kseq.tasks.tag.data.tag_set import learn_tag_set
from kseq.tasks.tag.model import subword_pooling
from kseq.tasks.tag.model.calibrating import fit_calibration
from kseq.tasks.tag.model.teaching import teach
from kseq.training import Schedule
from kseq.training.adapter import BatchAdapter

_ILLEGAL = -1e9  # The score of an illegal transition. LiteRT clamps sums of infinities.
_MIN_STEPS = 150  # Fewer leave a new head untrained, however few the sentences are.
_CUT_ADVICE = (
    "have a span that cuts a word, which needs other offsets, or --by-character (by_character=True)"
)


@keras.saving.register_keras_serializable("kseq")
class Tagger(TagPredictor, Labeller):
    """A model that tags each word, and finds the spans that its tags mark.

    An example is a sentence and its tags, or a raw text and its spans. A sentence is a list of
    words, or a text that is split at spaces; so are its tags. A word whose tag is -100 is read, but
    neither learnt from nor scored. A span is a `kseq.data.Span`, a dictionary of `start`, `end` and
    `label`, or a tuple of those three.

    Given 20 or more validation sentences, `fit` ends by calibrating on them.

    Args:
        encoder: An encoder that reads vectors of `units` and keeps the number of steps; or a
            `kseq.networks.TokenEncoder` or a KerasHub backbone, which reads subwords.
        reader: The `kseq.data.WordReader` that encodes the sentences; or, for subwords, a
            `kseq.data.TextReader` with the encoder's tokenizer.
        labels: The tags. They are returned as they are given.
        units: The width of a word's embedding. An encoder of subwords has its own.
        dropout: The dropout rate on the encoder's memory.
        crf: Whether to score whole sequences of tags, with a `kseq.layers.Crf`.
        scheme: The rules that predicted tags keep: "BIO", which covers BIOES, BILOU and BMES too;
            "IOB1"; or None for no rules. Training data in another scheme is converted.
        by_character: Whether each letter of a raw text is a word, so that a span may end anywhere.
        pooling: How a word's subwords give its vector: their "mean", or the "first".
        **kwargs: Arguments of `keras.Model`, and `max_source_length`: the most words, or subwords,
            in a sentence, in place of the reader's limit.

    Attributes:
        labels: The tags, in the order of their probabilities.

    >>> sentences, tags = ["dogs run", "run dogs run"], ["NOUN VERB", "VERB NOUN VERB"]
    >>> model = Tagger.for_data(sentences, tags, "gru", dropout=0.0)
    >>> history = model.fit(sentences, tags, steps=30, verbose=0)
    >>> model.predict(["dogs run"])
    [['NOUN', 'VERB']]
    """

    def __init__(
        self,
        encoder: Encoder | TokenEncoder,
        reader: WordReader | TextReader | SubwordReader,
        labels: Iterable[Label],
        *,
        units: int = 128,
        dropout: float = 0.1,
        crf: bool = False,
        scheme: str | None = "BIO",
        by_character: bool = False,
        pooling: str = "mean",
        **kwargs: Any,
    ) -> None:
        words = by_words(reader)
        if isinstance(words, SubwordReader):
            encoder, tokenizer = transfer.as_token_encoder(encoder, words.subwords)
            words = SubwordReader(tokenizer, max_length=min(words.max_length, encoder.max_length))
            units = encoder.units
        elif not isinstance(words, WordReader) or isinstance(encoder, TokenEncoder):
            raise TypeError(
                f"reader is a WordReader or, for a TokenEncoder, a TextReader; not {reader!r:.60}."
            )
        if pooling not in subword_pooling.POOLINGS:
            raise ValueError(f'pooling is "mean" or "first"; got {pooling!r}.')
        super().__init__(encoder, words, labels, units, dropout, **kwargs)
        if isinstance(words, WordReader):
            sizes = words.bounds[:2].tolist()
            self.embedding = SpeltEmbedding(sizes[0], sizes[1], units, dtype=self.dtype_policy)
        self.crf = Crf(len(self.labels), dtype=self.dtype_policy) if crf else None
        self.scheme, self.by_character, self.pooling = scheme, by_character, pooling
        self.calibration = Calibration()

    @property
    def scheme(self) -> str | None:
        """The rules that predicted tags keep. No weight depends on them, so you may change them."""
        return self.tag_scheme.name

    @scheme.setter
    def scheme(self, name: str | None) -> None:
        self.tag_scheme = TagScheme(self.labels, name)

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The tokenizer of a pretrained encoder, or None."""
        return self.reader.subwords if isinstance(self.reader, SubwordReader) else None

    @classmethod
    def for_data(
        cls,
        sentences: Iterable[Any],
        tags: Iterable[Any] | None = None,
        architecture: str = "lstm",
        size: str = "small",
        *,
        vocabulary_size: int = 30_000,
        min_rows: int = MIN_ROWS,
        dropout: float = 0.3,
        keep_case: bool | None = None,
        **kwargs: Any,
    ) -> "Tagger":
        """Returns an untrained model whose vocabulary and tags suit these sentences.

        Args:
            sentences: The training sentences or texts, or a dataset of sentences and tags.
            tags: The tags of each sentence, or the spans of each text.
            architecture: The encoder, as for `Classifier.for_data`.
            size: "tiny", "small", "base" or "big".
            vocabulary_size: The most words to store.
            min_rows: A word is stored only if so many sentences hold it; the others are known by
                their spelling. A rarer tag is refused, unless it is a short name.
            dropout: The dropout rate in the encoder and on its memory.
            keep_case: Whether tags that differ only in letter case are different. By default such a
                pair is refused.
            **kwargs: Arguments of the constructor, such as `crf`. The data decides `scheme`.

        Returns:
            The model, with its weights built.
        """
        shape, by_character = presets.encoder_size(architecture, size), kwargs.get("by_character")
        data = cls.as_lists(sentences, tags)
        labels, scheme, words = learn_tag_set(*data, keep_case, min_rows, bool(by_character))
        reader = WordReader.learn(words, vocabulary_size, min_rows=min_rows).with_room_for(words)
        encoder = presets.encoder(architecture, shape, shape.encoder_layers, dropout)
        settings = {"units": shape.units, "dropout": dropout, "scheme": scheme, **kwargs}
        model = cls(encoder, reader, labels, **settings)
        model.ensure_built()
        return model

    @classmethod
    def from_encoder(
        cls,
        source: Any,
        sentences: Iterable[Any],
        tags: Iterable[Any] | None = None,
        *,
        min_rows: int = MIN_ROWS,
        keep_case: bool | None = None,
        **kwargs: Any,
    ) -> "Tagger":
        """Returns a model to fine-tune, with a copy of a pretrained encoder and a new head.

        Args:
            source: A model with such an encoder, such as the result of
                `kseq.import_model("FacebookAI/roberta-base")`.
            sentences: As for `for_data`.
            tags: As for `for_data`.
            min_rows: A rarer tag is refused, unless it is a short name.
            keep_case: As for `for_data`.
            **kwargs: Arguments of the constructor, such as `crf`. The data decides `scheme`.

        Returns:
            The model, with its weights built.
        """
        data, by_character = cls.as_lists(sentences, tags), bool(kwargs.get("by_character"))
        labels, scheme, words = learn_tag_set(*data, keep_case, min_rows, by_character)
        encoder, tokenizer = transfer.copy_encoder(source)
        subword_pooling.warn_if_foreign(tokenizer, words)
        model = cls(encoder, TextReader(tokenizer), labels, **{"scheme": scheme, **kwargs})
        model.ensure_built()
        # Random scores would send noise through the encoder in the first steps.
        model.head.kernel.assign(np.zeros(model.head.kernel.shape, "float32"))
        return model

    def build(self, input_shape: Shape | None = None) -> None:
        if isinstance(self.encoder, TokenEncoder):
            if not self.encoder.built:
                self.encoder.build(None)
            self.head.build((None, self.units))
        else:
            self.embedding.build()
            self.head.build((None, self._build_encoder()))

    def step_vectors(self, steps: Tensor, training: bool) -> Tensor:
        return self.embedding(steps, training=training)

    def features(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        if not isinstance(self.encoder, TokenEncoder):
            return self.encode(inputs, training)[0]
        steps, lengths = inputs
        memory = self.encoder(steps[:, :, 0], mask=length_mask(steps, lengths), training=training)
        return subword_pooling.word_vectors(memory[:, 1:], steps, lengths, self.pooling)

    def word_mask(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns which steps of the logits are words, shape `(batch, time)`."""
        steps, lengths = inputs
        if isinstance(self.encoder, TokenEncoder):
            lengths = ops.sum(subword_pooling.word_starts(steps, lengths), axis=1)
        return length_mask(steps, lengths)

    def decide(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        outputs = self._decode(inputs)
        probabilities = ops.softmax(outputs["logits"] * self.calibration.scale)
        return {"label": outputs["label"], "probabilities": probabilities}

    def _decode(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Returns the best legal sequence of tags, and the uncalibrated logits of the marginals."""
        logits, mask = self(inputs), self.word_mask(inputs)
        if self.crf is None and not self.tag_scheme.is_constrained:
            return {"label": argmax_by_top_k(logits), "logits": logits}
        transitions = ops.array(np.where(self.tag_scheme.allowed, 0, _ILLEGAL), "float32")
        if self.crf is not None:
            transitions += self.crf.transitions.value
        chain = logits, mask, transitions
        return {"label": best_path(*chain), "logits": marginal_logits(*chain)}

    def _graph_settings(self) -> object:
        return self.scheme, self.pooling, self.calibration.scale

    def as_tagged(self, x: Any, y: Any, line: int) -> tuple[list[str], list[Label], list[str]]:
        """Returns an example's words, its tags in the model's scheme, and spans that cut a word."""
        if are_spans(x, y):
            words, spans, cut = split_example(x, y, line, self.by_character)
            tags = self.tag_scheme.tags_of(spans, len(words))
            return words, tags, [*cut.values()]
        words = as_words(x, line)
        given = self.target_labels(y, None, line) if words else []
        if len(given) < len(words) or set(given[len(words) :]) - {None}:
            raise ValueError(
                f"Line {line} has {len(words)} words but {len(given)} tags. Only -100 may pad them."
            )
        tags = [-100 if tag is None else self._index.canonical(tag) for tag in given[: len(words)]]
        return words, [*self.tag_scheme.legalized(tags)], []

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Example]]:
        def tagged_rows() -> Iterator[Row]:
            for row in rows:
                words, tags, cut = self.as_tagged(row.x, row.y, row.line)
                if cut:
                    skipped.add(f"{cut[0]!r:.40} in line {row.line}", _CUT_ADVICE)
                else:
                    yield row._replace(x=words, y=tags if words else row.y)

        return super().encode_rows(tagged_rows(), skipped)

    def target_labels(self, target: Any, steps: int | None, line: int) -> list[Label | None]:
        return as_tags(target, line)

    def target_classes(self, target: Any, line: int) -> list[Hashable]:
        if are_spans("", target):  # Without the text, only the labels of the spans are known.
            return [*span_labels(target)]
        return super().target_classes(target, line)

    def class_weights(self, value: object, x: Any, y: Any) -> dict[Hashable, float] | None:
        if value is not None and y is not None:
            rows = [self.as_tagged(row.x, row.y, row.line) for row in self.read_rows(x, y)]
            y = [tags for _, tags, _ in rows]
        return super().class_weights(value, x, y)

    def label_columns(self, steps: np.ndarray) -> int:
        return int(steps.shape[1])

    def reshape_as_tokens(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return ops.maximum(targets, 0), outputs

    @staticmethod
    def is_target_batch(targets: Any) -> bool:
        """Returns whether `targets` holds the tags of several sentences rather than of one.

        One sentence's tags are a text, or a list of tags of which none has a space.
        """
        return is_sequence(targets) and any(
            is_sequence(item) or len(str(item).split()) > 1 for item in targets
        )

    def default_objective(self, loss: Any) -> Objective:
        if self.crf is None:
            return super().default_objective(loss)
        if loss is not None:
            raise ValueError("A loss for each word would not train the CRF. Drop either.")
        return CrfLikelihood()

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return transfer.optimizer() if self.tokenizer else super().default_optimizer()

    def default_schedule(self) -> Schedule:
        if isinstance(self.encoder, TokenEncoder):
            return transfer.schedule(self.encoder)
        return super().default_schedule()

    def default_steps(self, steps_per_pass: int) -> int:
        if not self.tokenizer:
            return super().default_steps(steps_per_pass)
        # Each word is a target, so a few passes do; and fewer for a wide encoder than a narrow one.
        passes = 24_000 / (self.units * steps_per_pass**0.5)
        return max(_MIN_STEPS, round(min(10, max(2, passes))) * steps_per_pass)

    def default_batch_tokens(self) -> int:
        return transfer.BATCH_TOKENS if self.tokenizer else super().default_batch_tokens()

    @contextmanager
    def _training_scope(
        self, batching: Batching | None = None, validation: BatchAdapter | None = None
    ) -> Iterator[None]:
        """Drops the calibration for a run, and then calibrates on its validation data, if any."""
        previous, self.calibration = self.calibration, Calibration()
        yield
        if validation is not None:
            self._calibrate_on((inputs, targets) for inputs, targets, *_ in validation)
        if previous != self.calibration == Calibration():
            warnings.warn("New weights undo calibration. Calibrate again.", stacklevel=4)

    def _on_weights_replaced(self) -> None:
        with self._training_scope():
            pass

    def calibrate(self, x: Iterable[Any], y: Iterable[Any]) -> float:
        """Calibrates the probabilities of tags and of spans on held-out data. No tag changes.

        Args:
            x: At least 20 sentences or texts that the model was not trained on.
            y: Their true tags, or spans.

        Returns:
            The temperature of the tags.
        """
        examples = self.encode_all(x, y, VALIDATION_TOLERANCE)
        if len(examples) < MIN_TO_CALIBRATE:
            raise ValueError(
                f"Calibration needs {MIN_TO_CALIBRATE} sentences, not {len(examples)}."
            )
        graph = self._cached_graph("decode", self._decode, (self.scheme, self.pooling))
        outputs = run_in_batches(graph, [steps for steps, _ in examples], self.reader.padded)
        rows = [(row["label"], row["logits"], np.array(examples[i][1])) for i, row in outputs]
        self.calibration = fit_calibration(rows, self.tag_scheme)
        return 1 / self.calibration.scale

    def _calibrate_on(self, batches: Iterable[tuple[Any, np.ndarray]]) -> None:
        """Calibrates on the batches, unless they have fewer than `MIN_TO_CALIBRATE`."""
        graph, rows = self._cached_graph("decode", self._decode, (self.scheme, self.pooling)), []
        for inputs, targets in batches:
            outputs = graph(inputs)
            batch = zip(outputs["label"], outputs["logits"], targets, strict=True)
            rows += [row for row in batch if row[2].max() >= 0]
        if len(rows) >= MIN_TO_CALIBRATE:
            self.calibration = fit_calibration(rows, self.tag_scheme)

    def teach(
        self, x: Iterable[Any], y: Iterable[Any], unlabelled: Iterable[Any] = ()
    ) -> tuple[list[Any], list[Any]]:
        """Labels more sentences for a smaller tagger to train on (Kim and Rush 2016).

        Args:
            x: The labelled sentences or texts.
            y: Their true tags or spans, which are kept.
            unlabelled: More inputs: lists of words, or raw texts, which are split as by
                `find_spans`. Blank ones are dropped, and so are up to 1% that are too long.

        Returns:
            The inputs and the targets for the student's `fit`. A raw text gets spans if `y` has
                spans; otherwise it is returned as its words, with their tags.
        """
        return teach(self, x, y, unlabelled)

    def facts(self) -> dict[str, str]:
        return describe_parts(crf=self.crf) | super().facts()

    def get_config(self) -> Config:
        config = {"crf": self.crf is not None, "calibration": asdict(self.calibration)}
        settings = {name: getattr(self, name) for name in ("scheme", "by_character", "pooling")}
        return {**super().get_config(), **config, **settings}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config = {"scheme": None, **config}  # A file that names no scheme may be in any.
        calibration = Calibration(**config.pop("calibration", {}))
        model = super().from_config(config)
        model.calibration = calibration
        return model
