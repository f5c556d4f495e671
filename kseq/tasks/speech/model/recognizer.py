"""The base class of the speech recognisers."""

import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import keras
import numpy as np

from kseq._keras_internals import replace_sublayer
from kseq.data.batching.batcher import BatchShape, bucket_length
from kseq.data.batching.examples import Row, Skipped
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.incomplete import allow_incomplete
from kseq.data.privacy import MIN_ROWS
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores, text_scores
from kseq.models.base import TaskModel
from kseq.models.graphs import needs_static_shapes
from kseq.networks import SpeechFrontEnd, VoiceDetector
from kseq.tasks.speech.data.audio import read_audio
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import TOKENS_PER_SECOND, Example, SpeechFeed, usable_clips
from kseq.tasks.speech.data.steps.hearing import Detector
from kseq.tasks.speech.data.transcriber import Transcriber
from kseq.tasks.speech.model.detection import detector_for, is_deaf_to, step_detector

Outputs: TypeAlias = dict[str, Tensor]
"""A signature's outputs, by name."""
Graph: TypeAlias = Callable[..., Outputs]
"""A traceable function from a signature's named inputs to its named outputs."""


class Size(NamedTuple):
    """A preset model size: the width, the front end's filters, and the encoder's depth."""

    units: int
    filters: int
    layers: int


SIZES = {"tiny": Size(80, 24, 6), "small": Size(144, 32, 10), "base": Size(320, 64, 14)}

ARCHITECTURES: dict[str, Callable[..., Any]] = {}
"""The function that `for_data` calls for each architecture. Each subclass's module adds its own."""


