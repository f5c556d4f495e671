"""What the three kinds of speech recogniser share."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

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
from kseq.networks import SpeechFrontEnd
from kseq.tasks.speech.data.audio import read_audio
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import TOKENS_A_SECOND, Example, SpeechFeed, usable_clips
from kseq.tasks.speech.data.transcriber import Transcriber


class Size(NamedTuple):
    units: int
    filters: int
    layers: int


SIZES = {"tiny": Size(80, 24, 6), "small": Size(144, 32, 10), "base": Size(320, 64, 14)}

ARCHITECTURES: dict[str, Callable[..., Any]] = {}
"""The function that `for_data` calls for each architecture. Each subclass's module adds its own."""


class Recognizer(Transcriber, TaskModel):
    """A model that takes waveforms and writes text. `for_data` makes one.

    `fit(clips, texts)`, `predict` and `transcribe` take lists of clips: paths of WAV, FLAC, MP3
    or OGG files, or pairs `(samples, rate)`.

    Attributes:
        search: What `predict`, `transcribe` and export use.
        augmentation: What `fit` does to the sound, or None.
    """

    has_classes = True  # As commands are.
    stream_window = 512  # A dataset may hold the sound itself.

    tokenizer_class: ClassVar[type[Tokenizer | BytePairTokenizer]] = Tokenizer

    search: Any

    def __init__(self, augmentation: Augmentation | None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)  # Half precision is too coarse for a waveform.
        self.augmentation = augmentation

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
        """An untrained model whose vocabulary, rate and limits suit these clips and their texts.

        Args:
            architecture: "ctc" for a `CtcRecognizer`, which streams, or "attention" for an
                `AttentionRecognizer`.
            size: "tiny", "small" or "base".
            tokenizer: "character", "subword" or "word", which also serves phonemes with spaces
                between. "auto" takes words if there are few, and otherwise characters.
            vocabulary_size, min_rows: See `Tokenizer.learn`.
            sample_rate: The model's. By default 8 kHz if most clips have no more, or else 16 kHz.
            **kwargs: For the constructor, such as `augmentation`.
        """
        if architecture not in ARCHITECTURES:
            raise ValueError(f"architecture is one of ctc, attention; got {architecture!r}.")
        if size not in SIZES:
            raise ValueError(f"size is one of {', '.join(SIZES)}; got {size!r}.")
        skipped = Skipped("clip", tolerance=1.0, quiet=True)  # `fit` judges what is skipped.
        rows = Recognizer.read_rows(*Recognizer.as_lists(clips, texts))
        examples = [example for _, example in skipped.counting(usable_clips(rows, skipped))]
        texts = [example.text for example in examples]
        kind = _kind(texts) if tokenizer == "auto" else tokenizer
        learnt = Tokenizer.learn(texts, kind, vocabulary_size, min_rows=min_rows)
        narrow = statistics.median(example.rate for example in examples) <= 8000
        units, filters, layers = SIZES[size]
        front_end = SpeechFrontEnd(sample_rate or (8000 if narrow else 16000), units, filters)
        model = ARCHITECTURES[architecture](front_end, learnt, examples, layers, dropout, **kwargs)
        model.ensure_built()
        return model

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

    def encode_rows(self, rows: Iterable[Row], skipped: Skipped) -> Iterator[tuple[Row, Example]]:
        return usable_clips(rows, skipped, self._fault)

    def batches(self, examples: Sequence[Example], weights: Weights, batching: Batching) -> Feed:
        augmentation = self.augmentation if batching.training else None
        return SpeechFeed(
            examples, self.sample_rate, self._collate, batching, augmentation, weights
        )

    def output_scorer(self, x: Any, y: Any) -> Callable[[], TextScores]:
        examples = self.encode_all(x, y, tolerance=1.0, quiet=True)  # `feed` judges the skipped.
        clips, texts, *_ = zip(*examples, strict=True)
        return lambda: text_scores(allow_incomplete(self.predict, clips), texts)

    def preprocess(self, clips: Any, texts: Any) -> Arrays:
        """One padded batch `(inputs, expected ids)`, for a call or for `train_on_batch`."""
        examples = self.encode_all(clips, texts)
        sounds = [read_audio(example.clip, self.sample_rate) for example in examples]
        return self._collate(sounds, [example.text for example in examples], None)

    def _fault(self, example: Example) -> str | None:
        """Why the model cannot learn from `example`, if so, as `Skipped.add` takes it."""
        raise NotImplementedError

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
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
        return {
            **super().get_config(),
            "tokenizer": self.tokenizer.get_config(),
            "augmentation": augmentation,
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        tokenizer = cls.tokenizer_class.from_config(config["tokenizer"])
        augmentation = config["augmentation"] and Augmentation(**config["augmentation"])
        return super().from_config({**config, "tokenizer": tokenizer, "augmentation": augmentation})


def _kind(texts: list[str]) -> str:
    """Words, if they are few and each is said often: commands, digits or phonemes."""
    words = Counter(word for text in texts for word in text.split())
    return "word" if len(words) <= 500 and words.total() >= 10 * len(words) else "character"
