"""The made-up words on which a model of commands learns to reject others."""

import numpy as np
import pytest
from scipy import signal

import kseq
from kseq.data.batching.feeds import Batching
from kseq.data.speech import Augmentation
from kseq.tasks.speech.contract import whistled
from kseq.tasks.speech.data.nonwords import NonwordMaker, shift_formants, splice, split_by_energy
from tests.stored.files import said

RATE, WORDS = 8000, ["low", "middle", "high"]


def vowel(*formants):
    sound = np.float64(np.arange(RATE // 2) % 80 == 0)  # A pitch of 100 Hz.
    for hertz in formants:
        pole = 0.95 * np.exp(2j * np.pi * hertz / RATE)
        sound = signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, sound)
    return np.float32(sound / abs(sound).max())


def autocorrelation(sound):
    return signal.correlate(sound, sound)[len(sound) - 1 :]


@pytest.mark.parametrize("shifts", [(0, 0), (0.3, -0.3), (-0.3, 0.3)])
def test_formants_move_and_the_pitch_stays(shifts):
    sound = vowel(500, 1500)
    shifted = shift_formants(sound, RATE, *shifts)
    lags = autocorrelation(np.float64(shifted))
    harmonics = abs(np.fft.rfft(shifted))[::50]
    peaks = [100 * (low + harmonics[low:high].argmax()) for low, high in [(2, 9), (10, 30)]]
    np.testing.assert_allclose(peaks, np.exp(shifts) * [500, 1500], atol=100)
    assert np.array_equal(np.sign(np.subtract(peaks, [500, 1500])), np.sign(shifts))
    assert 40 + lags[40:120].argmax() == 80 and len(shifted) == len(sound)
    assert shifted.std() == pytest.approx(sound.std(), rel=0.2)


def test_silence_moves_no_cut_and_a_joint_does_not_click():
    head, tail = split_by_energy(np.pad(np.ones(1000), (5000, 0)), 0.25)
    assert (head.sum(), tail.sum()) == pytest.approx((250, 750), abs=1)
    assert abs(np.diff(splice([np.ones(500), -np.ones(500)], RATE))).max() < 0.03


def test_a_changed_clip_fits_its_batch_and_has_its_text_or_unknown_words():
    batch = [(said(text)[0], text) for text in [*WORDS, "low high"]]
    batch += [(np.ones(1, "float32"), "click"), (np.zeros(90, "float32"), "hush")]
    maker = NonwordMaker(batch, 16000, "?", np.random.default_rng(0))
    for sound, text in batch:
        before, changed = sound.copy(), [maker.alter(sound, text) for _ in range(60)]
        assert {label for _, label in changed} == {text, "? ?" if " " in text else "?"}
        assert all(np.isfinite(x).all() and len(x) <= len(batch[3][0]) for x, _ in changed)
        assert np.array_equal(sound, before)


@pytest.mark.parametrize(
    ("speak", "texts", "options", "has_nonwords"),
    [
        (said, WORDS, {}, True),
        (said, WORDS, {"augmentation": Augmentation()}, False),
        (said, WORDS, {"tokenizer": "character"}, False),
        (said, [f"{first} {second}" for first in WORDS for second in WORDS], {}, False),
        (whistled, WORDS, {}, False),
    ],
)
def test_only_a_list_of_spoken_commands_gets_them(speak, texts, options, has_nonwords):
    clips = [*map(speak, texts)] * 10
    model = kseq.Recognizer.for_data(clips, texts * 10, detector=None, **options)
    assert bool(model.augmentation.nonwords) == has_nonwords


def test_they_train_a_token_that_spells_nothing_and_validation_has_none():
    clips, texts = [*map(said, WORDS)] * 20, WORDS * 20
    augmentation = Augmentation(nonwords=0.5, joining=1)
    model = kseq.Recognizer.for_data(clips, texts, detector=None, augmentation=augmentation)

    def targets(**purpose):
        batching = Batching(10_000, None, 0, static_shapes=False, **purpose)
        return next(model.feed(clips, texts, batching, None, None).repeat())[1]

    words, trained = set(model.tokenizer.encode(" ".join(WORDS))), targets(purpose="training")
    (unknown,) = set(trained.ravel()) - words
    assert trained.shape[1] == 2 and 0.25 < np.mean(trained == unknown) < 0.6
    assert unknown and model.tokenizer.decode([unknown]) == ""
    assert set(targets().ravel()) <= words
