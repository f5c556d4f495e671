"""Whisper, in kseq's own networks."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kseq.data.batching.batcher import BatchShape
from kseq.data.batching.feeds import Arrays, teacher_forced
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.data.tokenizers.tokenizer import SpecialIds
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.generator import ConditionalGenerator
from kseq.networks import Decoder, Encoder, WhisperFrontEnd
from kseq.objectives import Likelihood, Objective, TokenLoss
from kseq.search import Beam, Scorer, Search
from kseq.tasks.speech.data.augmentation import Augmentation
from kseq.tasks.speech.data.feed import Example, stacked
from kseq.tasks.speech.data.whisper import (
    MAX_NEW_TOKENS,
    MAX_SAMPLES,
    SAMPLE_RATE,
    WhisperIds,
    WhisperTranscriber,
)
from kseq.tasks.speech.model.recognizer import Recognizer
from kseq.tasks.speech.model.whisper_rules import with_rules
from kseq.training import Schedule


@keras.saving.register_keras_serializable("kseq")
class Whisper(WhisperTranscriber, Recognizer, ConditionalGenerator):
    """Transcribes and translates many languages (Radford et al. 2022). `import_model` makes one.

    A call takes `(16 kHz waveforms (batch, samples), lengths (batch,), ids (batch, time))`, and
    returns the logits `(batch, time, vocabulary)` of what follows each id.

    Args:
        front_end, encoder, decoder, tokenizer, ids: The checkpoint's.
        language: The code of what is spoken, or None to detect it. `fit` needs one.
        full_window: Whether a short clip is padded to 30 s, as in training. It is then exactly
            the published model, and several times slower. See `WhisperFrontEnd`.
        search: By default a beam of 5.
        augmentation: What `fit` does to the sound, or None.
    """

    saved_parts = ("front_end", "encoder", "decoder", "search", "language", "full_window")
    tokenizer_class = BytePairTokenizer
    max_target_length = MAX_NEW_TOKENS

    def __init__(
        self,
        front_end: WhisperFrontEnd,
        encoder: Encoder,
        decoder: Decoder,
        tokenizer: BytePairTokenizer,
        ids: WhisperIds,
        *,
        language: str | None = None,
        full_window: bool = False,
        search: Search | None = None,
        augmentation: Augmentation | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(augmentation, **kwargs)
        self.front_end, self.encoder, self.decoder = front_end, encoder, decoder
        self.tokenizer, self.ids = tokenizer, ids
        self.special_ids = SpecialIds(pad=ids.pad, start=ids.pad, end=ids.end)
        self.language = language
        self.full_window = full_window
        self.search = search or Beam(5, length_ratio=0.1)  # Five tokens a second.

    @property
    def language(self) -> str | None:
        return self._language

    @language.setter
    def language(self, code: str | None) -> None:
        self.ids.opening(code)  # Refuses an unknown one.
        self._language = code.lower() if code and code.lower() != "auto" else None

    def build(self, input_shape: Shape | None = None) -> None:
        audio, lengths = keras.KerasTensor((None, None)), keras.KerasTensor((None,), "int32")
        memory = self.encoder(self.front_end(audio, lengths)[0])
        self._build_decoder(memory.shape)

    def encode(
        self, audio: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The memory of padded waveforms, and how many frames each of its places stands for."""
        vectors, counts = self.front_end(audio, lengths, full_window=self.full_window)
        memory = self.encoder(vectors, mask=counts, training=training)
        if not self.full_window:
            memory = self.front_end.with_stored_silence(memory, lengths)
        return memory, counts

    def graphs(self, search: Any) -> dict[str, Callable[..., dict[str, Tensor]]]:
        search = self.checked_search(search)

        def transcribe(
            audio: Tensor, length: Tensor, opening: Tensor, opening_length: Tensor
        ) -> dict[str, Tensor]:
            return self.search_arrays(search, audio, length, opening, opening_length)

        return {"transcribe": transcribe}

    def scorer(self, *inputs: Tensor) -> Scorer:
        audio, length, opening, opening_length = inputs
        scorer = super().scorer(audio, length)
        # To a search, the source is the sound, without the silence after it.
        places = ops.arange(ops.shape(scorer.source_mask)[1])
        scorer = replace(scorer, source_mask=places <= length[:, None] // (SAMPLE_RATE // 50))
        return with_rules(scorer, self.ids, opening[0], opening_length[0])

    def _graph_settings(self) -> Any:
        return self.search, self.full_window

    def _fault(self, example: Example) -> str | None:
        if self.language is None and self.ids.languages:
            raise ValueError(
                "Whisper must be told the texts' language. Set its language, or give --language."
            )
        too_long = len(self._encoded(example.text)) > MAX_NEW_TOKENS
        if too_long or example.seconds > MAX_SAMPLES / SAMPLE_RATE:
            return f"exceed 30 seconds or {MAX_NEW_TOKENS} tokens"
        return None

    def _encoded(self, text: str) -> list[int]:
        return self.tokenizer.encode(text and f" {text}")

    def _collate(self, sounds: list[np.ndarray], texts: list[str], shape: BatchShape) -> Arrays:
        if any(len(sound) > MAX_SAMPLES + 1 for sound in sounds):
            raise ValueError("Augmentation made a clip longer than 30 s. Lower speed or joining.")
        opening, targets = self.ids.opening(self.language), [*map(self._encoded, texts)]
        given, expected = teacher_forced(opening, targets, self.special_ids, shape)
        return (*stacked(sounds, shape), given), expected

    def default_objective(self, loss: Any) -> Objective:
        # Smoothing would teach it to say each of 50,000 tokens now and then.
        return Likelihood(label_smoothing=0) if loss is None else TokenLoss(loss)

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return keras.optimizers.Adam(beta_2=0.98, global_clipnorm=1.0)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.015 / self.decoder.units, warmup_steps=20)

    def get_config(self) -> Config:
        return {**super().get_config(), "ids": asdict(self.ids)}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config({**config, "ids": WhisperIds(**config["ids"])})
