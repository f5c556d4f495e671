"""Reading audio files and arrays."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import kseq
from kseq.tasks.speech.data.audio import as_clips


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "error"),
    [
        ("a.wav", "PCM_16", 8000, 1, 1e-3),
        ("a.WAV", "PCM_24", 44100, 2, 1e-3),
        ("a.wav", "FLOAT", 48000, 2, 1e-3),
        ("a.wav", "PCM_U8", 22050, 1, 0.01),
        ("a.flac", "PCM_16", 96000, 6, 1e-3),
        ("a.ogg", "VORBIS", 44100, 2, 0.05),
        ("a.mp3", "MPEG_LAYER_III", 32000, 1, 0.05),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, name, subtype, rate, channels, error):
    soundfile.write(tmp_path / name, tone(rate)[:, None].repeat(channels, 1), rate, subtype)
    sound = kseq.read_audio(tmp_path / name, 16000)
    assert (len(sound), sound.dtype) == (16000, "float32")
    np.testing.assert_allclose(sound[500:-500], tone(16000)[500:-500], atol=error)


@pytest.mark.parametrize(
    "clip",
    [
        ((tone(8000) * 2**15).astype("int16"), 8000),
        (8000, (tone(8000) * 2**31).astype("int32")),
        ((tone(8000) * 128 + 128).astype("uint8"), np.int64(8000)),
        (np.stack([2 * tone(8000), np.zeros(8000)]), 8000),
        (tone(8000).tolist(), 8000.0),
    ],
)
def test_arrays_are_scaled_and_mixed(clip):
    np.testing.assert_allclose(kseq.read_audio(clip, 8000), tone(8000), atol=0.01)


@pytest.mark.parametrize(
    ("clip", "cause"),
    [
        (tone(8000), "does not say its rate"),
        ((tone(8000), 16), "in Hz"),
        ((tone(8000) * 2**15, 8000), "far larger"),
        ((np.full(9, np.nan), 8000), "NaN"),
        ((np.arange(99), 8000), "int64"),
        ((np.zeros((40, 40)), 8000), "shape"),
        (((tone(8000) * 2**15).astype("int32"), 8000), "fit in 16 bits"),
        (None, "A clip is a path"),
    ],
)
def test_an_array_is_not_guessed_at(clip, cause):
    with pytest.raises(ValueError, match=cause):
        kseq.read_audio(clip, 8000)


@pytest.mark.parametrize("one", ["a.wav", tone(8000), np.zeros((3000, 2)), (tone(8000), 8000)])
def test_one_clip_is_not_taken_for_a_list(one):
    with pytest.raises(ValueError, match="a list of clips"):
        as_clips(one, 8000)


def test_a_long_mp3_is_read_without_seams_and_a_cut_one_is_reported(tmp_path):
    path = tmp_path / "a.mp3"
    soundfile.write(path, np.tile(tone(8000), 65), 8000)
    np.testing.assert_allclose(kseq.read_audio(path, 8000), soundfile.read(path)[0], atol=1e-6)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"a\.mp3.*cut short after 3"):
        kseq.read_audio(path, 8000)


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.ogg"])
def test_a_file_that_is_cut_short_is_reported(tmp_path, name):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 80000)
    soundfile.write(path := tmp_path / name, noise, 8000)
    assert len(kseq.read_audio(path, 8000)) == 80000
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"cut short after [345]\."):
        kseq.read_audio(path, 8000)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 16044])
def test_a_wav_that_was_written_to_a_pipe_or_counts_its_header_is_whole(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", tone(8000), 8000)
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + size.to_bytes(4, "little") + whole[44:])
    assert len(kseq.read_audio(path, 8000)) == 8000


def test_a_wav_whose_recorder_was_killed_is_not_taken_for_empty(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000), 8000)
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + bytes(4) + whole[44:])
    with pytest.raises(ValueError, match="unfinished"):
        kseq.read_audio(path, 8000)


def encoded(name, seconds, subtype=None):
    noise = 0.1 * np.random.default_rng(0).normal(size=(seconds, 16000))
    with soundfile.SoundFile(name, "w", 16000, 1, subtype) as file:
        for second in noise:
            file.write(second)
    return Path(name).read_bytes()


@pytest.mark.parametrize(("name", "subtype"), [("a.mp3", None), ("a.ogg", None), ("a.ogg", "OPUS")])
def test_joined_files_are_not_read_as_the_first_alone(name, subtype):
    first, second = encoded(name, 3, subtype), encoded(name, 3, subtype)
    assert len(kseq.read_audio(name, 16000)) == 3 * 16000
    Path(name).write_bytes(first + second)
    with pytest.raises(ValueError, match=r"Only its first 3\.0 seconds"):
        kseq.read_audio(name, 16000)


def test_an_mp3_file_that_lacks_its_last_second_is_cut_short():
    whole = encoded("a.mp3", 30)
    Path("a.mp3").write_bytes(whole[: len(whole) * 29 // 30])
    with pytest.raises(ValueError, match=r"cut short after 2[89]"):
        kseq.read_audio("a.mp3", 16000)


def test_a_large_tag_after_an_mp3_files_sound_is_no_loss():
    Path("a.mp3").write_bytes(encoded("a.mp3", 3) + b"APETAGEX" + b"\xff\xe0" * 20_000)
    assert len(kseq.read_audio("a.mp3", 16000)) == 3 * 16000
