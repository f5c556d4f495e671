"""Which sound reaches a network that reads whole windows, from a recording or live."""

import numpy as np
import pytest

from tests.tasks.speech.scripted import END, RATE, Scripted, clip, music, silence, speech


def counting(sound):
    """Answers with a word for each second."""
    return [(f" {chr(97 + n % 26)}", n, n + 1) for n in range(max(1, round(len(sound) / RATE)))]


def pushed(stream, sound, sizes):
    ends = np.cumsum(sizes)
    pieces = np.split(sound, ends[ends < len(sound)])
    return [one for piece in pieces for one in stream.push(piece)] + stream.finish()


@pytest.mark.parametrize("hears", [False, True])
def test_windows_hold_each_sound_once_and_meet_between_words(hears):
    random = np.random.default_rng(0)
    words = [(speech(random.uniform(0.2, 2)), silence(random.uniform(0.3, 1))) for _ in range(60)]
    sound, _ = clip(*(part for word in words for part in word))
    model = Scripted(lambda _: [" go"], hears=hears)
    model.predict([(sound, RATE)])
    heard = np.concatenate([window for window, _ in model.calls])
    np.testing.assert_array_equal(heard[heard != 0], sound[sound != 0])
    assert 3 < len(model.calls) < 7 and max(model.seconds) <= 30
    assert not any(window[0] for window, _ in model.calls[1:])


def test_silence_and_music_never_reach_the_network():
    model = Scripted(lambda _: [" Thank you."], hears=True)
    clips = [clip(silence(0)), clip(silence(10)), clip(music(70)), clip(speech(3), silence(70))]
    assert model.predict(clips) == ["", "", "", "Thank you."]
    assert model.seconds == [3]


def test_with_no_detector_hiss_and_hum_are_left_out_but_faint_speech_under_them_is_not():
    hiss = 0.02 * np.random.default_rng(0).standard_normal(5 * RATE)
    hum = 0.6 * np.sin(2 * np.pi * 50 * np.arange(5 * RATE) / RATE)
    sounds = [hiss, hum, np.ones(99), speech(5) / 100, speech(5) + hiss, speech(5) + hum]
    assert Scripted(lambda _: [" go"]).predict(sounds, rate=RATE) == ["", "", "", "go", "go", "go"]


def test_a_click_is_not_speech():
    model = Scripted(lambda _: [" Thank you."], hears=True)
    assert model.predict([clip(silence(1.024), speech(0.06), silence(1))]) == [""]


@pytest.mark.parametrize(
    ("levels", "raised"), [((0.4, 0.01), (0.4, 0.2)), ((0.002,) * 2, (0.065,) * 2)]
)
def test_each_stretch_of_speech_is_raised_to_its_own_level(levels, raised):
    model = Scripted(lambda _: [" go"], hears=True)
    model.predict([clip(speech(2, levels[0]), silence(0.5), speech(2, levels[1]))])
    ((heard, _),) = model.calls
    assert [abs(half).max() for half in np.array_split(heard, 2)] == pytest.approx(raised, rel=0.05)


def test_ended_utterances_are_those_of_the_recording_however_it_is_pushed():
    parts = [music(1), speech(2), silence(0.5), speech(1), music(1), speech(33), silence(2)]
    sound, _ = clip(*parts, speech(0.5))
    model = Scripted(counting, hears=True, is_aligned=True)
    (whole,) = model.transcribe([(sound, RATE)], pause=0.8)
    assert len(whole.segments) == 4
    for most in (3000, 100_000, 2_000_000):
        sizes = np.random.default_rng(0).integers(1, most, 1000)
        ended = [one for one in pushed(model.stream(RATE), sound, sizes) if one.final]
        assert ended == list(whole.segments)


def test_partial_results_settle_and_the_final_one_needs_no_further_search():
    model = Scripted(counting, hears=True)
    stream, shown = model.stream(RATE, language="en"), []
    for piece in np.split(clip(speech(8), silence(1))[0], 90):
        calls = len(model.calls)
        shown += [
            (one.final, len(one.text.split()), len(model.calls) - calls)
            for one in stream.push(piece)
        ]
    assert shown == [*((False, words, 1) for words in (1, 2, 3, 4, 5, 7, 8)), (True, 8, 0)]
    forced = [sum(0 <= token < END for token in opening) for _, opening in model.calls]
    assert forced == [0, 0, 2, 4, 6, 8, 0]  # What two results agree on, until the pause.
    assert stream.finish() == []


def test_a_partial_result_that_comes_to_nothing_is_taken_back():
    model = Scripted(lambda sound: [" go"] * (len(sound) < 1.5 * RATE))
    shown = pushed(model.stream(RATE), clip(speech(1.8), silence(1))[0], [1600] * 99)
    assert [(one.text, one.final) for one in shown] == [("go", False), ("", False)]


@pytest.mark.parametrize("interrupted", [1, 2, 3, 4])
def test_a_push_that_is_interrupted_loses_no_utterance(interrupted):
    def answer(sound):
        if len(model.calls) == interrupted:
            raise KeyboardInterrupt
        return [" go"]

    model, ended = Scripted(answer), []
    stream, (sound, _) = model.stream(RATE), clip(speech(1), silence(0.4))
    pieces = iter(
        [
            sound,
            np.concatenate([silence(1), sound]),
            np.concatenate([silence(1), sound, silence(1), sound]),
        ]
    )
    with pytest.raises(KeyboardInterrupt):
        for piece in pieces:
            ended += [segment for segment in stream.push(piece) if segment.final]
    assert len(ended + stream.finish()) == {1: 1, 2: 2}.get(interrupted, 4)


def test_a_stream_keeps_no_more_sound_than_a_window():
    stream = Scripted(lambda _: [" go"], hears=True).stream(RATE)
    for part in [music(40), speech(70), silence(40)]:
        for piece in np.split(part, 10):
            stream.push(piece)
            assert len(stream._passes._rest) < 30 * RATE
