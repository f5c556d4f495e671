"""Commands, on a scripted network: which are found, when, and with what probability."""

import itertools
import math
import unicodedata

import numpy as np
import pytest

import kseq
from kseq.networks import SpeechFrontEnd, StreamingConvEncoder, VoiceDetector
from kseq.testing.contract import skip_without_tensorflow
from kseq.text.protocol import Fault, chosen_entries
from tests.stored.files import NEWEST
from tests.tasks.speech.scripted_ctc import FRAME, RATE, Scripted, in_pieces, run_job, said

TEXTS = ["lights on", "lights off", "don't stop now", "only salon on top", "XYZ é, 开灯 吧"] * 3
TOKENIZERS = {kind: kseq.Tokenizer.learn(TEXTS, kind) for kind in ("word", "character", "subword")}
WORDS, LETTERS = TOKENIZERS["word"], TOKENIZERS["character"]
CASES = [
    ("stop", "now stop only", ["stop"]),
    ("stop", "? stop ?", ["stop"]),
    ("on", "only salon", []),
    ("lights on", "lights ? on _ lights _ on", []),
    (
        "lights on|lights off|stop",
        "lights off stop stop lights on",
        ["lights off", "stop", "stop", "lights on"],
    ),
    ("on|lights on", "lights on top on", ["lights on", "on"]),
    ("lights|lights on", "lights on lights lights now _ lights", ["lights on", *["lights"] * 3]),
    ("stop|don't stop", "don't stop _ stop", ["don't stop", "stop"]),
    ("stop|don't stop now", "don't stop now don't stop on", ["don't stop now", "stop"]),
    ("lights on|on top", "lights on top", ["lights on"]),
    ("on|top|on top now", "on top _ on top now", ["on", "top", "on top now"]),
]


def accepted(model, phrases, **options):
    options.setdefault("whole_utterance", False)
    (transcript,) = model.transcribe([model.sound()], phrases=phrases, **options)
    found = [segment.match.phrase for segment in transcript.segments if segment.match]
    assert transcript.text == " ".join(found)
    return found


def check_case(tokenizer, phrases, text, expected, **settings):
    model, phrases = Scripted(tokenizer, said(tokenizer, text), **settings), phrases.split("|")
    assert accepted(model, phrases) == expected
    (whole,) = model.transcribe([model.sound()], phrases=phrases, whole_utterance=False)
    live = in_pieces(
        model.stream(model.sample_rate, phrases=phrases, whole_utterance=False),
        model.sound()[0],
        999,
    )
    assert tuple(one for _, one in live if one.final) == whole.segments


