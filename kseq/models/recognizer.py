"""What the three kinds of speech recogniser share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from kseq.data import Tokenizer
from kseq.data.batching import bucket_length
from kseq.data.feeds import Arrays, Batching, Feed
from kseq.data.speech import Augmentation, read_audio
from kseq.data.speech.feed import TOKENS_A_SECOND, Example, SpeechFeed, usable_examples
from kseq.data.speech.transcriber import Transcriber
from kseq.layers.types import Config, Tensor
from kseq.metrics.text import TextScores, text_scores
from kseq.models.base import TaskModel
from kseq.models.graphs import needs_static_shapes
from kseq.training.datasets import is_dataset

_PARTS = ("front_end", "encoder", "decoder", "search")


class Recognizer(Transcriber, TaskModel):
    """A model that takes waveforms and writes text. `for_data` makes one.

    `fit(clips, texts)`, `predict` and `transcribe` take lists of clips: paths of WAV, FLAC, MP3
    or OGG files, or pairs `(samples, rate)`.

    Attributes:
        search: What `predict`, `transcribe` and export use.
        augmentation: What `fit` does to the sound, or None.
    """

    search: Any
    tokenizer: Any

    def __init__(self, augmentation: Augmentation | None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # Half precision is too coarse for a waveform.
        self.augmentation = augmentation

    @staticmethod
    def for_data(
        clips: Any,
        texts: Any,
        architecture: str = "ctc",
        size: str = "tiny",
        *,
        tokenizer: str = "auto",
        vocabulary_size: int | None = None,
        sample_rate: int | None = None,
        dropout: float = 0.15,
        **kwargs: Any,
    ) -> Any:
        """An untrained model whose vocabulary, rate and limits suit these clips and their texts.

        Args:
            architecture: "ctc" for a `CtcRecognizer`, which streams, or "attention" for an
                `AttentionRecognizer`.
            size: "tiny", "small" or "base".
            tokenizer: "character", "subword" or "word", which also serves phonemes with spaces
                between. "auto" takes words if there are few, and otherwise characters.
            vocabulary_size: See `Tokenizer.learn`.
            sample_rate: The model's. By default 8 kHz if most clips have no more, or else 16 kHz.
            **kwargs: For the constructor, such as `augmentation`.
        """
        from kseq.models.speech_presets import recognizer_for  # It imports the subclasses.

        design = architecture, size, tokenizer, vocabulary_size, sample_rate, dropout
        return recognizer_for(clips, texts, *design, **kwargs)

    def fit(
        self,
        *args: Any,
        batch_seconds: float | None = None,
        patience: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """As `TaskModel.fit`, but with no early stop by default.

        Most of a recogniser's gain comes late, as the learning rate falls. `batch_seconds` is
        the sound in a batch, 60 by default. `batch_tokens` says the same, at 50 to a second.
        """
        if batch_seconds is not None:
            kwargs["batch_tokens"] = round(batch_seconds * TOKENS_A_SECOND)
        return super().fit(*args, patience=patience, **kwargs)

    def feed(self, x: Any, y: Any, batching: Batching, steps: int | None = None) -> Feed:
        if is_dataset(x):
            raise ValueError(
                "Give lists of clips and texts. Files are read only as they are needed."
            )
        augmentation = self.augmentation if batching.training else None
        examples = usable_examples(x, y, self._fault)
        return SpeechFeed(examples, self.sample_rate, self._collate, batching, augmentation)

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        with warnings.catch_warnings(action="ignore"):  # `feed` names those that it skips.
            clips, texts, *_ = zip(*usable_examples(x, y, self._fault), strict=True)
        return lambda: text_scores(self.predict(clips), texts)

    def preprocess(self, clips: Any, texts: Any) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        examples = usable_examples(clips, texts, self._fault)
        sounds = [read_audio(example.clip, self.sample_rate) for example in examples]
        return self._collate(sounds, [example.text for example in examples], None)

    def _fault(self, example: Example) -> str | None:
        """Why the model cannot learn from `example`, if so."""
        raise NotImplementedError

    def _collate(
        self, sounds: list[np.ndarray], texts: list[str], shape: tuple[int, int] | None
    ) -> Arrays:
        raise NotImplementedError

    def graphs(self, search: Any) -> dict[str, Callable[..., dict[str, Tensor]]]:
        """The functions behind `run` and the exported file, by the names of their signatures."""
        raise NotImplementedError

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        self.ensure_built()
        function = self.graphs(self.search)[signature]
        graph = self._graph((signature, self.search), lambda named: function(**named))
        if "length" in inputs and needs_static_shapes():  # So that few shapes are compiled.
            (name,) = {"audio", "log_probabilities"} & set(inputs)
            room = [(0, 0)] * inputs[name].ndim
            room[1] = (0, bucket_length(inputs["length"][0]) - inputs[name].shape[1])
            inputs[name] = np.pad(inputs[name], room)
        return dict(graph(inputs))

    @contextmanager
    def searching(self, search: Any) -> Iterator[None]:
        """Use another search for a while."""
        own, self.search = self.search, search
        try:
            yield
        finally:
            self.search = own

    def _graph_settings(self) -> Any:
        return self.search

    def get_config(self) -> Config:
        augmentation = self.augmentation and asdict(self.augmentation)
        parts = {name: getattr(self, name) for name in _PARTS if hasattr(self, name)}
        return {
            **super().get_config(),
            **keras.saving.serialize_keras_object(parts),
            "tokenizer": self.tokenizer.get_config(),
            "augmentation": augmentation,
        }

    @classmethod
    def from_config(cls, config: Config) -> Any:
        return cls(**cls._arguments(config, tokenizer=Tokenizer.from_config(config["tokenizer"])))

    @staticmethod
    def _arguments(config: Config, **objects: Any) -> Config:
        arguments = {name: value for name, value in config.items() if name != "format"}
        for name in sorted(_PARTS & config.keys()):  # All workers must make weights in one order.
            arguments[name] = keras.saving.deserialize_keras_object(config[name])
        augmentation = config["augmentation"] and Augmentation(**config["augmentation"])
        return arguments | {"augmentation": augmentation} | objects
