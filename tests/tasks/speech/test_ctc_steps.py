"""A CTC model's utterances, partial results and gate against silence, on a scripted network."""

import numpy as np
import pytest

import kseq
from kseq.tasks.speech.data.steps.hearing import Detector
from kseq.text.protocol import Fault, chosen_entries, run_pass
from tests.stored.files import NEWEST
from tests.tasks.speech.scripted_ctc import (
    FRAME,
    RATE,
    UNKNOWN,
    Scripted,
    in_pieces,
    passes,
    run_job,
    said,
)

WORDS = kseq.Tokenizer.learn(["low middle high"], "word", min_rows=1)
LETTERS = kseq.Tokenizer.learn(["a cat"], "character")
LOW, MIDDLE, HIGH = WORDS.encode("low middle high")
LOUD = Detector(lambda frames, count, state: (1.0 * (abs(frames).max(axis=1) > 0.5), state), 1)


@pytest.fixture(scope="module")
def file():
    return kseq.runtime.load(NEWEST / "speech_ctc.float.tflite")


def texts(model, sound=None, **options):
    (transcript,) = model.transcribe([sound or model.sound()], **options)
    return [segment.text for segment in transcript.segments]


def frame_by_frame(tokenizer, frames, audible, delay, pause):
    """Returns the words of each utterance, with the frames of their sounds, by the plain rules."""
    utterances, last_sound, last_token = [], -np.inf, -np.inf
    for now, token in enumerate(frames):
        last_sound = now if audible[now] else last_sound
        if token and token != frames[now - 1] and now - last_sound <= 2 * delay + 1:
            utterances += [[]] * (now - last_token > pause)
            utterances[-1].append((tokenizer.decode([token]), max(0, now - delay)))
            last_token = now
    return utterances


@pytest.mark.parametrize("seed", range(6))
def test_utterances_follow_the_rules_in_pieces_of_any_size(seed, file):
    random = np.random.default_rng(seed)
    tokenizer = WORDS if seed % 3 else file.tokenizer
    ids = random.choice([0, *tokenizer.encode("low middle high")], 60, p=[0.7, 0.1, 0.1, 0.1])
    frames = [frame for token in ids for frame in (0, 0, token, token * random.integers(2), 0)]
    sizes = {"chunks": random.choice([1, 40]), "chunk_frames": random.integers(1, 7)}
    model = Scripted(tokenizer, frames, **(sizes if seed % 3 else {"file": file}))
    audible, (sound, rate) = np.repeat(random.random(30) < 0.6, 10), model.sound()
    sound = sound * np.repeat(audible, model.framing.frame_samples)
    expected = frame_by_frame(tokenizer, frames, audible, model.framing.delay_frames, pause=10)
    (whole,) = model.transcribe([(sound, rate)], pause=0.4)
    found = [[(word.text, round(word.start * 25)) for word in one.words] for one in whole.segments]
    assert found == expected and len(found) > 3
    assert whole.text == " ".join(word for words in expected for word, _ in words)
    for size in (rate // 50, 7777):
        live = in_pieces(model.stream(rate, pause=0.4), sound, size)
        assert tuple(one for _, one in live if one.final) == whole.segments


def test_an_utterance_is_reported_as_soon_as_its_pause_is_over():
    model = Scripted(WORDS, [0, 0, 0, LOW, *[0] * 40], chunk_frames=1)
    live = in_pieces(model.stream(RATE), model.sound()[0], FRAME)
    assert [(pushed // FRAME, one.final) for pushed, one in live] == [(4, False), (29, True)]


def test_a_character_of_three_tokens_is_never_shown_in_part():
    model = Scripted(LETTERS, LETTERS.encode("a 猫"), chunk_frames=1)
    stream, (sound, _) = model.stream(RATE), model.sound()
    shown = [[one.text for one in stream.push(piece)] for piece in sound.reshape(-1, FRAME)]
    assert shown == [["a"], [], [], [], ["a 猫"]]


def test_words_have_one_space_between_them_and_an_unknown_word_is_no_segment():
    a, space = LETTERS.encode("a ")
    frames = [space, a, space, 0, space, UNKNOWN, space, a, space, *[0] * 30, UNKNOWN]
    assert texts(Scripted(LETTERS, frames)) == ["a a"]


@pytest.mark.parametrize("chunks", [1, 30])
def test_speech_with_no_pause_is_cut_between_words_or_else_between_characters(chunks):
    found = texts(Scripted(LETTERS, said(LETTERS, "a cat " * 20), max_frames=33, chunks=chunks))
    assert " ".join(found).split() == ["a", "cat"] * 20 and max(map(len, found)) < 17
    found = texts(Scripted(LETTERS, said(LETTERS, "猫" * 30), max_frames=34, chunks=chunks))
    assert "".join(found) == "猫" * 30 and len(found) > 5


@pytest.mark.parametrize("chunk_frames", [1, 3, 4])
def test_a_detector_keeps_the_words_at_the_edges_of_speech_and_no_others(chunk_frames):
    frames = [0] * 200
    # The second and third words come before speech is noticed, and after the model's delay.
    frames[20], frames[52], frames[78], frames[110], frames[199] = MIDDLE, LOW, HIGH, MIDDLE, LOW
    model = Scripted(WORDS, frames, detector=LOUD, chunk_frames=chunk_frames)
    sound, _ = model.sound()
    sound[58 * FRAME : 68 * FRAME] *= 8
    sound[-4 * FRAME :] *= 8
    assert texts(model, (sound, RATE), pause=2) == ["low high", "low"]
    live = in_pieces(model.stream(RATE, pause=2), sound, 100)
    assert [one.text for _, one in live if one.final] == ["low high", "low"]
    assert {one.text for _, one in live} == {"low", "low high"}
    assert texts(Scripted(WORDS, frames), (sound, RATE), pause=9) == ["middle low high middle low"]


def test_a_file_reports_bad_samples_and_goes_on(file):
    sound = kseq.read_audio(NEWEST.parent / "v1" / "low-high.wav", file.sample_rate)
    sound = np.concatenate([np.float32([np.nan, np.inf, -1e9, *[0] * 5117]), sound])
    output, (first, *later) = run_job(file.protocol(), sound)
    assert (output, first, set(later)) == ("low high", Fault.BAD_SOUND, {0})


@pytest.mark.parametrize("length", [-5, 2**31 - 1])
def test_a_file_survives_a_wrong_length(file, length):
    table = {"input_length": length, "phrases_length": length, "final": 1}
    for _ in range(3):
        run_pass(file.protocol().steps, table)
        assert 0 <= table["consumed"] <= file.protocol().capacity


def test_no_number_in_the_table_grows_with_the_stream(file):
    model = Scripted(file.tokenizer, said(file.tokenizer, "low high _" * 40), file=file)
    protocol, sizes = model.protocol(), []
    table = chosen_entries(protocol.choices, {"phrases": "high"}) | {"age": (1 << 29) - 99_999}
    for _ in passes(protocol, model.sound()[0], table):
        # The scripted network counts its frames in its state.
        sizes.append({name: abs(x) for name, x in table.items() if np.ndim(x) == 0})
    for name in sizes[-1].keys() - {"next_state", "done", "final", "is_flushed", "is_last"}:
        early, late = (
            max(size.get(name, 0) for size in part) for part in (sizes[:120], sizes[:-4])
        )
        assert late <= early + 1, name
