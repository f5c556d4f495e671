"""Whisper, in kseq's own networks."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.data import SpecialIds
from kseq.data.byte_pairs import BytePairTokenizer
from kseq.data.feeds import Arrays, teacher_forced
from kseq.data.speech import Augmentation
from kseq.data.speech.feed import Example, stacked
from kseq.data.speech.whisper import (
    MAX_NEW_TOKENS,
    MAX_SAMPLES,
    SAMPLE_RATE,
    WhisperIds,
    WhisperTranscriber,
)
from kseq.layers.types import Config, Shape, Tensor
from kseq.models.decoding import checked_search, decoder_scorer, named_arrays
from kseq.models.export_plan import ExportPlan
from kseq.models.recognizer import Recognizer
from kseq.models.speech_export import whisper_plan
from kseq.models.whisper_rules import with_rules
from kseq.networks import Decoder, Encoder, WhisperFrontEnd
from kseq.objectives import Likelihood, Objective, TokenLoss
from kseq.search import Beam, Search
from kseq.training import Schedule


@keras.saving.register_keras_serializable("kseq")
class Whisper(WhisperTranscriber, Recognizer):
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

    @property
    def _special_ids(self) -> SpecialIds:
        return SpecialIds(pad=self.ids.pad, start=self.ids.pad, end=self.ids.end)

    def build(self, input_shape: Shape | None = None) -> None:
        audio, lengths = keras.KerasTensor((None, None)), keras.KerasTensor((None,), "int32")
        memory = self.encoder(self.front_end(audio, lengths)[0])
        if not self.decoder.built:
            self.decoder.build((None, None), memory.shape)

    def encode(
        self, audio: Tensor, lengths: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The memory of padded waveforms, and how many frames each of its places stands for."""
        vectors, counts = self.front_end(audio, lengths, full_window=self.full_window)
        memory = self.encoder(vectors, mask=counts, training=training)
        if not self.full_window:
            memory = self.front_end.with_stored_silence(memory, lengths)
        return memory, counts

    def call(self, inputs: tuple[Tensor, ...], training: bool = False) -> Tensor:
        audio, lengths, given = inputs[:3]
        memory, counts = self.encode(audio, lengths, training)
        return self.decoder(given, memory, memory_mask=counts, training=training)

    def graphs(self, search: Any) -> dict[str, Callable[..., dict[str, Tensor]]]:
        return {"transcribe": partial(self._search, checked_search(search, MAX_NEW_TOKENS))}

    def _search(
        self, search: Search, audio: Tensor, length: Tensor, opening: Tensor, opening_length: Tensor
    ) -> dict[str, Tensor]:
        memory, counts = self.encode(audio, length)
        scorer = decoder_scorer(self.decoder, memory, counts, self._special_ids, MAX_NEW_TOKENS)
        # To a search, the source is the sound, without the silence after it.
        heard = ops.arange(ops.shape(counts)[1]) <= length[:, None] // (SAMPLE_RATE // 50)
        scorer = with_rules(
            replace(scorer, source_mask=heard), self.ids, opening[0], opening_length[0]
        )
        return named_arrays(search(scorer), scorer)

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

    def _collate(
        self, sounds: list[np.ndarray], texts: list[str], shape: tuple[int, int] | None
    ) -> Arrays:
        if any(len(sound) > MAX_SAMPLES + 1 for sound in sounds):
            raise ValueError("Augmentation made a clip longer than 30 s. Lower speed or joining.")
        opening, targets = self.ids.opening(self.language), [*map(self._encoded, texts)]
        given, expected = teacher_forced(opening, targets, self._special_ids, shape)
        return (*stacked(sounds, shape), given), expected

    def target_weights(self, targets: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(targets, self.ids.pad), "float32")

    def default_objective(self, loss: Any) -> Objective:
        # Smoothing would teach it to say each of 50,000 tokens now and then.
        return Likelihood(label_smoothing=0) if loss is None else TokenLoss(loss)

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return keras.optimizers.Adam(beta_2=0.98, global_clipnorm=1.0)

    def default_schedule(self) -> Schedule:
        return Schedule(peak=0.015 / self.decoder.units, warmup_steps=20)

    def export_plan(self, search: Search | None = None) -> ExportPlan:  # type: ignore[override]
        return whisper_plan(self, search or self.search)

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "ids": asdict(self.ids),
            "language": self.language,
            "full_window": self.full_window,
        }

    @classmethod
    def from_config(cls, config: Config) -> Any:
        tokenizer = BytePairTokenizer.from_config(config["tokenizer"])
        return cls(**cls._arguments(config, tokenizer=tokenizer, ids=WhisperIds(**config["ids"])))
