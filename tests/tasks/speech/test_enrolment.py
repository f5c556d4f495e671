"""Commands that are enrolled from a few recordings, here on the tiny stored Whisper."""

import itertools
import json

import numpy as np
import pytest
import soundfile
from keras import ops

import kseq
from kseq.search import Beam
from kseq.tasks.speech.data.stream import transcribe_sound
from kseq.tasks.speech.data.templates import align, trim
from kseq.tasks.speech.model.warping import warp
from kseq.testing.contract import skip_without_tensorflow
from tests.helpers import normal, run_command
from tests.stored.files import NEWEST, load_keras_file, said

RATE = 16000


def spoken(text, seed=0, gap=0):
    """Each word has its own speed, and the clip has its own level, silence and noise."""
    random = np.random.default_rng(seed)
    speeds = random.integers(15000, 17000, 9).tolist()
    words = [kseq.read_audio((said(word)[0], speeds.pop()), RATE) for word in text.split()]
    sound = np.concatenate([np.pad(word, (0, int(gap * RATE))) for word in words])
    sound = random.uniform(0.2, 1) * np.pad(sound, random.integers(8000, size=2))
    return np.float32(sound + 3e-4 * random.standard_normal(len(sound))), RATE


def recordings(*commands, count=5):
    texts = [*commands] * count
    return [spoken(text, 100 + seed) for seed, text in enumerate(texts)], texts


@pytest.fixture(scope="module")
def whisper():
    return load_keras_file("whisper", NEWEST, compile=False)


@pytest.fixture(scope="module")
def model(whisper):
    return kseq.EnrolledCommands.enrol(whisper, *recordings("low", "middle"))


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    skip_without_tensorflow()
    path = tmp_path_factory.mktemp("enrolled") / "m.tflite"
    kseq.export.to_tflite(model, path, check=[spoken("low"), spoken("high")])
    return path


@pytest.fixture(scope="module", params=["keras", pytest.param("file", marks=pytest.mark.slow)])
def either(request, model):
    return model if request.param == "keras" else kseq.runtime.load(request.getfixturevalue("path"))


def test_warping_finds_the_best_of_all_paths():
    templates, frames = [normal(2, 3, seed=1), normal(4, 3, seed=2)], normal(7, 3)
    costs = [1 - template @ frames.T for template in templates]
    padded = np.stack([np.vstack([normal(4 - len(x), 7, seed=3), x]) for x in costs], axis=1)
    means, starts = map(ops.convert_to_numpy, warp(ops.array(padded), np.array([2, 4])))
    for row, (template, cost) in enumerate(zip(templates, costs, strict=True)):
        paths = itertools.combinations_with_replacement(range(7), len(cost))
        scored = [(cost[range(len(cost)), x].mean(), x) for x in paths if np.diff(x).max() <= 2]
        for end in range(7):
            mean, best = min(pair for pair in scored if pair[1][-1] == end)
            assert (means[row, end], starts[row, end]) == (pytest.approx(mean, abs=1e-5), best[0])
        distance, found = align(template, frames)
        assert (distance, tuple(found)) == (pytest.approx(min(scored)[0], abs=1e-5), min(scored)[1])


