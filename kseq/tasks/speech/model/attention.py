"""The speech recogniser with an attention decoder."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.feeds import Arrays, teacher_forcing_batch
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import LocationAwareAttention
from kseq.layers.types import Shape, Tensor
from kseq.models.generator import ConditionalGenerator
from kseq.networks import (
    Decoder,
    Encoder,
    RecurrentDecoder,
    SpeechFrontEnd,
    StreamingConvEncoder,
    StreamingEncoder,
    VoiceDetector,
)
from kseq.objectives.ctc import ctc_loss
from kseq.search import Beam, Search
from kseq.tasks.speech.data.audio import read_audio
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import Example, pad_waveforms
from kseq.tasks.speech.data.transcriber import AttentionTranscriber, audio_inputs, best_tokens
from kseq.tasks.speech.model.ctc_lengths import ctc_skip_reason, pad_for_ctc
from kseq.tasks.speech.model.recognizer import ARCHITECTURES, Graph, Recognizer
from kseq.training import Schedule

MAX_SECONDS = 60


@keras.saving.register_keras_serializable("kseq")
class AttentionRecognizer(AttentionTranscriber, Recognizer, ConditionalGenerator):
    """An encoder-decoder recogniser (Chan et al. 2016, "Listen, Attend and Spell").

    It reads a whole utterance before it decodes. A call takes `(waveforms (batch, samples),
    lengths (batch,), ids after the start id (batch, time))`, and returns logits `(batch, time,
    vocabulary)`. `Recognizer.for_data` builds one for a corpus.

    Args:
        front_end: The network that turns a waveform into one vector per frame.
        encoder: Any encoder, which reads those vectors.
        decoder: Any decoder, which reads the encoder's output.
        tokenizer: The tokenizer of the texts.
        ctc_weight: The weight of an auxiliary CTC loss on the encoder's output, or 0 for none.
            It teaches attention to move forward (Kim et al. 2017).
        max_seconds: The most sound to read at once. A longer recording is cut at its pauses.
        max_target_length: The most tokens to generate for that much sound.
        search: The search that decodes, or None for `Beam()`.
        augmentation: The random changes that `fit` makes to the clips, or None.
        detector: The voice detector, or None to take all that is audible for speech.
        **kwargs: Arguments for `keras.Model`, such as `name`.
    """

    saved_parts = (
        "front_end",
        "encoder",
        "decoder",
        "search",
        "ctc_weight",
        "max_seconds",
        "max_target_length",
    )

    def __init__(
        self,
        front_end: SpeechFrontEnd,
        encoder: Encoder,
        decoder: Decoder,
        tokenizer: Tokenizer,
        *,
        ctc_weight: float = 0.5,
        max_seconds: float = 20,
        max_target_length: int = 512,
        search: Search | None = None,
        augmentation: Augmentation | None = Augmentation(),
        detector: VoiceDetector | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(augmentation, detector, **kwargs)
        if not (1 <= max_seconds <= MAX_SECONDS and ctc_weight >= 0):
            raise ValueError(
                f"max_seconds must be 1 to {MAX_SECONDS}, and ctc_weight at least 0; "
                f"got {max_seconds} and {ctc_weight}."
            )
        self.front_end, self.encoder, self.decoder = front_end, encoder, decoder
        self.tokenizer, self.special_ids = tokenizer, tokenizer.special_ids
        self.sample_rate = front_end.sample_rate
        self.ctc_weight = ctc_weight
        self.max_seconds, self.max_target_length = max_seconds, max_target_length
        self.search = search or Beam()
        if ctc_weight:
            self.ctc_scores = keras.layers.Dense(tokenizer.vocabulary_size, dtype=self.dtype_policy)

    @property
    def max_samples(self) -> int:  # type: ignore[override]
        return round(self.max_seconds * self.sample_rate)

    def build(self, input_shape: Shape | None = None) -> None:
        vectors = self.front_end(keras.KerasTensor((None, None)))
        memory = self.encoder(vectors, mask=keras.KerasTensor((None, None), "bool"))
        self._build_decoder(memory.shape)
        if self.ctc_weight:
            self.ctc_scores.build(memory.shape)

    def encode(
        self, audio: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the encoder's output for zero-padded waveforms, and its mask."""
        delay = self.encoder.delay if isinstance(self.encoder, StreamingEncoder) else 0
        vectors = self.front_end.encode_clips(audio, extra=delay + 1, training=training)
        positions = ops.arange(ops.shape(vectors)[1])
        mask = positions <= self.front_end.count_frames(lengths)[:, None] + delay
        memory = self.encoder(vectors, mask=mask, training=training)
        return memory[:, delay:], self.encoder.compute_mask(vectors, mask)[:, delay:]

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        audio, lengths, decoder_ids, *weights = inputs
        memory, mask = self.encode(audio, lengths, training)
        if self.ctc_weight and training:
            targets = ops.pad(decoder_ids[:, 1:], ((0, 0), (0, 1)))
            frames = ops.where(lengths > 0, ops.sum(ops.cast(mask, "int32"), axis=1), 0)
            loss = ctc_loss(targets, self.ctc_scores(memory), frames, 0, *weights)
            self.add_loss(self.ctc_weight * loss)
        return self.decoder(decoder_ids, memory, memory_mask=mask, training=training)

    def graphs(self, search: object) -> dict[str, Graph]:
        search = self.resolve_search(search)
        return {"transcribe": lambda audio, length: self.search_batch(search, audio, length)}

    def _graph_settings(self) -> Any:
        return self.search, self.max_target_length

    def plot_attention(self, clip: Any) -> Any:
        """Draws each token's attention over the clip's spectrogram.

        Args:
            clip: The path of a recording, or a pair `(samples, rate)`.

        Returns:
            A Matplotlib figure.
        """
        from kseq.tasks.speech.data.plot import draw_attention

        sound = read_audio(clip, self.sample_rate)
        if not self.decoder.attends or not self.front_end.context < len(sound) <= self.max_samples:
            raise ValueError(
                f"The plot needs a decoder that attends, and 0.1 to {self.max_seconds} s of sound."
            )
        outputs = self.run("transcribe", **audio_inputs(sound))
        tokens = best_tokens(outputs)
        spectrogram = ops.convert_to_numpy(self.front_end.log_mel(sound[None]))[0]
        attention = outputs["attention"][0, 0, : len(tokens), : outputs["source_length"][0]]
        seconds = len(sound) / self.sample_rate
        return draw_attention(spectrogram, attention, self.tokenizer.pieces(tokens), seconds)

    def _skip_reason(self, example: Example) -> str | None:
        ids = self.tokenizer.encode(example.text)
        if example.seconds > self.max_seconds or len(ids) > self.max_target_length:
            return f"exceed {self.max_seconds} seconds or {self.max_target_length} tokens"
        return ctc_skip_reason(self.front_end, ids, example.seconds) if self.ctc_weight else None

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
        ids = [self.tokenizer.encode(text) for text in texts]
        sounds = pad_for_ctc(self.front_end, sounds, ids)
        special = self.tokenizer.special_ids
        decoder_ids, targets = teacher_forcing_batch([special.start], ids, special, shape)
        return (*pad_waveforms(sounds, shape), decoder_ids), targets

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.06 / self.decoder.units**0.5)


def _build_for_corpus(
    front_end: SpeechFrontEnd,
    tokenizer: Tokenizer,
    examples: Sequence[Example],
    layers: int,
    dropout: float,
    **settings: Any,
) -> AttentionRecognizer:
    """Builds the model for the architecture "attention", with limits that suit `examples`."""
    # Attention fails on clips that are much longer than those it was trained on.
    seconds = 1.5 * np.quantile([example.seconds for example in examples], 0.999)
    tokens = 3 * max(len(tokenizer.encode(example.text)) for example in examples)
    settings.setdefault("max_seconds", min(math.ceil(seconds), MAX_SECONDS))
    settings.setdefault("max_target_length", int(np.clip(tokens, 32, 2048)))
    units, size, attention = front_end.units, tokenizer.vocabulary_size, LocationAwareAttention()
    encoder = StreamingConvEncoder(units, layers, lookahead=2, dropout=dropout)
    decoder = RecurrentDecoder(size, units, attention=attention, dropout=dropout)
    return AttentionRecognizer(front_end, encoder, decoder, tokenizer, **settings)


ARCHITECTURES["attention"] = _build_for_corpus
