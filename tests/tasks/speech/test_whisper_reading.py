"""How Whisper is prompted, and how its answers are judged and written."""

from dataclasses import replace

import numpy as np
import pytest

from kseq.data.incomplete import IncompleteError
from kseq.text.protocol import Fault, chosen_entries, run_pass
from tests.tasks.speech.scripted import DE, IDS, RATE, Scripted, clip, music, silence, speech


def spans(parts):
    return [(one.text, round(one.start, 1), round(one.end, 1)) for one in parts]


def test_the_language_is_detected_once_with_no_prompt_and_times_run_on_through_windows():
    model = Scripted(lambda sound: [0.0, " Ja.", 2.0, 2.0, " Nein.", 29.0])
    (heard,) = model.transcribe([clip(speech(70))], timestamps=True, translate=True, prompt="x")
    assert heard.language == "de"
    first, *others = (opening for _, opening in model.calls)
    assert first == [IDS.start, -1, IDS.translate]
    assert others == [[IDS.previous, *b" x", IDS.start, DE, IDS.translate]] * len(others)
    assert sum(model.seconds[1:]) == pytest.approx(70)
    assert heard.text == " ".join(["Ja. Nein."] * len(others))
    times = [time for one in heard.segments for time in (one.start, one.end)]
    assert times == sorted(times) and times[-1] <= 70


def test_a_phrase_that_is_left_open_is_read_from_its_start():
    def answer(sound):
        return [0.0, " A", 4.0, 6.0] if len(sound) > 5 * RATE else [1.0, " B", 3.0]

    (heard,) = Scripted(answer).transcribe([clip(speech(10))], timestamps=True)
    assert spans(heard.segments) == [("A", 0, 4), ("B", 7, 9)]


def test_words_are_timed_in_the_recording_although_its_music_was_left_out():
    def answer(sound):
        end = len(sound) / RATE
        return [(" go", 0, 1.5), ".", ' "', (" on", end - 1.3, end), '"']

    model = Scripted(answer, hears=True, is_aligned=True)
    (heard,) = model.transcribe([clip(music(5), speech(1), music(9), speech(1), music(40))])
    assert heard.text == 'go. " on"' and max(model.seconds) < 3.5
    assert spans(heard.segments) == [("go.", 5, 6), ('" on"', 15, 16)]
    assert spans(heard.segments[1].words) == [('"', 15, 15), ('on"', 15, 16)]


def test_a_script_without_spaces_has_a_word_for_each_token_and_its_marks():
    model = Scripted(lambda _: [("谢谢", 0, 1), ("大家", 1, 2), ("。", 2, 2)], is_aligned=True)
    ((segment,),) = (one.segments for one in model.transcribe([clip(speech(2))]))
    assert segment.text == "谢谢大家。"
    assert spans(segment.words) == [("谢谢", 0, 1), ("大家。", 1, 2)]


@pytest.mark.parametrize(("offset", "stretch"), [(0, 0), (0, 4.3), (4.3, 0)])
def test_a_speaker_that_the_model_skips_is_read_again_alone(offset, stretch):
    def answer(sound):
        start, extra = (offset, stretch) if len(sound) > 6 * RATE else (0, 0)
        return [(" go", start + n, start + n + 1 + extra * (n == 3)) for n in range(4)]

    model = Scripted(answer, is_aligned=True)
    assert model.predict([clip(speech(4), silence(0.3), speech(4))]) == [" ".join(["go"] * 8)]
    assert model.seconds == pytest.approx([8.3, 4, 4.15], abs=0.1)


@pytest.mark.parametrize(
    ("chance", "score", "text"), [(0.3, -2, ""), (0.3, -0.2, "you"), (1, -2, "you")]
)
def test_words_are_dropped_only_if_the_model_doubts_both_them_and_speech(chance, score, text):
    assert Scripted(lambda _: [" you"], chance, score).predict([clip(speech(3))]) == [text]


def test_a_model_with_no_language_token_can_doubt_speech_with_timestamps_too():
    model = Scripted(lambda _: [(" you", 0, 3), 3.0], 0.3, -2, is_aligned=True)
    model.ids = replace(IDS, languages={})
    (heard,) = model.transcribe([clip(speech(3))], timestamps=True)
    assert (heard.text, heard.language) == ("", "en")
    assert model.calls[0][1] == [IDS.start, IDS.first_stamp]


