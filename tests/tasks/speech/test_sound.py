"""Manifests, with no model."""

from types import SimpleNamespace

import numpy as np
import pytest

import kseq
from kseq.data.speech import Stream
from kseq.tasks.speech.contract import RATE
from kseq.tasks.speech.data.streaming import Framing


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)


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
