"""Files, arrays, manifests and pauses, with no model."""

from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import kseq
from kseq.data.speech import Segment, Stream, Transcript
from kseq.tasks.speech.contract import RATE, whistled
from kseq.tasks.speech.data.audio import as_clips
from kseq.tasks.speech.data.pauses import Window, windows
from kseq.tasks.speech.data.streaming import Framing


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


@pytest.mark.parametrize(
    "text",
    [
        "path\ttext\na/b.wav\tgo, now\n",
        'Recordings\r\n\r\nText;Speaker;PATH\r\n"go,  now";7;a\\b.wav\r\n;;\r\n',
        'path,text,split\na/b.wav,"go, now",train\n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode("utf-8-sig"))
    assert kseq.read_recordings(tmp_path / "m.csv") == ([tmp_path / "a/b.wav"], ["go, now"])


def test_a_manifests_splits_are_not_mixed_in_silence(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("path,text,split\na,one,train\nb,two,Test\n")
    assert kseq.read_recordings(path, "test")[1] == ["two"]
    with pytest.raises(ValueError, match=r"several splits, such as test, train.*--split"):
        kseq.read_recordings(path)
    with pytest.raises(ValueError, match="no rows of the split 'dev'"):
        kseq.read_recordings(path, "dev")
    path.write_text("path,text\na,one, two\n")
    with pytest.raises(ValueError, match=r"line 2.*Put quotes"):
        kseq.read_recordings(path)


def test_windows_hold_each_sample_once_and_meet_between_words():
    clean, _ = whistled("low high middle " * 80)
    sound = clean + 0.01 * np.random.default_rng(0).standard_normal(len(clean), "float32")
    parts = list(windows(np.array_split(sound, 7), RATE, 10 * RATE))
    np.testing.assert_array_equal(np.concatenate([part.samples for part in parts]), sound)
    assert len(parts) > 7 and max(part.seconds for part in parts) <= 10
    assert not any(clean[part.offset - 50 : part.offset + 50].any() for part in parts[1:])


def test_hiss_and_hum_are_silent_but_faint_speech_is_not():
    hiss = 0.05 * np.random.default_rng(0).standard_normal(5 * RATE)
    speech = whistled("low high low middle")[0]
    sounds = [hiss, np.tile(tone(RATE), 3), np.ones(99), speech / 100, speech + hiss[: len(speech)]]
    assert [Window(one, RATE).is_silent() for one in sounds] == [True, True, True, False, False]


def test_speech_under_hum_is_kept_and_long_background_is_trimmed():
    speech = np.pad(whistled("middle high")[0], 5 * RATE)
    window = Window(speech + 0.6 * np.sin(2 * np.pi * 50 * np.arange(len(speech)) / RATE), RATE)
    assert not window.is_silent()
    assert (window.trimmed().start, window.trimmed().seconds) == pytest.approx((4.12, 2.5), abs=0.1)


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


def test_a_character_of_three_tokens_is_never_shown_in_part():
    tokenizer = kseq.Tokenizer.learn(["a"], "character")
    due = iter(tokenizer.encode("a猫"))
    model = SimpleNamespace(
        tokenizer=tokenizer,
        sample_rate=RATE,
        framing=Framing(
            frame_samples=80, chunk_frames=1, delay_frames=0, max_frames=9, state_size=1
        ),
        max_samples_per_call=lambda: 80,
        run=lambda signature, audio, state: {
            "tokens": np.array([[next(due)]]),
            "log_probabilities": np.zeros((1, 1, 1)),
            "next_state": state,
        },
    )
    stream = Stream(model, RATE, 1.0, None)
    shown = [[one.text for one in stream.push(tone(RATE)[:80])] for _ in range(4)]
    assert shown == [["a"], [], [], ["a猫"]]


def test_text_stays_text_in_subtitles():
    transcript = Transcript("", (Segment("<b>a</b> -->\n\n& {\\an8}", 3599.9996, 3601.5),))
    assert transcript.to_vtt() == (
        "WEBVTT\n\n01:00:00.000 --> 01:00:01.500\n&lt;b&gt;a&lt;/b&gt; --&gt; &amp; {\\an8}\n"
    )
    assert transcript.to_srt() == "1\n01:00:00,000 --> 01:00:01,500\n‹b›a‹/b› --› & (\\an8)\n"
