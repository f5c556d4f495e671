"""What every host must do with sound, against `kseq.runtime`.

A host's test module imports `TestSpeech`, and has two fixtures: a `host` that answers as
`Driver.java` does, and `stored`, which gives a task's file.
"""

import base64
from dataclasses import asdict
from functools import cache

import numpy as np
import pytest

import kseq
from tests.hosts.jvm.driver import RefusalError
from tests.stored.files import FOLDER, NEWEST, said

RATE = 16_000
WHISPER, CTC = NEWEST / "whisper.float.tflite", NEWEST / "speech_ctc.float.tflite"
TASKS = ["whisper", "speech_ctc", "speech_attention"]

python = cache(kseq.runtime.load)


def silence(seconds, rate=RATE):
    return np.zeros(int(seconds * rate), "float32")


def talk(path, *parts):
    """Joins phrases, in the voice that the file knows, and pauses, which are given in seconds."""
    model = python(path)

    def sound(part):
        if not isinstance(part, str):
            return silence(part, model.sample_rate)
        whistled = FOLDER / f"{part.replace(' ', '-')}.wav"
        is_whisper = model.file.manifest["task"] == "whisper"
        return kseq.read_audio(said(part) if is_whisper else whistled, model.sample_rate)

    return np.concatenate([*map(sound, parts)])


def long_pause(path):
    """Returns the seconds of a pause that is longer than the file's `input`, and ends a segment."""
    return 2 + python(path).file.capacity / python(path).sample_rate


def ask(host, action, path, sound, **arguments):
    """Gives `sound` to the host, as 16-bit PCM or as floats."""
    name = "pcm" if sound.dtype == np.int16 else "samples"
    arguments = {"rate": python(path).sample_rate, **arguments}
    return host(action, path, **{name: base64.b64encode(sound).decode()}, **arguments)


def plain(segments):
    """Returns Python's segments, or a host's, in a form that can be compared."""

    def timed(span):
        return span["text"], span["start"], span["end"]

    def outcome(match):
        return match and (match.get("phrase"), pytest.approx(match["confidence"], abs=1e-3))

    segments = [one if isinstance(one, dict) else asdict(one) for one in segments]
    return [
        (timed(one), [*map(timed, one["words"])], outcome(one.get("match"))) for one in segments
    ]


def assert_transcribes_as_python(host, path, sound, choices=None, **options):
    (expected,) = python(path).transcribe([(sound, python(path).sample_rate)], **options)
    found = ask(host, "transcribe", path, sound, choices=choices or {})
    assert (found["text"], found.get("language")) == (expected.text, expected.language)
    assert plain(found["segments"]) == plain(expected.segments)
    assert found["truncated"] == expected.truncated
    return expected


def listened(host, path, sound, pieces, **arguments):
    """Returns, after each piece and after the end, the ended segments and the partial text."""
    steps, partial = [], ""
    for reports in ask(host, "listen", path, sound, pieces=pieces, **arguments):
        if reports:
            partial = "" if reports[-1]["ended"] else reports[-1]["text"]
        ended = [segment for one in reports if one["ended"] for segment in one["segments"]]
        steps.append((plain(ended), partial))
    return steps


def streamed(path, sound, pieces, **options):
    """Returns the same from Python."""
    stream, steps, partial = python(path).stream(python(path).sample_rate, **options), [], ""
    for piece in np.split(sound, np.cumsum(pieces)[:-1]):
        if segments := stream.push(piece):
            partial = " ".join(one.text for one in segments if not one.final)
        steps.append((plain(one for one in segments if one.final), partial))
    return [*steps, (plain(stream.finish()), "")]


