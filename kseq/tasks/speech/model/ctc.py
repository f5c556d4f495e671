"""The recogniser that streams."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape, bucket_length, pad
from kseq.data.batching.feeds import Arrays
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers.types import Shape, Tensor
from kseq.models.graphs import needs_static_shapes
from kseq.networks import SpeechFrontEnd, StreamingConvEncoder, StreamingEncoder
from kseq.objectives import Ctc, Objective
from kseq.search import CtcGreedy, CtcSearch
from kseq.search.ctc import BLANK, collapsed_best_path, phrase_scores
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import Example, stacked
from kseq.tasks.speech.data.streaming import CtcTranscriber, Framing
from kseq.tasks.speech.model.ctc_lengths import long_enough, too_long
from kseq.tasks.speech.model.recognizer import ARCHITECTURES, Recognizer
from kseq.training import Schedule

MAX_TRAINING_SECONDS = 300
_UTTERANCE_FRAMES = 750  # 30 seconds.


@keras.saving.register_keras_serializable("kseq")
class CtcRecognizer(CtcTranscriber, Recognizer):
    """Scores a token or a blank every 40 ms, and so can write while one speaks (Graves 2006).

    A call takes `(waveforms (batch, samples), lengths (batch,))`, padded with zeros, and returns
    logits `(batch, frames, vocabulary)`. `Recognizer.for_data` makes one for a corpus.

    Args:
        front_end: Turns the waveform into vectors.
        encoder: Reads them as they come.
        tokenizer: Its pad id is the blank.
        chunk_frames: The frames that the exported file reads in a call.
        search: What ended utterances get; `CtcGreedy()` if None. Partial results are greedy.
        augmentation: What `fit` does to the sound, or None.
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
        **kwargs: Any,
    ) -> None:
        super().__init__(augmentation, **kwargs)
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
        """How many of each row's logits are real."""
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
        """The last samples, the greedy path's last step, and the encoder's own."""
        return [(self.front_end.context,), (1,), *self.encoder.state_shapes()]

    def most_samples_a_call(self) -> int:
        return self.framing.chunk_samples * (1 if needs_static_shapes() else _UTTERANCE_FRAMES)

    def graphs(self, search: Any) -> dict[str, Callable[..., dict[str, Tensor]]]:
        if not isinstance(search, CtcSearch):
            raise TypeError(f"search is kseq.search.CtcGreedy() or CtcBeam(), not {search!r}.")
        return {"stream": self._stream, "search": partial(_search, search), "match": _match}

    def _stream(self, audio: Tensor, state: Tensor) -> dict[str, Tensor]:
        shapes = self._state_shapes()
        parts = ops.split(state, np.cumsum([*map(math.prod, shapes)])[:-1].tolist(), axis=1)
        earlier, previous, *encoder_state = (
            ops.reshape(part, (1, *shape)) for part, shape in zip(parts, shapes, strict=True)
        )
        sound = ops.concatenate([earlier, audio], axis=1)
        encoded, encoder_state = self.encoder.stream(self.front_end(sound), encoder_state)
        log_probabilities = ops.log_softmax(self.scores(encoded))
        tokens, last = collapsed_best_path(log_probabilities[0], ops.cast(previous[0], "int32"))
        kept = [sound[:, -self.front_end.context :], ops.cast(last, "float32"), *encoder_state]
        return {
            "tokens": tokens[None],
            "log_probabilities": log_probabilities,
            "next_state": ops.concatenate([ops.reshape(part, (1, -1)) for part in kept], axis=1),
        }

    def _fault(self, example: Example) -> str | None:
        if example.seconds > MAX_TRAINING_SECONDS:
            return f"last over {MAX_TRAINING_SECONDS} seconds"
        return too_long(self.front_end, self.tokenizer.encode(example.text), example.seconds)

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
        ids = [self.tokenizer.encode(text) for text in texts]
        sounds = long_enough(self.front_end, sounds, ids)
        longest = max(1, *map(len, ids))
        room = (shape[0], bucket_length(longest)) if shape else (len(ids), longest)
        return stacked(sounds, shape), pad(ids, BLANK, room)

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
    spelt = search(log_probabilities[0], length[0])
    return {name: value[None] for name, value in spelt._asdict().items()}


def _match(log_probabilities: Tensor, length: Tensor, phrases: Tensor) -> dict[str, Tensor]:
    return {"scores": phrase_scores(log_probabilities[0], length[0], phrases[0])[None]}


def _for_corpus(
    front_end: SpeechFrontEnd,
    tokenizer: Tokenizer,
    examples: Sequence[Example],
    layers: int,
    dropout: float,
    **settings: Any,
) -> CtcRecognizer:
    encoder = StreamingConvEncoder(front_end.units, layers, dropout=dropout)
    return CtcRecognizer(front_end, encoder, tokenizer, **settings)


ARCHITECTURES["ctc"] = _for_corpus