def test_a_stock_phrase_for_long_noise_is_dropped_and_so_are_mere_marks():
    answers = {" Thank you.": "", " Thank you very much.": "Thank you very much.", " ...": ""}
    for answer, text in answers.items():
        assert Scripted(lambda _, one=answer: [one], 0.4).predict([clip(speech(8))]) == [text]
    assert Scripted(lambda _: [" ..."]).predict([clip(speech(2))]) == [""]


def test_a_few_words_that_the_detector_hears_are_kept():
    model = Scripted(lambda _: [" go" * 5], speech=0.3, hears=True)
    assert model.predict([clip(speech(8))]) == ["go go go go go"]


def test_a_word_that_touches_the_speech_before_a_pause_does_not_span_that_pause():
    model = Scripted(lambda _: [(" go", 0, 0.9), (" on", 0.9, 2.7)], hears=True, is_aligned=True)
    (heard,) = model.transcribe([clip(speech(1), silence(4), speech(1))])
    assert spans(heard.segments) == [("go", 0, 0.9), ("on", 5, 6)]


def test_what_is_translated_is_not_taken_for_the_default_english():
    model = Scripted(lambda _: [" go"], language="en")
    assert model.transcribe([clip(speech(1))])[0].language == "en"
    assert model.transcribe([clip(speech(1))], translate=True)[0].language == "de"


@pytest.mark.parametrize("repeats", [10, 200])
def test_a_loop_is_read_again_in_halves(repeats):
    model = Scripted(lambda sound: [" go on" * (repeats if len(sound) > 16 * RATE else 1)])
    assert model.predict([clip(speech(9), silence(0.5), speech(9))]) == ["go on go on"]


def test_a_few_repeated_words_that_set_off_a_loop_are_counted_one_by_one():
    model = Scripted(lambda sound: [" go on" * (70 if len(sound) > 1.2 * RATE else 1)])
    assert model.predict([clip(*[speech(0.7), silence(0.3)] * 3)]) == ["go on go on go on"]


def test_a_repeat_that_takes_no_time_has_its_window_read_again():
    def answer(sound):
        if len(sound) < 1.2 * RATE:
            return [(" go on", 0, 0.7)]
        return [(" go on", 0, 0.7), (" go on", 1, 1.7), (" go on", 1.7, 1.7)]

    model = Scripted(answer, is_aligned=True)
    assert model.predict([clip(speech(0.7), silence(0.3), speech(0.7))]) == ["go on go on"]


@pytest.mark.parametrize("repeats", [70, 200])
def test_a_loop_in_a_short_window_is_cut_with_an_error(repeats):
    with pytest.raises(IncompleteError, match=r"cut short.*clip 1") as raised:
        Scripted(lambda _: ["1000..." + " go on" * repeats]).predict([clip(speech(1))])
    assert raised.value.result == ["1000... go on"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "german"}, "one of auto, en, de"),
        ({"prompt": "x" * 219}, "1 tokens too long"),
        ({"translate": True}, "not trained to translate"),
        ({"pause": 0}, "above 0"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Scripted(None, translates=False).predict([], **options)


@pytest.mark.parametrize(
    ("chosen", "sample", "fault"),
    [
        ({"prompt": "x" * 218}, 0, 0),
        ({"prompt": "x" * 219}, 0, Fault.LONG_PROMPT),
        ({"prompt": " " * 4000 + "x"}, 0, Fault.LONG_PROMPT),
        ({"pause": -1}, 0, Fault.BAD_NUMBER),
        ({}, np.nan, Fault.BAD_SOUND),
        ({}, 30000, Fault.BAD_SOUND),
    ],
)
def test_the_steps_tell_a_host_of_its_mistakes(chosen, sample, fault):
    model = Scripted(lambda _: [" go"], hears=True)
    protocol, (sound, _) = model.protocol(), clip(speech(1), [sample], speech(1))
    table = chosen_entries(protocol.choices, chosen | {"language": "en"})
    run_pass(
        protocol.steps, table := table | {"input": sound, "input_length": len(sound), "final": 1}
    )
    assert (table["fault"], table["done"]) == (fault, True)
    assert all(abs(heard).max() < 1 for heard, _ in model.calls)
