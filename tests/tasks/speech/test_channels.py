"""Mixing the channels of a recording."""

import numpy as np
import pytest
import soundfile

import kseq
from kseq.tasks.speech.data.audio import AudioConverter
from tests.tasks.speech.media import sweep

RATE = 16000
SOUND = sweep(2.003, RATE).astype("float32")
NOISE = 0.05 * np.random.default_rng(0).standard_normal((len(SOUND), 2), "float32")


def mixed(*channels):
    return kseq.read_audio((np.stack(channels, axis=1), RATE), RATE)


@pytest.mark.parametrize("gains", [(1, -1), (0.6, -1), (0, 0, 1, -1), (1, 1, 1, -1, -1, -1)])
def test_opposite_channels_add_up(gains):
    sound = mixed(*(gain * SOUND for gain in gains))
    np.testing.assert_allclose(sound, np.abs(gains).mean() * SOUND, atol=1e-6)


def test_opposite_channels_with_noise_hum_and_an_offset_add_up_in_a_file(tmp_path):
    hum = 0.1 + 0.4 * np.sin(2 * np.pi * 50 * np.arange(len(SOUND)) / RATE)
    stereo = SOUND[:, None] * [1, -1] + NOISE / 5 + hum[:, None]
    soundfile.write(tmp_path / "a.flac", stereo, RATE)
    expected = (stereo[:, 0] - stereo[:, 1]) / 2
    sound = kseq.read_audio(tmp_path / "a.flac", RATE)
    np.testing.assert_allclose(sound[RATE // 5 :], expected[RATE // 5 :], atol=1e-4)


def test_ordinary_stereo_is_the_mean():
    left, right = SOUND + NOISE[:, 0], 0.7 * np.roll(SOUND, 3) + NOISE[:, 1]
    np.testing.assert_array_equal(mixed(left, right), (left + right) / 2)
    np.testing.assert_array_equal(mixed(*NOISE.T), NOISE.mean(axis=1))


def test_the_quiet_side_of_a_call_survives_beside_an_inverted_echo():
    loud, quiet = np.pad(SOUND, (0, len(SOUND))), np.pad(SOUND / 100, (len(SOUND), 0))
    np.testing.assert_allclose(mixed(loud, quiet - loud / 10), 0.45 * loud + quiet / 2, atol=1e-6)


def test_the_mix_follows_a_change_of_wiring():
    sound = mixed(np.tile(SOUND, 3), np.concatenate([SOUND, -SOUND, SOUND])).reshape(3, -1)
    np.testing.assert_array_equal(sound[:, RATE:], [SOUND[RATE:]] * 3)


@pytest.mark.parametrize("new_rate", [RATE, 8000])
def test_the_output_does_not_depend_on_how_the_input_is_cut(new_rate):
    stereo = NOISE + np.stack([SOUND, SOUND * np.linspace(2, -4, len(SOUND)).clip(-1, 1)], axis=1)
    cuts = np.sort(np.random.default_rng(0).integers(len(stereo), size=300))
    converter = AudioConverter(RATE, new_rate)
    pieces = [*map(converter.push, np.split(stereo, cuts)), converter.finish()]
    whole = kseq.read_audio((stereo, RATE), new_rate)
    np.testing.assert_array_equal(np.concatenate(pieces), whole)
    assert whole[-1000:].std() > 0.25
