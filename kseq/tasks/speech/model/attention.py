"""The speech recogniser with an attention decoder."""

import math
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.feeds import Arrays, teacher_forcing_batch
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.generator import ConditionalGenerator
from kseq.networks import (
    Decoder,
    Encoder,
    SpeechFrontEnd,
    StreamingConvEncoder,
    StreamingEncoder,
    VoiceDetector,
)
from kseq.objectives.ctc import ctc_loss
from kseq.search import Beam, Scorer, Search
from kseq.search.base import log_softmax
from kseq.search.ctc_prefix import CtcPrefixScores
from kseq.tasks.speech.data.audio import read_audio
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import Example, pad_waveforms
from kseq.tasks.speech.data.transcriber import AttentionTranscriber, audio_inputs, best_tokens
from kseq.tasks.speech.model.ctc_lengths import ctc_skip_reason, pad_for_ctc
from kseq.tasks.speech.model.guided_attention import alignment_loss
from kseq.tasks.speech.model.monotonic import MonotonicAttention, MonotonicDecoder
from kseq.tasks.speech.model.recognizer import ARCHITECTURES, Graph, Recognizer
from kseq.training import Schedule
from kseq.training.devices import replicas_of

MAX_SECONDS = 60
BATCH_SECONDS = 30  # A decoder needs many updates before it starts to listen.
_ATTENTION_UNITS = 32  # Attention computes this many numbers for every pair of a token and a frame.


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
            It teaches the encoder what is said (Kim et al. 2017). With 0 the model has no CTC
            head, and the next two settings do nothing.
        ctc_search_weight: The share of the CTC head in each token's score in a search (Watanabe
            et al. 2017). With 0 the decoder searches alone. It can be changed after training.
        alignment_weight: The weight of a loss that draws attention to where the CTC head hears
            each token. It applies to a decoder with `logits_and_attention`, as a recurrent one.
        token_dropout: The share of the decoder's input tokens that training hides, so that the
            decoder must listen, and cannot recite the training texts.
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
        "ctc_search_weight",
        "alignment_weight",
        "token_dropout",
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
        ctc_weight: float = 1.0,
        ctc_search_weight: float = 0.7,
        alignment_weight: float = 0.5,
        token_dropout: float = 0.2,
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
        if not (0 <= ctc_search_weight <= 1 and alignment_weight >= 0 and 0 <= token_dropout < 1):
            raise ValueError(
                "Expected 0 <= ctc_search_weight <= 1, alignment_weight >= 0 and 0 <= "
                f"token_dropout < 1; got {ctc_search_weight}, {alignment_weight} and "
                f"{token_dropout}."
            )
        self.front_end, self.encoder, self.decoder = front_end, encoder, decoder
        self.tokenizer, self.special_ids = tokenizer, tokenizer.special_ids
        self.sample_rate = front_end.sample_rate
        self.ctc_weight, self.ctc_search_weight = ctc_weight, ctc_search_weight
        self.alignment_weight, self.token_dropout = alignment_weight, token_dropout
        self.input_dropout = keras.layers.Dropout(token_dropout, dtype="float32")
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
        if not training:
            return self.decoder(decoder_ids, memory, memory_mask=mask)
        targets = ops.pad(decoder_ids[:, 1:], ((0, 0), (0, 1)))
        # A hidden token is read as padding.
        kept = self.input_dropout(ops.ones_like(decoder_ids, "float32"), training=True) > 0
        is_start = ops.arange(ops.shape(decoder_ids)[1]) < 1
        decoder_ids = ops.where(kept | is_start, decoder_ids, self.special_ids.pad)
        if self.ctc_weight:
            ctc_logits = self.ctc_scores(memory)
            frames = ops.where(lengths > 0, ops.sum(ops.cast(mask, "int32"), axis=1), 0)
            self.add_loss(self.ctc_weight * ctc_loss(targets, ctc_logits, frames, 0, *weights))
        if not self._guides_attention():
            return self.decoder(decoder_ids, memory, memory_mask=mask, training=True)
        logits, attention = self.decoder.logits_and_attention(decoder_ids, memory, mask, True)
        row_weights = ops.cast(lengths > 0, "float32") * (weights[0] if weights else 1.0)
        loss = alignment_loss(attention, targets, ctc_logits, mask, row_weights)
        self.add_loss(self.alignment_weight * loss)
        return logits

    def _guides_attention(self) -> bool:
        """Returns whether training draws the decoder's attention to the CTC head's alignment."""
        has_attention = self.decoder.attends and hasattr(self.decoder, "logits_and_attention")
        return bool(self.ctc_weight and self.alignment_weight and has_attention)

    def scorer(self, *inputs: Tensor) -> Scorer:
        memory, mask = self.encode(*inputs)
        scorer = self.network_scorer(memory, mask)
        if not (self.ctc_weight and self.ctc_search_weight):
            return scorer
        return self._prefix_scores(memory, mask).joint_scorer(scorer, self.ctc_search_weight)

    def step_scores(self, inputs: Sequence[Tensor], expected: Tensor) -> Tensor:
        (memory, mask), decoder_ids = self.encode(inputs[0], inputs[1]), inputs[2]
        scores = log_softmax(self.decoder(decoder_ids, memory, memory_mask=mask))
        if not (self.ctc_weight and self.ctc_search_weight):
            return scores
        prefix_scores = self._prefix_scores(memory, mask)
        return prefix_scores.joint_step_scores(scores, decoder_ids, self.ctc_search_weight)

    def full_pass(self, inputs: tuple[np.ndarray, ...]) -> np.ndarray:
        """Returns `step_scores` for the arrays that a call takes, from a compiled graph."""
        graph = self._cached_graph("full pass", lambda arrays: self.step_scores(arrays, None))
        return np.asarray(graph(inputs))

    def _prefix_scores(self, memory: Tensor, mask: Tensor) -> CtcPrefixScores:
        ids = self.special_ids
        return CtcPrefixScores(self.ctc_scores(memory), mask, ids.start, ids.end)

    def fit(self, *args: Any, batch_seconds: float | None = None, **kwargs: Any) -> Any:
        """Trains the model as `Recognizer.fit` does, but with `batch_seconds` 30 by default."""
        if batch_seconds is None and kwargs.get("batch_tokens") is None:
            batch_seconds = BATCH_SECONDS * replicas_of(self).count
        return super().fit(*args, batch_seconds=batch_seconds, **kwargs)

    def graphs(self, search: object) -> dict[str, Graph]:
        search = self.resolve_search(search)
        return {"transcribe": lambda audio, length: self.search_batch(search, audio, length)}

    def _graph_settings(self) -> Any:
        return self.search, self.max_target_length, self.ctc_search_weight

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

    @classmethod
    def from_config(cls, config: Config) -> Self:
        # A model that was saved before these settings existed keeps its behaviour.
        absent = {"ctc_search_weight": 0.0, "alignment_weight": 0.0, "token_dropout": 0.0}
        return super().from_config({**absent, **config})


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
    units, size = front_end.units, tokenizer.vocabulary_size
    attention = MonotonicAttention(_ATTENTION_UNITS)
    encoder = StreamingConvEncoder(units, layers, lookahead=2, dropout=dropout)
    decoder = MonotonicDecoder(size, units, attention=attention, dropout=dropout)
    return AttentionRecognizer(front_end, encoder, decoder, tokenizer, **settings)


ARCHITECTURES["attention"] = _build_for_corpus
