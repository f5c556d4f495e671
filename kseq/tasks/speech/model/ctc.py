"""The streaming speech recogniser, trained with connectionist temporal classification (CTC)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape, bucket_length, pad
from kseq.data.batching.feeds import Arrays, Batching, Feed, Weights
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import SpecAugment
from kseq.layers.types import Shape, Tensor
from kseq.models.graphs import needs_static_shapes
from kseq.networks import SpeechFrontEnd, StreamingConvEncoder, StreamingEncoder, VoiceDetector
from kseq.objectives import Ctc, Objective
from kseq.search import CtcGreedy, CtcSearch
from kseq.search.ctc import BLANK, collapsed_best_path, phrase_scores
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import Example, SpeechFeed, pad_waveforms
from kseq.tasks.speech.data.nonwords import are_commands
from kseq.tasks.speech.data.steps.ctc_scoring import Framing
from kseq.tasks.speech.data.streaming import CtcTranscriber
from kseq.tasks.speech.model.ctc_lengths import ctc_skip_reason, pad_for_ctc
from kseq.tasks.speech.model.detection import is_deaf_to
from kseq.tasks.speech.model.recognizer import ARCHITECTURES, Graph, Recognizer
from kseq.training import Schedule

MAX_TRAINING_SECONDS = 300
_UTTERANCE_FRAMES = 750  # 30 seconds.
_UNKNOWN_WORD = "\uffff"  # Not a character, so no transcript has it.
_NONWORDS = 0.6


@keras.saving.register_keras_serializable("kseq")
class CtcRecognizer(CtcTranscriber, Recognizer):
    """A streaming recogniser, which scores a token or a blank every 40 ms (Graves 2006).

    A call takes `(waveforms (batch, samples), lengths (batch,))`, padded with zeros, and returns
    logits `(batch, frames, vocabulary)`. `Recognizer.for_data` builds one for a corpus.

    Args:
        front_end: The network that turns a waveform into one vector per frame.
        encoder: The network that encodes those vectors as they arrive.
        tokenizer: The tokenizer of the texts. Its pad id is the CTC blank.
        chunk_frames: The number of frames that the exported file reads in one call.
        search: The search for utterances that have ended, or None for `CtcGreedy()`. Partial
            results are always greedy.
        augmentation: The random changes that `fit` makes to the clips, or None.
        detector: The voice detector, or None to take all that is audible for speech.
        **kwargs: Arguments for `keras.Model`, such as `name`.
    """

    saved_parts = ("front_end", "encoder", "search", "chunk_frames")

    def __init__(
        self,
        front_end: SpeechFrontEnd,
        encoder: StreamingEncoder,
        tokenizer: Tokenizer,
        *,
        chunk_frames: int = 4,
        search: CtcSearch | None = None,
        augmentation: Augmentation | None = Augmentation(),
        detector: VoiceDetector | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(augmentation, detector, **kwargs)
        if not isinstance(encoder, StreamingEncoder):
            raise ValueError(f"A {type(encoder).__name__} cannot stream. Give a StreamingEncoder.")
        if not 1 <= chunk_frames <= _UTTERANCE_FRAMES:
            raise ValueError(f"chunk_frames must be 1 to {_UTTERANCE_FRAMES}, not {chunk_frames}.")
        self.front_end, self.encoder, self.tokenizer = front_end, encoder, tokenizer
        self.sample_rate = front_end.sample_rate
        self.chunk_frames = chunk_frames
        self.search = search or CtcGreedy()
        self.scores = keras.layers.Dense(tokenizer.vocabulary_size, dtype=self.dtype_policy)

    def build(self, input_shape: Shape | None = None) -> None:
        encoded = self.encoder(self.front_end(keras.KerasTensor((None, None))))
        self.scores.build(encoded.shape)

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        vectors = self.front_end.encode_clips(inputs[0], self.encoder.delay, training)
        return ops.cast(self.scores(self.encoder(vectors, training=training)), "float32")

    def frame_counts(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Returns the number of frames in each row's logits that are not padding."""
        lengths = inputs[1]
        return ops.where(lengths > 0, self.front_end.count_frames(lengths) + self.encoder.delay, 0)

    @property
    def framing(self) -> Framing:  # type: ignore[override]
        self.ensure_built()
        return Framing(
            frame_samples=self.front_end.frame_samples,
            chunk_frames=self.chunk_frames,
            delay_frames=self.encoder.delay,
            max_frames=_UTTERANCE_FRAMES,
            state_size=sum(map(math.prod, self._state_shapes())),
        )

    def _state_shapes(self) -> list[tuple[int, ...]]:
        """Returns the state's shapes: the last samples, the last greedy step, the encoder's."""
        return [(self.front_end.context,), (1,), *self.encoder.state_shapes()]

    def max_chunks_per_call(self) -> int:
        return 1 if needs_static_shapes() else -(-_UTTERANCE_FRAMES // self.chunk_frames)

    def graphs(self, search: object) -> dict[str, Graph]:
        if not isinstance(search, CtcSearch):
            raise TypeError(f"search is kseq.search.CtcGreedy() or CtcBeam(), not {search!r}.")
        return {"stream": self._stream, "search": partial(_search, search), "match": _match}

    def _stream(self, audio: Tensor, state: Tensor) -> dict[str, Tensor]:
        """Returns a chunk's greedy tokens and log-probabilities, and the next flat state."""
        shapes = self._state_shapes()
        parts = ops.split(state, np.cumsum([*map(math.prod, shapes)])[:-1].tolist(), axis=1)
        arrays = [ops.reshape(part, (1, *shape)) for part, shape in zip(parts, shapes, strict=True)]
        context, previous, *encoder_state = arrays
        sound = ops.concatenate([context, audio], axis=1)
        encoded, encoder_state = self.encoder.stream(self.front_end(sound), encoder_state)
        log_probabilities = ops.log_softmax(self.scores(encoded))
        tokens, last = collapsed_best_path(log_probabilities[0], ops.cast(previous[0], "int32"))
        parts = [sound[:, -self.front_end.context :], ops.cast(last, "float32"), *encoder_state]
        state = ops.concatenate([ops.reshape(part, (1, -1)) for part in parts], axis=1)
        return {"tokens": tokens[None], "log_probabilities": log_probabilities, "next_state": state}

    def _skip_reason(self, example: Example) -> str | None:
        if example.seconds > MAX_TRAINING_SECONDS:
            return f"last over {MAX_TRAINING_SECONDS} seconds"
        return ctc_skip_reason(self.front_end, self.tokenizer.encode(example.text), example.seconds)

    def batches(self, examples: Sequence[Example], weights: Weights, batching: Batching) -> Feed:
        augment, rate = self.augmentation if batching.training else None, self.sample_rate
        return SpeechFeed(examples, rate, self._collate, batching, augment, weights, _UNKNOWN_WORD)

    def _encode_text(self, text: str) -> list[int]:
        """Returns the ids of `text`. A made-up word is the unknown token, which spells nothing."""
        first, *rest = (self.tokenizer.encode(part.strip()) for part in text.split(_UNKNOWN_WORD))
        return first + [token for ids in rest for token in (self.tokenizer.piece_id("<unk>"), *ids)]

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
        ids = [self._encode_text(text) for text in texts]
        sounds = pad_for_ctc(self.front_end, sounds, ids)
        longest = max(1, *map(len, ids))
        target_shape = (shape[0], bucket_length(longest)) if shape else (len(ids), longest)
        return pad_waveforms(sounds, shape), pad(ids, BLANK, target_shape)

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, BLANK), "float32")

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        if loss is not None or kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise ValueError(
                "Keras's losses and metrics need a target for each frame, and CTC has none. "
                "Give an objective, and score with kseq.evaluation.evaluate_speech."
            )
        super().compile(optimizer, **kwargs)

    def default_objective(self, loss: Any) -> Objective:
        return Ctc()

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.06 / self.front_end.units**0.5)


