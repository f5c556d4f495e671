import json

import keras
import numpy as np
import pytest

import kseq
from kseq.data.batching.feeds import Batching
from kseq.networks import TransformerEncoder
from kseq.tasks.reply.data.feed import ReplyFeed
from kseq.tasks.reply.data.replies import read_conversations
from kseq.tasks.reply.data.reply_list import learn_replies
from tests.helpers import LIMITS, run_command


@pytest.mark.slow
class TestContract(kseq.testing.ReplierContract):
    steps = 100

    def make_model(self, tokenizer, replies):
        encoders = TransformerEncoder(16, 1, 2), TransformerEncoder(16, 1, 2)
        return kseq.Replier(*encoders, tokenizer, replies, units=16, **LIMITS)


def test_a_batch_weighs_its_replies_so_that_each_counts_once_on_average():
    replies = [[3]] * 60 + [[4, 4]] * 30 + [[5, 5, 5]] * 10
    feed = ReplyFeed([([9], reply) for reply in replies], 0, Batching(1, 10, seed=0))
    totals = np.zeros(6)
    for ((_, groups, weights), columns), _ in zip(feed.repeat(), range(len(feed)), strict=False):
        firsts = np.concatenate([group[:, 0] for group in groups])
        np.add.at(totals, firsts, np.exp(weights[:, 0]))
        assert (firsts[columns[columns >= 0]] > 0).sum() == 10
    # A pair's own draw is among the ten, and is not among its nine negatives.
    np.testing.assert_allclose(totals[3:] / len(feed), 10 / 9, 1e-5)


@pytest.mark.exhaustive
def test_it_learns_true_probabilities_and_takes_a_new_list():
    responses = ["yes"] * 70 + ["no"] * 20 + ["I would rather not say"] * 10
    tokenizer = kseq.Tokenizer.learn([*responses, "well"], "word", min_rows=1)
    encoders = (TransformerEncoder(8, 1, 2, dropout=0.0) for _ in range(2))
    model = kseq.Replier(*encoders, tokenizer, responses, units=8, **LIMITS)
    untrained = model.generate(["well"])[0][0].score
    model.fit(["well"] * 100, responses, batch_size=50, steps=250, bfloat16=False, verbose=0)
    (found,) = model.generate(["well"])
    assert [one.confidence for one in found] == pytest.approx([0.7, 0.2, 0.1], abs=0.04)
    assert found[0].score != untrained

    scores = kseq.evaluation.evaluate_replies(
        model, ["well"] * 101, [*responses, "maybe"], num_results=2
    )
    assert (scores.pairs, scores.listed, scores.recall.all, scores.recall.long) == (101, 100, 90, 0)
    model.replies = ["", "I would  rather not say", " no", "no"]
    assert [one.text for one in model.generate(["well"])[0]] == ["no", "I would rather not say"]
    with pytest.raises(ValueError, match="list of replies is empty"):
        model.replies = [" "]


def test_conversations_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "chat.csv"
    path.write_bytes('Chats\r\n\r\nID;Response;Context\r\n1;"Sí; café";Hola\r\n'.encode("cp1252"))
    assert [side[-1] for side in read_conversations(path)] == ["Hola", "Sí; café"]
    path.write_text("Hola\tSí\n")
    with pytest.raises(ValueError, match="no header that names"):
        read_conversations(path)


@pytest.mark.slow
def test_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chat.csv").write_text("context,response\n" + "Hello,Hi\nThanks,Welcome\n" * 5)
    (tmp_path / "list.txt").write_text("Welcome\nHi\nNever\n")

    tokenizer = kseq.Tokenizer.learn(["Hello Hi Thanks Welcome Never"], "word", min_rows=1)
    encoders = TransformerEncoder(16, 1, 2), TransformerEncoder(16, 1, 2)
    kseq.Replier(*encoders, tokenizer, ["Hi", "Welcome"], units=16).save("new.keras")

    def kseq_(line, stdin=b""):
        return run_command(line, monkeypatch, capsys, stdin)

    assert kseq_("train reply chat.csv --out m.keras --steps 20 --from new.keras")[0] == 0
    assert kseq_("export m.keras m.tflite --replies list.txt --num-results 3")[0] == 0
    _, out, _ = kseq_("predict m.tflite --json", b"Hello\n\n")
    assert [len(json.loads(line)) for line in out.splitlines()] == [3, 0]
    assert kseq_("predict m.keras", b"Thanks\nHello\n")[1] == "Welcome\nHi\n"
    assert "recall at 1 " in kseq_("evaluate m.tflite chat.csv --num-results 1")[1]
    assert "replies  " in kseq_("inspect m.tflite")[1]
    assert "not an option for a Replier" in kseq_("predict m.tflite --beam 4")[2]


def test_a_reply_that_is_too_long_takes_no_place_in_the_list():
    responses = ["Far too long."] * 4 + ["Yes."] * 3 + ["No."] * 2
    assert learn_replies(responses, lambda text: len(text) < 5, 2, 2) == ["Yes.", "No."]


def test_a_word_matches_itself_before_any_training():
    keras.utils.set_random_seed(0)
    words = [first + second for first in "bcdfg" for second in ("at", "ot", "it", "ut")]
    texts = [f"{word} {word} {word}" for word in words]
    model = kseq.Replier.for_data(texts, texts, tokenizer="word", min_rows=1)
    matched = sum(map(str.__eq__, model.predict(texts), texts))
    assert matched >= 10  # Chance would match one of the 20.
