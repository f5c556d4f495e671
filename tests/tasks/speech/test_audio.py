"""Reading audio files and arrays."""

import os
import threading
import tracemalloc
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import kseq
from kseq.tasks.speech.data.audio import (
    UnreadableAudioError,
    as_clips,
    duration_and_rate,
    read_blocks,
)
from kseq.tasks.speech.data.audio_formats import has_audio_header, has_audio_suffix
from tests.tasks.speech.media import encode, sweep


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
    np.testing.assert_allclose(kseq.read_audio(path, 8000), soundfile.read(path)[0], atol=1e-5)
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


def encoded(name, seconds, subtype=None):
    noise = 0.1 * np.random.default_rng(0).normal(size=(seconds, 16000))
    with soundfile.SoundFile(name, "w", 16000, 1, subtype) as file:
        for second in noise:
            file.write(second)
    return Path(name).read_bytes()


def test_an_mp3_file_that_lacks_its_last_second_is_cut_short():
    whole = encoded("a.mp3", 30)
    Path("a.mp3").write_bytes(whole[: len(whole) * 29 // 30])
    with pytest.raises(ValueError, match=r"cut short after 2[89]"):
        kseq.read_audio("a.mp3", 16000)


def test_a_large_tag_after_an_mp3_files_sound_is_no_loss():
    Path("a.mp3").write_bytes(encoded("a.mp3", 3) + b"APETAGEX" + b"\xff\xe0" * 20_000)
    assert len(kseq.read_audio("a.mp3", 16000)) == 3 * 16000


RATE = 16000
SOUND = sweep(3, RATE)
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "500000"}
# Each has its container, codec and rate, and then the other arguments of `encode`.
EXACT = {
    "wav": ("wav", "pcm_s16le", 22050, {}),
    "rf64": ("wav", "pcm_s24le", 16000, {"options": {"rf64": "always"}}),
    "aiff": ("aiff", "pcm_s16be", 8000, {}),
    "caf": ("caf", "pcm_s16le", 8000, {}),
    "w64": ("w64", "pcm_f32le", 8000, {}),
    "flac": ("flac", "flac", 16000, {}),
    "piped.flac": ("flac", "flac", 44100, {"piped": True}),
    "mp3": ("mp3", "libmp3lame", 32000, {}),
    "opus": ("ogg", "libopus", 48000, {}),
    "m4a": ("ipod", "aac", 44100, {"options": {"moov_size": "2000"}}),
    "webm": ("webm", "libopus", 48000, {"video": True}),
    "piped.webm": ("webm", "libopus", 48000, {"piped": True}),
}
# A cut leaves nothing of the first two, and does not show in the others.
EXACT_IF_WHOLE = {
    "mp4": ("mp4", "aac", 16000, {"video": True}),
    "mov": ("mov", "alac", 16000, {"video": True}),
    "piped.wav": ("wav", "pcm_s16le", 16000, {"piped": True}),
    "piped.aiff": ("aiff", "pcm_s16be", 16000, {"piped": True}),
}
# These do not record the encoder's delay.
DELAYED = {
    "piped.mp3": ("mp3", "libmp3lame", 44100, {"piped": True}),
    "piped.mp4": ("mp4", "aac", 44100, {"piped": True, "options": FRAGMENTS}),
    "aac": ("adts", "aac", 44100, {}),
    "avi": ("avi", "libmp3lame", 44100, {"video": True}),
}
FORMATS = EXACT | EXACT_IF_WHOLE | DELAYED


@cache
def recording(kind, **changes):
    container, codec, rate, arguments = FORMATS[kind]
    return encode(sweep(3, rate), rate, container, codec, **arguments | changes)


def read(data):
    """Returns all the sound that a file with these bytes gives, and then its error or None."""
    Path("sound").write_bytes(data)
    blocks = [np.zeros(0)]
    try:
        for block in read_blocks(Path("sound"), RATE):
            blocks.append(block)
    except UnreadableAudioError as error:
        return np.concatenate(blocks), str(error)
    return np.concatenate(blocks), None


def assert_sounds_like(sound, expected):
    assert len(sound) == pytest.approx(len(expected), abs=2)
    size = min(len(sound), len(expected))
    assert np.abs(sound[:size] - expected[:size]).mean() < 0.015  # A shift of one sample is 0.06.


@pytest.mark.parametrize("kind", EXACT | EXACT_IF_WHOLE)
def test_a_recording_is_read_to_its_end_with_no_shift_in_time(kind):
    sound, error = read(recording(kind))
    assert error is None
    assert_sounds_like(sound, SOUND)
    assert duration_and_rate(Path("sound")) == (pytest.approx(3, abs=0.01), FORMATS[kind][2])


@pytest.mark.parametrize("kind", DELAYED)
def test_a_recording_with_no_stated_length_is_read_to_its_end(kind):
    sound, error = read(recording(kind))
    assert error is None and 3 < len(sound) / RATE < 3.06
    assert np.abs(sound[-2000:-1000]).max() > 0.3
    assert duration_and_rate(Path("sound"))[0] == pytest.approx(len(sound) / RATE, abs=0.001)


@pytest.mark.parametrize("kind", EXACT | DELAYED)
def test_a_cut_file_gives_its_sound_and_then_an_error(kind):
    whole, _ = read(data := recording(kind))
    sound, error = read(data[: len(data) * 4 // 5 + 1])
    assert f"cut short after {len(sound) / RATE:.1f} seconds" in error
    assert 1.9 * RATE < len(sound) < 2.8 * RATE
    assert_sounds_like(sound[:-1000], whole[: len(sound) - 1000])


def test_a_cut_mp4_file_that_has_lost_its_index_is_called_cut():
    assert "cut short" in read(recording("mp4")[:9000])[1]


def test_an_mp3_file_that_is_cut_between_two_frames_is_called_cut():
    assert "cut short after 2.7" in read(recording("mp3")[: -9 * 288])[1]


@pytest.mark.parametrize(
    "kinds",
    [
        *([kind, kind] for kind in FORMATS),
        ["mp3", "piped.mp3", "aac", "mp3"],
        ["flac", "piped.flac", "mp3", "wav", "rf64", "opus", "flac", "webm", "mp4", "aiff"],
    ],
    ids="+".join,
)
def test_joined_files_give_all_their_sound(kinds):
    expected = np.concatenate([read(recording(kind))[0] for kind in kinds])
    sound, error = read(b"".join(map(recording, kinds)))
    assert error is None
    assert_sounds_like(sound, expected)
    assert duration_and_rate(Path("sound"))[0] == pytest.approx(len(sound) / RATE, abs=0.02)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_joined_files_may_differ_in_rate_and_channels_and_have_tags(name):
    data = b""
    for rate, channels in [(8000, 1), (44100, 2), (44100, 1)]:
        soundfile.write(name, sweep(3, rate)[:, None].repeat(channels, 1), rate)
        data += Path(name).read_bytes() + b"TAG".ljust(128)
    sound, error = read(data)
    assert error is None
    assert_sounds_like(sound, np.tile(SOUND, 3))


@pytest.mark.parametrize("name", ["a.wav", "a.aiff"])
@pytest.mark.parametrize("seconds", [0, 1])
def test_a_header_that_a_killed_recorder_left_does_not_limit_the_sound(name, seconds):
    soundfile.write(name, SOUND[: seconds * RATE], RATE)
    early = Path(name).read_bytes()
    soundfile.write(name, SOUND, RATE)
    sound, error = read(early + Path(name).read_bytes()[len(early) :])
    assert error is None and duration_and_rate(Path("sound")) == (3, RATE)
    np.testing.assert_allclose(sound, SOUND, atol=1e-4)


def test_the_chunks_after_a_wav_files_samples_are_not_sound():
    sound, error = read(recording("wav") + b"LIST" + (4000).to_bytes(4, "little") + b"ab" * 2000)
    assert (len(sound), error) == (3 * RATE, None)


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.ogg"])
def test_a_file_with_no_samples_is_empty_and_not_damaged(name):
    soundfile.write(name, np.zeros(0), RATE)
    assert len(kseq.read_audio(name, RATE)) == 0 and duration_and_rate(Path(name))[0] < 0.01


@pytest.mark.parametrize("kind", ["flac", "mp3", "aac", "opus", "mp4"])
def test_damage_is_reported_after_the_sound_that_follows_it(kind):
    data, junk = bytearray(recording(kind)), np.random.default_rng(0).bytes(1000)
    data[len(data) // 2 : len(data) // 2 + len(junk)] = junk
    sound, error = read(data)
    assert "damaged after" in error and len(sound) > 2.7 * RATE


@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_sound_that_starts_late_in_a_video_keeps_its_time(kind):
    sound, error = read(recording(kind, start=1))
    assert error is None and np.abs(sound[: RATE - 1100]).max() == 0
    assert len(sound) / RATE == pytest.approx(4, abs=0.002)
    assert duration_and_rate(Path("sound"))[0] == pytest.approx(4, abs=0.002)


def test_a_gap_in_a_recorded_call_is_silence():
    sound, error = read(recording("piped.webm", gap=2))
    assert error is None and len(sound) / RATE == pytest.approx(5, abs=0.002)
    assert not sound[round(1.6 * RATE) : round(3.4 * RATE)].any()


def test_amr_with_the_pauses_of_a_telephone_keeps_its_length():
    speech = b"".join(b"\x3c" + np.random.default_rng(seed).bytes(31) for seed in range(25))
    Path("a.amr").write_bytes(b"#!AMR\n" + 2 * (speech + b"\x44" + bytes(5) + b"\x7c" * 24))
    with av.open("a.amr") as source, av.open("a.3gp", "w") as target:
        track = target.add_stream_from_template(source.streams.audio[0], opaque=True)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = track
            target.mux(packet)
    for name in ("a.amr", "a.3gp"):
        sound = kseq.read_audio(name, 8000).reshape(4, 4000)
        assert sound.any(axis=1).tolist() == [True, False, True, False]
        assert duration_and_rate(Path(name)) == (2, 8000)


@pytest.mark.parametrize("channels", [6, 8, 16])
def test_many_channels_are_mixed(channels):
    levels = np.linspace(0, 2, channels)
    soundfile.write("a.ogg", SOUND[:, None] * levels, RATE)
    assert_sounds_like(kseq.read_audio("a.ogg", RATE), SOUND)


@pytest.mark.parametrize("function", [duration_and_rate, lambda path: kseq.read_audio(path, RATE)])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encode(SOUND, RATE, "mp4", None, video=True), "no sound track"),
        (b"", "not a recording"),
        (b"path,text\na.wav,one\n", "not a recording"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not a recording"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.wav\n#EXT-X-ENDLIST\n", "not a rec"),
    ],
    ids=["mute video", "empty", "table", "script", "playlist"],
)
def test_a_file_with_no_sound_of_its_own_is_refused(function, data, cause):
    Path("other.wav").write_bytes(recording("wav"))
    Path("a.m3u8").write_bytes(data)
    with pytest.raises(UnreadableAudioError, match=cause):
        function(Path("a.m3u8"))


@pytest.mark.parametrize("name", ["file:a.wav", "concat:a.wav|a.wav", "12:30 %d.png"])
def test_a_name_is_only_ever_a_local_file(name):
    soundfile.write("a.wav", tone(8000), 8000)
    with pytest.raises(UnreadableAudioError, match="No such file"):
        kseq.read_audio(name, RATE)
    Path(name).write_bytes(recording("wav"))
    assert_sounds_like(kseq.read_audio(name, RATE), SOUND)


def test_a_named_pipe_is_read():
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[recording("mp4")], daemon=True).start()
    assert_sounds_like(kseq.read_audio("pipe", RATE), SOUND)