@pytest.mark.parametrize("kind", TOKENIZERS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_the_first_and_longest_phrases_are_found_as_whole_words(kind, case):
    check_case(TOKENIZERS[kind], *case, chunks=1 if kind == "word" else 9)


def test_punctuation_and_letters_without_spaces_end_words_but_an_apostrophe_does_not():
    model = Scripted(LETTERS, said(LETTERS, "don't stop, 吧开灯吧"))
    assert accepted(model, ["don", "stop", "开灯"]) == ["stop", "开灯"]


def test_by_default_a_phrase_must_be_the_whole_utterance():
    model = Scripted(WORDS, said(WORDS, "don't stop _ stop now _ ? stop _ stop"))
    assert accepted(model, ["stop"]) == ["stop"] * 4
    assert model.predict([model.sound()], phrases=["stop"]) == ["stop"]


@pytest.mark.parametrize(("kind", "frames"), [("word", 3), ("character", 10)])
def test_a_phrase_is_reported_soon_unless_a_longer_one_may_follow(kind, frames):
    script = said(TOKENIZERS[kind], "now lights _ _")
    model, last = Scripted(TOKENIZERS[kind], script, chunk_frames=1), np.flatnonzero(script)[-1]
    for phrases, wait in [(["lights", "on lights"], frames), (["lights", "lights on"], 25)]:
        live = in_pieces(
            model.stream(RATE, phrases=phrases, whole_utterance=False), model.sound()[0], FRAME
        )
        assert [pushed // FRAME - 1 - last for pushed, one in live if one.match] == [wait]


def test_a_token_that_lasts_is_one_phrase():
    stop, now = WORDS.encode("stop now")
    assert accepted(Scripted(WORDS, [*[stop] * 9, now]), ["stop"]) == ["stop"]


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_a_phrase_is_found_across_the_cut_of_a_long_utterance(kind):
    frames = said(TOKENIZERS[kind], "now don't stop now " * 12)
    model = Scripted(TOKENIZERS[kind], frames, max_frames=2 * len(frames) // 27 + 2)
    assert accepted(model, ["don't stop now now"]) == ["don't stop now now"] * 11


@pytest.mark.parametrize("max_frames", [32, 36, 43, 44])
def test_a_slow_phrase_spans_a_cut_but_not_a_pause(max_frames):
    now, lights, on = WORDS.encode("now lights on")
    for gap, expected in [(12, ["lights on"]), (40, [])]:
        frames = [*[now, 0] * 15, lights, *[0] * gap, on]
        assert accepted(Scripted(WORDS, frames, max_frames=max_frames), ["lights on"]) == expected


def test_a_low_threshold_takes_the_likeliest_phrase_and_not_the_first():
    lights, on, off, now = WORDS.encode("lights on off now")
    model = Scripted(WORDS, [lights, *[0] * 6, {on: 0.2, off: 0.3, now: 0.5}, 0])
    for threshold, phrase in [(0, "lights off"), (0.29, "lights off"), (0.31, None)]:
        (match,) = model.match(
            [model.sound()], ["lights on", "lights off"], threshold=threshold, whole_utterance=False
        )
        assert (match.phrase, match.confidence) == (phrase, pytest.approx(0.3, abs=1e-4))


@pytest.mark.parametrize("phrase", ["o", "on", "oo", "o n"])
@pytest.mark.parametrize("whole", [False, True])
def test_the_confidence_is_the_sum_over_the_paths(phrase, whole):
    ids = [0, *LETTERS.encode("on ")]
    rows = np.random.default_rng(0).dirichlet([1] * 4, 6)
    # The likeliest token of each frame is a letter, so the only border is at the end.
    rows = np.array([np.roll(np.sort(row), 2 + number % 2) for number, row in enumerate(rows)])
    expected = 0
    for path in itertools.product(range(4), repeat=6):
        text = LETTERS.decode(ids[token] for token, _ in itertools.groupby(path))
        if text == phrase or (not whole and text.endswith(" " + phrase)):
            expected += math.prod(rows[range(6), path])
    model = Scripted(LETTERS, [dict(zip(ids, row, strict=True)) for row in rows])
    (match,) = model.match([model.sound()], [phrase], whole_utterance=whole)
    assert match.confidence == pytest.approx(expected, rel=1e-3)


def test_a_word_that_may_follow_takes_nothing_from_the_confidence():
    stop, now = WORDS.encode("stop now")
    model = Scripted(WORDS, [{stop: 0.8}, {now: 0.45}, now])
    assert model.match([model.sound()], ["stop"], whole_utterance=False)[
        0
    ].confidence == pytest.approx(0.8, abs=1e-4)


def test_python_returns_a_phrase_as_it_was_given_and_names_one_that_cannot_be_spelt():
    decomposed = unicodedata.normalize("NFD", "é")
    tokenizer = kseq.Tokenizer.learn([f"{decomposed} οδος a"], "character")
    model = Scripted(tokenizer, said(tokenizer, f"{decomposed} οδος a a"))
    phrases = [decomposed, "ΟΔΟΣ", "A\n  a", "a a"]
    assert accepted(model, phrases) == phrases[:3]
    with pytest.raises(ValueError, match="'ab' has a character or mark that was in no training"):
        model.stream(RATE, phrases=["a", "ab"], whole_utterance=False)


@pytest.fixture(scope="module")
def file():
    return kseq.runtime.load(NEWEST / "speech_ctc.float.tflite")


@pytest.mark.parametrize(("count", "words"), [(2000, 7), (10_000, 64)])
def test_a_long_list_works_whether_or_not_the_file_holds_it(file, count, words):
    every = itertools.product(["low", "high", "middle"], repeat=words)
    phrases = [" ".join(phrase) for phrase in itertools.islice(every, count - 1)] + ["high low"]
    clips = [
        (np.concatenate([kseq.read_audio(NEWEST.parent / "v1" / "low-high.wav", RATE)] * 2), RATE)
    ]
    assert file.predict(clips, phrases=phrases, whole_utterance=False) == ["high low"]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, ("low high middle", [])),
        (
            {"phrases": "\n LOW \t High\r\n\nmiddle\n", "scope": "anywhere"},
            ("LOW \t High middle", []),
        ),
        ({"phrases": "middle"}, ("", [])),
        ({"phrases": "loud\nmiddle"}, ("", [Fault.BAD_PHRASES])),
        ({"phrases": " \n"}, ("", [Fault.BAD_PHRASES])),
        ({"phrases": b"low\n\xff"}, ("", [Fault.BAD_PHRASES])),
        ({"phrases": "low\n" * 20_000}, ("", [Fault.BAD_PHRASES])),
        ({"phrases": "low", "threshold": math.nan}, ("", [Fault.BAD_NUMBER])),
        ({"phrases": "low", "threshold": -1}, ("", [Fault.BAD_NUMBER])),
        ({"pause": -1}, ("", [Fault.BAD_NUMBER])),
    ],
)
def test_a_file_reads_the_choices_of_any_host(file, choices, expected):
    model = Scripted(file.tokenizer, said(file.tokenizer, "low high middle"), file=file)
    output, faults = run_job(model.protocol(), model.sound()[0], **choices)
    assert (output, [*set(faults) - {0}]) == expected