def _search(search: CtcSearch, log_probabilities: Tensor, length: Tensor) -> dict[str, Tensor]:
    """Returns the result of `search` on the first `length` frames of one utterance."""
    result = search(log_probabilities[0], length[0])
    return {name: value[None] for name, value in result._asdict().items()}


def _match(log_probabilities: Tensor, length: Tensor, phrases: Tensor) -> dict[str, Tensor]:
    """Returns the log-probability that one utterance is each of `phrases`."""
    return {"scores": phrase_scores(log_probabilities[0], length[0], phrases[0])[None]}


def _build_for_corpus(
    front_end: SpeechFrontEnd,
    tokenizer: Tokenizer,
    examples: Sequence[Example],
    layers: int,
    dropout: float,
    **settings: Any,
) -> CtcRecognizer:
    """Builds the model that `Recognizer.for_data` returns for the architecture "ctc"."""
    if "augmentation" not in settings and tokenizer.kind == "word" and _are_commands(examples):
        settings["augmentation"] = Augmentation(nonwords=_NONWORDS)
    if settings.get("augmentation") and settings["augmentation"].nonwords:
        # A wide mask would hide the one sound in which a made-up word differs from a command.
        sizes = front_end.sample_rate, front_end.units, front_end.filters
        front_end = SpeechFrontEnd(*sizes, SpecAugment(0.04, 4, 0.08, 4))
    encoder = StreamingConvEncoder(front_end.units, layers, dropout=dropout)
    return CtcRecognizer(front_end, encoder, tokenizer, **settings)


def _are_commands(examples: Sequence[Example]) -> bool:
    """Returns whether the clips are spoken commands. A tone that is reversed is still that tone."""
    clips, texts, *_ = zip(*examples, strict=True)
    rows = Recognizer.read_rows([*clips], [*texts])
    return are_commands(texts) and not is_deaf_to(VoiceDetector(), rows)


ARCHITECTURES["ctc"] = _build_for_corpus