class Recognizer(Transcriber, TaskModel):
    """The base class of the models that turn waveforms into text. `for_data` builds one.

    `fit(clips, texts)`, `predict` and `transcribe` take lists of clips: paths of recordings or
    videos, or pairs `(samples, rate)`.

    Attributes:
        search: The search that `predict`, `transcribe` and export use.
        augmentation: The random changes that `fit` makes to the clips, or None.
    """

    has_classes = True  # A spoken command is a class, which `class_weight` can weigh.
    stream_window = 512  # Small, as a dataset may hold the waveforms themselves.

    tokenizer_class: ClassVar[type[Tokenizer | BytePairTokenizer]] = Tokenizer

    search: Any

    def __init__(
        self,
        augmentation: Augmentation | None,
        detector: VoiceDetector | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)  # Half precision is too coarse for a waveform.
        self.augmentation = augmentation
        self._detector = detector

    @staticmethod
    def for_data(
        clips: Any,
        texts: Any = None,
        architecture: str = "ctc",
        size: str = "tiny",
        *,
        tokenizer: str = "auto",
        vocabulary_size: int | None = None,
        min_rows: int = MIN_ROWS,
        sample_rate: int | None = None,
        dropout: float = 0.15,
        **kwargs: Any,
    ) -> Any:
        """Builds an untrained model whose vocabulary, sample rate and limits suit the data.

        Args:
            clips: The training clips, or a dataset of clips and texts.
            texts: The transcript of each clip, or None with a dataset.
            architecture: "ctc" for a `CtcRecognizer`, which streams, or "attention" for an
                `AttentionRecognizer`.
            size: "tiny", "small" or "base".
            tokenizer: "character", "subword" or "word", which also serves phonemes with spaces
                between. "auto" takes words if there are few, and otherwise characters.
            vocabulary_size: The most tokens to keep. See `Tokenizer.learn`.
            min_rows: A piece longer than a character is kept only if this many texts use it.
            sample_rate: The model's rate, in Hz. By default it is 8 kHz if most clips have no
                more, and otherwise 16 kHz.
            dropout: The dropout rate of the encoder, and of the decoder if there is one.
            **kwargs: Arguments for the model's constructor, such as `augmentation`. By default
                the model gets a `detector` if that hears speech in 98% of the clips.

        Returns:
            A built `CtcRecognizer` or `AttentionRecognizer`.
        """
        if architecture not in ARCHITECTURES:
            raise ValueError(f"architecture is one of ctc, attention; got {architecture!r}.")
        if size not in SIZES:
            raise ValueError(f"size is one of {', '.join(SIZES)}; got {size!r}.")
        skipped = Skipped("clip", tolerance=1.0, quiet=True)  # `fit` reports skipped clips.
        rows = Recognizer.read_rows(*Recognizer.as_lists(clips, texts))
        examples = [example for _, example in skipped.count_usable(usable_clips(rows, skipped))]
        texts = [example.text for example in examples]
        kind = _choose_tokenizer_kind(texts) if tokenizer == "auto" else tokenizer
        learned = Tokenizer.learn(texts, kind, vocabulary_size, min_rows=min_rows)
        narrowband = statistics.median(example.rate for example in examples) <= 8000
        units, filters, layers = SIZES[size]
        front_end = SpeechFrontEnd(sample_rate or (8000 if narrowband else 16000), units, filters)
        if "detector" not in kwargs:
            kwargs["detector"] = detector_for(examples, front_end.sample_rate)
        model = ARCHITECTURES[architecture](front_end, learned, examples, layers, dropout, **kwargs)
        model.ensure_built()
        return model

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        *args: Any,
        batch_seconds: float | None = None,
        patience: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Trains the model as `TaskModel.fit` does, but with no early stopping by default.

        The model loses its `detector` if that misses a quarter of the first clips.

        Args:
            x: The clips, or a dataset of clips and texts.
            y: The transcript of each clip, or None with a dataset.
            *args: The further positional arguments of `TaskModel.fit`.
            batch_seconds: The seconds of sound in a batch, 60 by default. `batch_tokens` sets
                the same, at 50 tokens to a second.
            patience: As for `TaskModel.fit`. None never stops early, because most of a
                recogniser's gain comes late, as the learning rate falls.
            **kwargs: The other arguments of `TaskModel.fit`.

        Returns:
            The `History` of the run.
        """
        if batch_seconds is not None:
            kwargs["batch_tokens"] = round(batch_seconds * TOKENS_PER_SECOND)
        x, y = (list(data) if isinstance(data, Iterator) else data for data in (x, y))
        if self.detector and is_deaf_to(self.detector, self.read_rows(x, y)):
            warnings.warn(
                "These clips are not speech, so the voice detector is dropped.", stacklevel=2
            )
            replace_sublayer(self, "_detector", None)
        return super().fit(x, y, *args, patience=patience, **kwargs)

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Example]]:
        return usable_clips(rows, skipped, self._skip_reason)

    def batches(self, examples: Sequence[Example], weights: Weights, batching: Batching) -> Feed:
        augment = self.augmentation if batching.training else None
        return SpeechFeed(examples, self.sample_rate, self._collate, batching, augment, weights)

    def make_output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        examples = self.encode_all(x, y, tolerance=1.0, quiet=True)  # `feed` reports those skipped.
        clips, texts, *_ = zip(*examples, strict=True)
        return lambda: text_scores(allow_incomplete(self.predict, clips), texts)

    def preprocess(self, clips: Any, texts: Any) -> Arrays:
        """Builds one padded batch, for a call or for `train_on_batch`.

        Args:
            clips: A list of clips.
            texts: The transcript of each clip.

        Returns:
            The pair `(inputs, target ids)`.
        """
        examples = self.encode_all(clips, texts)
        sounds = [read_audio(example.clip, self.sample_rate) for example in examples]
        return self._collate(sounds, [example.text for example in examples], None)

    def _skip_reason(self, example: Example) -> str | None:
        """Returns why the model cannot train on `example`, worded for `Skipped.add`, or None."""
        raise NotImplementedError

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
        """Returns `(inputs, target ids)`, with the waveforms padded to `shape` if it is given."""
        raise NotImplementedError

    def graphs(self, search: object) -> dict[str, Graph]:
        """Returns the functions behind `run` and the exported file, by signature name."""
        raise NotImplementedError

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        self.ensure_built()
        function = self.graphs(self.search)[signature]
        graph = self._cached_graph((signature, self.search), lambda arrays: function(**arrays))
        if "length" in inputs and needs_static_shapes():  # Pad, so that few shapes are compiled.
            (name,) = {"audio", "log_probabilities"} & set(inputs)
            padding = [(0, 0)] * inputs[name].ndim
            padding[1] = (0, bucket_length(inputs["length"][0]) - inputs[name].shape[1])
            inputs[name] = np.pad(inputs[name], padding)
        return dict(graph(inputs))

    @property
    def detector(self) -> VoiceDetector | None:
        """The voice detector, which keeps other sound from the model, or None. It may be set."""
        return self._detector

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "detector":
            super().__setattr__(name, value)
            return
        self.ensure_built()
        replace_sublayer(self, "_detector", value)  # Keras refuses it before any setter would run.

    def voice_detector(self) -> Detector | None:
        if (layer := self.detector) is None:
            return None
        if layer.sample_rate != self.sample_rate:
            raise ValueError(f"This model's detector must be a VoiceDetector({self.sample_rate}).")
        return step_detector(layer, partial(self._cached_graph, "hear", settings=id(layer)))

    @contextmanager
    def using_search(self, search: Any) -> Iterator[None]:
        """Returns a context in which the model uses `search` in place of its own."""
        previous, self.search = self.search, search
        try:
            yield
        finally:
            self.search = previous

    def _graph_settings(self) -> Any:
        return self.search

    def get_config(self) -> Config:
        augmentation = self.augmentation and asdict(self.augmentation)
        tokenizer = self.tokenizer.get_config()
        config = {**super().get_config(), "tokenizer": tokenizer, "augmentation": augmentation}
        if self.detector is not None:
            config["detector"] = keras.saving.serialize_keras_object(self.detector)
        return config

    @classmethod
    def from_config(cls, config: Config) -> Self:
        tokenizer = cls.tokenizer_class.from_config(config["tokenizer"])
        augmentation = config["augmentation"] and Augmentation(**config["augmentation"])
        return super().from_config({**config, "tokenizer": tokenizer, "augmentation": augmentation})


def _choose_tokenizer_kind(texts: list[str]) -> str:
    """Returns "word" for a few frequent words (commands, digits, phonemes), or else "character"."""
    words = Counter(word for text in texts for word in text.split())
    return "word" if len(words) <= 500 and words.total() >= 10 * len(words) else "character"