def test_a_recording_loses_its_silence_and_a_distant_click():
    sound = 1e-3 * normal(4 * RATE)
    sound[RATE : RATE * 3 // 2] += 0.2 * np.sin(np.arange(RATE // 2))
    sound[3 * RATE] = 1
    assert np.array_equal(trim(sound), sound[RATE - 640 : RATE * 3 // 2 + 640])


def test_commands_are_accepted_and_other_sound_is_not(either):
    texts = ["low", "middle", "high"] * 3
    clips = [spoken(text, seed) for seed, text in enumerate(texts)]
    assert [match.phrase for match in either.match(clips)] == ["low", "middle", None] * 3
    others = [(np.zeros(size), RATE) for size in (0, 1, RATE)] + [(0.1 * normal(RATE), RATE)]
    assert either.predict(others) == [""] * 4


def test_the_phrases_and_the_threshold_choose_what_is_accepted(either):
    clips = [spoken("low"), spoken("middle")]
    assert either.predict(clips, phrases=[" middle", ""]) == ["", "middle"]
    assert either.predict(clips, phrases=["middle", "low"]) == ["low", "middle"]
    confidence = either.match(clips)[0].confidence
    assert either.predict(clips[:1], threshold=(1 + confidence) / 2) == [""]
    assert either.match([spoken("high")], threshold=0)[0].phrase
    for options in [{"phrases": ["lo"]}, {"phrases": []}, {"threshold": 2}, {"pause": 0}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            either.predict(clips, **options)


@pytest.mark.parametrize(
    ("choices", "message"), [({"phrases": "low\nmid"}, "phrases"), ({"threshold": -1}, "threshold")]
)
def test_a_host_is_told_of_a_bad_choice(either, choices, message):
    with pytest.raises(ValueError, match=message):
        transcribe_sound(either.protocol(), choices, [spoken("low")[0]])


def test_commands_among_other_words_are_found_only_on_request(either):
    clip = said("high middle high low")
    assert either.predict([clip]) == [""]
    (transcript,) = either.transcribe([clip], whole_utterance=False)
    assert [segment.match.phrase for segment in transcript.segments] == ["middle", "low"]
    assert transcript.text == "middle low"
    start, end = (len(said(text)[0]) / RATE for text in ("high", "high middle"))
    assert start - 0.1 < transcript.segments[0].start < transcript.segments[0].end < end + 0.1


@pytest.mark.parametrize("size", [700, 30_000])
def test_a_stream_in_pieces_equals_the_whole_clip(either, size):
    sound, _ = spoken("low high middle low high middle", gap=1.3)
    stream = either.stream(RATE)
    pieces = (sound[start : start + size] for start in range(0, len(sound), size))
    ended = [x for piece in pieces for x in stream.push(piece) if x.final] + stream.finish()
    assert [segment.text for segment in ended] == ["low", "middle"] * 2
    assert tuple(ended) == either.transcribe([(sound, RATE)])[0].segments


def test_a_command_wins_over_a_shorter_one_inside_it(whisper):
    model = kseq.EnrolledCommands.enrol(whisper, *recordings("low", "low high", count=3))
    clips = [spoken("low high", 2), spoken("low", 2)]
    assert model.predict(clips, whole_utterance=False) == ["low high", "low"]


def test_a_recording_with_the_wrong_text_is_named(whisper):
    clips, texts = recordings("low")
    with pytest.warns(UserWarning, match="of their command: clip 6. "):
        kseq.EnrolledCommands.enrol(whisper, [*clips, spoken("middle")], [*texts, "low"])


@pytest.mark.parametrize(
    ("clip", "text", "message"),
    [
        ((np.zeros(RATE), RATE), "low", "no sound in clip 4"),
        (said("low " * 12), "low", "clip 4 lasts"),
        (said("high"), "high", "'high' has 1"),
        (said("high"), " ", "text of clip 4"),
        ("absent.wav", "low", "absent.wav"),
    ],
)
def test_a_recording_that_cannot_be_enrolled_is_refused(whisper, clip, text, message):
    clips, texts = recordings("low", count=3)
    with pytest.raises(ValueError, match=message):
        kseq.EnrolledCommands.enrol(whisper, [*clips, clip], [*texts, text])


def test_it_is_neither_trained_nor_searched(model):
    with pytest.raises(ValueError, match="not trained"):
        model.fit(*recordings("low"))
    with pytest.raises(ValueError, match="no beam"):
        model.search = Beam(2)


@pytest.mark.slow
def test_the_commands(model, path, tmp_path, monkeypatch, capsys):
    def command(line):
        status, out, messages = run_command(line, monkeypatch, capsys)
        assert status == 0, messages
        return out

    monkeypatch.chdir(tmp_path)
    rows = [f"{number}.wav\t{text}\n" for number, text in enumerate(["low", "middle"] * 5)]
    for number, clip in enumerate(
        [*recordings("low", "middle")[0], spoken("high"), said("high low")]
    ):
        soundfile.write(f"{number}.wav", *clip, "FLOAT")
    (tmp_path / "own.tsv").write_text("".join(["path\ttext\n", *rows]))
    (tmp_path / "all.tsv").write_text("".join(["path\ttext\n", *rows, "10.wav\thigh\n"]))
    command(f"enrol own.tsv --pretrained {NEWEST}/whisper.keras --out m.keras")
    assert kseq.load_model("m.keras").match(["0.wav"]) == model.match(["0.wav"])
    for file in ("m.keras", path):
        assert command(f"predict {file} 1.wav 10.wav --threshold 0.4") == "middle\n\n"
        assert command(f"predict {file} 11.wav --no-whole-utterance") == "low\n"
        scores = json.loads(command(f"evaluate {file} all.tsv --json"))
        assert [*scores.values()] == [10, 0, 0, 1, 0]
        assert "low, middle" in command(f"inspect {file}")
        assert run_command(f"predict {file} 1.wav --beam 2", monkeypatch, capsys)[0] == 2