def test_scores_count_a_phrase_among_other_words_as_a_command():
    model = Scripted(WORDS, said(WORDS, "now stop"))
    data = [model.sound()] * 4, ["Now, stop!", "don't stop", "lights on now", "nonstop"]
    phrases = ["stop", "don't stop", "lights on"]
    scores = kseq.evaluation.evaluate_commands(model, *data, phrases, whole_utterance=False)
    assert [*vars(scores).values()] == [3, 0, 2, 1, 1]
    scores = kseq.evaluation.evaluate_commands(model, *data, phrases)
    assert [*vars(scores).values()] == [1, 1, 0, 3, 0]


@pytest.mark.slow
def test_a_file_of_subwords_with_a_detector_spells_and_spots(tmp_path):
    skip_without_tensorflow()
    tokenizer, parts = (
        TOKENIZERS["subword"],
        (SpeechFrontEnd(RATE, 8, 2), StreamingConvEncoder(8, 1)),
    )
    model = kseq.CtcRecognizer(*parts, tokenizer, chunk_frames=3, detector=VoiceDetector(RATE))
    kseq.export.to_tflite(model, tmp_path / "m.tflite", "none")
    file = kseq.runtime.load(tmp_path / "m.tflite")
    choices = {"phrases": "Lights  ON\n\nXyz\n开灯\ndon't stop now"}
    found = file.file.steps["spell"](chosen_entries(file.protocol().choices, choices))
    lines = ["lights on", "", "XYZ", "开灯", "don't stop now"]
    expected = [0, *(token for line in lines for token in (*tokenizer.encode(line), 0))]
    assert found["phrase_tokens"][: found["phrase_tokens_length"]].tolist() == expected
    assert (
        accepted(Scripted(tokenizer, said(tokenizer, "stop"), file=file), ["stop"]) == []
    )  # A tone.
    for case in CASES:
        check_case(tokenizer, *case, file=file, skips=["hear"])