def random_pieces(sound, longest):
    ends = np.random.default_rng(0).integers(0, longest, len(sound) // 100).cumsum()
    return np.diff([0, 0, 1, *ends[ends < len(sound)], len(sound)]).tolist()


def ended(steps):
    return [segment for segments, _ in steps for segment in segments]


class TestSpeech:
    @pytest.mark.parametrize("task", TASKS)
    def test_a_long_recording_has_the_text_and_times_of_python(self, host, stored, task):
        path = stored(task)
        sound = talk(path, 0.3, "low high", long_pause(path), "middle", 3, "high middle low")
        assert len(assert_transcribes_as_python(host, path, sound).segments) == 3

    @pytest.mark.parametrize("task", TASKS)
    def test_silence_has_no_text(self, host, stored, task):
        for sound in (silence(0), silence(2)):
            found = ask(host, "transcribe", stored(task), sound)
            assert (found["text"], found["segments"]) == ("", [])

    @pytest.mark.parametrize("path", [WHISPER, CTC], ids=TASKS[:2])
    def test_live_sound_has_the_partial_texts_and_utterances_of_python(self, host, path):
        sound = talk(path, "high middle low", 2, "low high", 0.1)
        pieces = random_pieces(sound, 8000)
        expected = streamed(path, sound, pieces)
        assert len(ended(expected)) == 2 and len({partial for _, partial in expected}) > 2
        assert listened(host, path, sound, pieces) == expected

    def test_sound_is_live_even_if_it_all_comes_at_once(self, host):
        sound = talk(WHISPER, "low high", 1.2, "middle", 30)
        expected = streamed(WHISPER, sound, [len(sound)])
        assert len(ended(expected)) == 2
        assert listened(host, WHISPER, sound, [len(sound)]) == expected

    @pytest.mark.parametrize("path", [WHISPER, CTC], ids=TASKS[:2])
    def test_a_recording_in_pieces_is_transcribed_as_a_whole(self, host, path):
        sound = talk(path, "low high", 1.2, "middle", long_pause(path) - 1, "high middle low")
        steps = listened(host, path, sound, random_pieces(sound, 40_000), live=False)
        assert ended(steps) == plain(python(path).transcribe([(sound, RATE)])[0].segments)
        assert not any(partial for _, partial in steps)

    def test_each_kind_of_choice_reaches_whisper(self, host):
        sound = talk(WHISPER, "low high", 1.2, "middle")
        results = [
            assert_transcribes_as_python(host, WHISPER, sound, choices, **options)
            for choices, options in [
                ({}, {}),
                ({"language": "de"}, {"language": "de"}),
                ({"pause": "0.5"}, {"pause": 0.5}),
                ({"prompt": "high e\u0301"}, {"prompt": "high é"}),
            ]
        ]
        assert len(set(results)) == len(results)
        assert_transcribes_as_python(host, WHISPER, sound, {"language": "auto"}, language="auto")

    @pytest.mark.parametrize("scope", ["anywhere", "utterance"])
    def test_commands_are_accepted_or_rejected_as_in_python(self, host, scope):
        sound, phrases = talk(CTC, "low high", 2, "high middle low"), ["low high", "middle"]
        choices = {"phrases": "\n".join(phrases), "threshold": "0.3", "scope": scope}
        options = {"phrases": phrases, "threshold": 0.3, "whole_utterance": scope == "utterance"}
        expected = assert_transcribes_as_python(host, CTC, sound, choices, **options)
        assert expected.text == ("low high" if scope == "utterance" else "low high middle")
        assert not expected.segments[-1].match.phrase
        pieces = random_pieces(sound, 8000)
        found = listened(host, CTC, sound, pieces, choices=choices)
        assert found == streamed(CTC, sound, pieces, **options)

    @pytest.mark.parametrize(("path", "value"), [(WHISPER, np.nan), (CTC, np.nan)], ids=TASKS[:2])
    def test_bad_samples_are_a_fault_that_costs_no_other_sound(self, host, path, value):
        sound = talk(path, "low high", long_pause(path), "middle")
        (expected,) = python(path).predict([(sound, RATE)])
        sound[2 * RATE] = value
        with pytest.raises(RefusalError, match="between -1 and 1") as thrown:
            ask(host, "transcribe", path, sound)
        (fault,) = thrown.value.reply["faults"]
        start, _, _, end, _ = fault["source"].split()
        assert float(start) <= 2 <= float(end)
        assert thrown.value.reply["partialAnswer"] == expected

    @pytest.mark.parametrize(
        ("choices", "message"),
        [
            ({"language": "xx"}, "language .*xx"),
            ({"phrases": "low"}, "phrases .*low"),
            ({"pause": "long"}, "pause .* number, not .?long"),
            ({"pause": "NaN"}, "pause .* number, not .?NaN"),
            ({"pause": "-1"}, "pause must be above 0"),
            ({"prompt": "low " * 2000}, "longer than the model reads"),  # Longer than its buffer.
        ],
    )
    def test_a_bad_choice_is_refused(self, host, choices, message):
        with pytest.raises(RefusalError, match=message):
            ask(host, "transcribe", WHISPER, talk(WHISPER, "middle"), choices=choices)

    @pytest.mark.parametrize("action", ["transcribe", "listen"])
    def test_an_old_file_is_refused_with_the_way_up(self, host, action):
        for path in (FOLDER / WHISPER.name, FOLDER / CTC.name):
            with pytest.raises(RefusalError, match=r"`kseq export` on its \.keras file again"):
                ask(host, action, path, silence(1), pieces=[RATE])


class TestPcm:
    """The hosts that take 16-bit PCM and its rate."""

    def test_gives_what_floats_give(self, host):
        pcm = (talk(WHISPER, "high middle low") * 32767).astype("int16")
        assert assert_transcribes_as_python(host, WHISPER, pcm).text == "high middle low"
        pieces = random_pieces(pcm, 8000)
        assert listened(host, WHISPER, pcm, pieces) == streamed(WHISPER, pcm, pieces)

    @pytest.mark.parametrize("action", ["transcribe", "listen"])
    def test_another_rate_is_refused(self, host, action):
        with pytest.raises(RefusalError, match="16000 samples a second, not 44100"):
            ask(host, action, WHISPER, silence(1), rate=44_100, pieces=[RATE])
