"""How Whisper's answers are read, from a stand-in that gives the answers that a test needs."""

import numpy as np
import pytest

from kseq.data.incomplete import IncompleteError
from kseq.data.tokenizers.byte_pairs import BytePairTokenizer
from kseq.tasks.speech.data.whisper import WhisperTranscriber
from kseq.tasks.speech.data.whisper_ids import WhisperIds

IDS = WhisperIds(
    **{"end": 256, "start": 257, "translate": 260, "transcribe": 261, "pad": 262},
    **{"previous": 263, "no_speech": 264, "no_stamps": 265, "first_stamp": 266},
    languages={"en": 258, "de": 259},
    banned=[],
    banned_first=[],
)


class Scripted(WhisperTranscriber):
    """`answer(seconds)` gives text and times. It hears German, if asked which language."""

    tokenizer = BytePairTokenizer([bytes([byte]) for byte in range(256)])
    ids, language, search, translates, is_aligned = IDS, None, None, True, False

    def __init__(self, answer, speech=1.0, score=-0.1):
        self.answer, self.speech, self.score, self.calls = answer, speech, score, []

    def run(self, signature, audio, length, opening, opening_length):
        opening = opening[0, : opening_length[0]].tolist()
        self.calls.append((length[0] / 16000, opening))
        said = []
        for part in self.answer(length[0] / 16000):
            said += part.encode() if isinstance(part, str) else [IDS.first_stamp + int(50 * part)]
        tokens = [259 if token < 0 else token for token in opening[1:]] + said[:224]
        scores = np.full(len(tokens) + 1, self.score)
        scores[opening.index(IDS.start)] = np.log(self.speech)
        return {
            "tokens": np.array([[tokens]]),
            "length": np.array([[len(tokens)]]),
            "token_scores": scores[None, None],
            "truncated": np.array([[len(said) >= 224]]),
        }


def clip(seconds, silence=0):
    times = np.arange(16000 * seconds) / 16000
    return np.pad(np.sin(2000 * times) * np.sin(3 * times) ** 8, (0, 16000 * silence)), 16000


def test_the_language_is_detected_once_and_times_run_on_through_windows():
    model = Scripted(lambda seconds: [0.0, " Ja.", 2.0, 2.0, " Nein.", 29.0])
    (heard,) = model.transcribe([clip(70)], timestamps=True, translate=True, prompt="x")
    assert heard.language == "de"
    assert [opening for _, opening in model.calls[:2]] == [
        [263, 32, 120, 257, n, 260] for n in (-1, 259)
    ]
    assert sum(seconds for seconds, _ in model.calls) == pytest.approx(70)
    assert heard.text == " ".join(["Ja. Nein."] * len(model.calls))
    times = [time for one in heard.segments for time in (one.start, one.end)]
    assert times == sorted(times) and times[-1] <= 70


def test_a_phrase_that_is_left_open_is_read_from_its_start():
    model = Scripted(lambda seconds: [0.0, " A", 4.0, 6.0] if seconds > 5 else [1.0, " B", 3.0])
    (heard,) = model.transcribe([clip(10)], timestamps=True)
    assert [(one.text, one.start, one.end) for one in heard.segments] == [("A", 0, 4), ("B", 7, 9)]


def test_silence_is_never_shown_to_the_model():
    model = Scripted(lambda seconds: [" Thank you."])
    assert model.predict([clip(0, 10), clip(3, 70)]) == ["", "Thank you."]


@pytest.mark.parametrize(
    ("speech", "score", "text"), [(0.3, -2, ""), (0.3, -0.2, "you"), (1, -2, "you")]
)
def test_words_are_dropped_only_if_the_model_doubts_both_them_and_speech(speech, score, text):
    assert Scripted(lambda seconds: [" you"], speech, score).predict([clip(3)]) == [text]


def test_a_stock_phrase_for_long_noise_is_dropped():
    answers = [" Thank you.", " Thank you very much.", "谢谢大家"]
    heard = [
        Scripted(lambda _, one=one: [one], speech=0.4).predict([clip(8)])[0] for one in answers
    ]
    assert heard == ["", "Thank you very much.", "谢谢大家"]


def test_a_loop_is_read_again_in_halves_and_at_last_cut_with_an_error():
    assert Scripted(lambda seconds: [" go on" * (99 if seconds > 16 else 1)]).predict(
        [clip(20)]
    ) == ["go on go on"]
    with pytest.raises(IncompleteError, match=r"cut short.*clip 1") as raised:
        Scripted(lambda seconds: ["1000..." + " go on" * 99]).predict([clip(3)])
    assert raised.value.result == ["1000... go on"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"language": "german"}, "one of auto, en, de"), ({"prompt": "x" * 219}, "1 tokens too long")],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Scripted(None).predict([], **options)