def test_a_long_file_is_never_held_in_memory():
    soundfile.write("a.flac", np.zeros((600 * 8000, 2), "int16"), 8000)
    tracemalloc.start()
    samples = sum(map(len, read_blocks(Path("a.flac"), 8000)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert samples == 600 * 8000 and peak < 3 * samples  # All of it takes 4 bytes a sample.


@pytest.mark.parametrize("kind", [*EXACT, *EXACT_IF_WHOLE])
def test_the_command_line_tells_a_recording_from_a_table_and_from_raw_samples(kind):
    assert has_audio_suffix(f"A.{kind.upper()}") and not has_audio_suffix(f"{kind}.tsv")
    assert has_audio_header(recording(kind)[:64])
    assert not has_audio_header(np.full(32, -1, "int16").tobytes())


def test_a_big_endian_wav_is_not_read_as_noise():
    soundfile.write("a.wav", SOUND, RATE, "PCM_16", "BIG")
    np.testing.assert_allclose(kseq.read_audio("a.wav", RATE), SOUND, atol=1e-4)


@pytest.mark.parametrize("encoding", [("NMS_ADPCM_16", "FILE"), ("PCM_24", "BIG")])
def test_an_encoding_that_would_be_read_as_noise_is_refused(encoding):
    soundfile.write("a.wav", tone(8000), 8000, *encoding)
    with pytest.raises(UnreadableAudioError, match="encoding that cannot be decoded"):
        kseq.read_audio("a.wav", RATE)
