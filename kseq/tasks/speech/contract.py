"""The contract suite of `Recognizer`, on a toy language of whistles that is learnt in seconds."""

from typing import Any

import numpy as np
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.speech.data.audio import read_audio
from kseq.tasks.speech.model.recognizer import Recognizer
from kseq.testing.contract import ModelContract

RATE = 8000
PITCHES = {"low": 300, "middle": 1000, "high": 2800}
WORD_SECONDS, GAP_SECONDS = 0.2, 0.12


def whistled(text: str) -> tuple[np.ndarray, int]:
    """Returns a clip `(samples, rate)` of `text`: for each word a gap, and then its tone."""
    times = np.arange(int(WORD_SECONDS * RATE)) / RATE
    tones = [np.sin(2 * np.pi * PITCHES[word] * times) for word in text.split()]
    gap = (int(GAP_SECONDS * RATE), 0)
    sound = np.concatenate([np.pad(0.3 * tone * np.hanning(len(times)), gap) for tone in tones])
    return sound.astype("float32"), RATE


def whistles(count: int, seed: int = 0) -> tuple[list[Any], list[str]]:
    """Returns `count` random clips of one to three whistled words, and their texts."""
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice([*PITCHES], random.integers(1, 4))) for _ in range(count)]
    return [whistled(text) for text in texts], texts


class RecognizerContract(ModelContract):
    """The tests that every `Recognizer` must pass.

    Subclass it in a test file, under a name that starts with `Test`, and write `make_model`:

    class TestMine(kseq.testing.RecognizerContract):
        def make_model(self, tokenizer, sample_rate):
            front_end = kseq.networks.SpeechFrontEnd(sample_rate, units=32)
            return kseq.CtcRecognizer(front_end, MyStreamingEncoder(32), tokenizer)
    """

    def make_model(self, tokenizer: Tokenizer, sample_rate: int) -> Recognizer:
        """Builds the model to test.

        Args:
            tokenizer: The tokenizer of the toy language.
            sample_rate: The rate of the clips, in Hz.

        Returns:
            A small untrained recogniser.
        """
        raise NotImplementedError

    def new_model(self) -> Recognizer:
        return self.make_model(Tokenizer.learn(PITCHES, "word", min_rows=1), RATE)

    def training_data(self) -> tuple[list[Any], list[str]]:
        return whistles(320)

    def inputs(self) -> list[Any]:
        return whistles(8, seed=1)[0]

    def test_it_writes_what_is_said(self, trained: Recognizer) -> None:
        clips, texts = whistles(20, seed=2)
        assert sum(map(str.__eq__, allow_incomplete(trained.predict, clips), texts)) >= 18

    def test_logits_ignore_padding_and_batch_mates(self, trained: Recognizer) -> None:
        clips, texts = whistles(4, seed=2)
        together = ops.convert_to_numpy(trained(trained.preprocess(clips, texts)[0]))
        for row, (clip, text) in enumerate(zip(clips, texts, strict=True)):
            alone = ops.convert_to_numpy(trained(trained.preprocess([clip], [text])[0]))[0]
            np.testing.assert_allclose(together[row, : len(alone)], alone, atol=2e-3)

    def test_silence_and_an_empty_clip_give_empty_text(self, trained: Recognizer) -> None:
        clips = [(np.zeros(length, "int16"), RATE) for length in (0, 1, 3 * RATE)]
        assert trained.predict(clips) == ["", "", ""]

    def test_rate_channels_and_sample_type_change_nothing(self, trained: Recognizer) -> None:
        clip = whistled("high low")
        stereo = (32767 * read_audio(clip, 44100)).astype("int16")[:, None].repeat(2, axis=1)
        assert trained.predict([(stereo, 44100)]) == trained.predict([clip]) != [""]

    def test_a_long_recording_loses_no_word(self, trained: Recognizer) -> None:
        clips, texts = whistles(12, seed=3)
        sound = np.concatenate([np.pad(samples, (0, 2 * RATE)) for samples, _ in clips])
        (text,) = trained.predict([(sound, RATE)])
        assert abs(len(text.split()) - len(" ".join(texts).split())) <= 2
