"""Replies that are added to a file count as if they had been in its list."""

import json

import pytest

import kseq
from kseq.testing.number_words import number_words
from tests.stored.files import FOLDER, NEWEST, load_keras_file

REPLIER = NEWEST / "reply.float.tflite"
CONTEXTS = ["one two three", "five", "four four one five two"]
NEW_REPLIES = number_words(200, seed=3)[1]


def with_additions(replies):
    model = kseq.runtime.load(REPLIER)
    for reply in replies:
        model.additions.add(reply)
    return model


def test_added_replies_score_as_in_a_longer_list():
    model = load_keras_file("reply", NEWEST)
    file = with_additions([*NEW_REPLIES, *model.replies])
    model.replies += NEW_REPLIES
    assert list(file.replies) == model.replies and len(file.additions.entries) > 64
    found, expected = (one.generate(CONTEXTS, num_results=3) for one in (file, model))
    assert any(reply.text in NEW_REPLIES for replies in found for reply in replies)
    for context, offered, best in zip(CONTEXTS, found, expected, strict=True):
        confidences = [reply.confidence for reply in best]
        assert [reply.confidence for reply in offered] == pytest.approx(confidences, abs=1e-4)
        scores = model.score([context] * 3, [reply.text for reply in offered])
        assert [reply.score for reply in offered] == pytest.approx(scores, abs=1e-3)


def test_removing_leaves_the_files_own_list():
    file, plain = with_additions(["eins zwei drei"]), with_additions([])
    file.additions.remove(" eins zwei drei")
    file.additions.remove(plain.replies[0])
    assert file.replies == plain.replies and file.generate(CONTEXTS) == plain.generate(CONTEXTS)


def test_saved_vectors_are_used_only_by_the_model_that_made_them(tmp_path):
    path, file, restarted = tmp_path / "a.json", with_additions(NEW_REPLIES[:9]), with_additions([])
    file.additions.save(path)
    restarted.additions.load(path)
    assert restarted.generate(CONTEXTS) == file.generate(CONTEXTS)

    saved = json.loads(path.read_text())
    saved["entries"][0]["vector"] = saved["entries"][1]["vector"]
    for fingerprint, source in [(saved["fingerprint"], 1), ("older", 0)]:
        path.write_text(json.dumps(saved | {"fingerprint": fingerprint}))
        restarted.additions.load(path)
        assert (
            restarted.additions.entries[0].vector == file.additions.entries[source].vector
        ).all()


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe", b'{"entries": [1]}'])
def test_a_damaged_save_is_refused_and_changes_nothing(tmp_path, content):
    file = with_additions(["eins zwei drei"])
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(ValueError, match="damaged, or holds no saved additions"):
        file.additions.load(tmp_path / "a.json")
    assert file.replies[-1] == "eins zwei drei"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "blank"),
        (["eins " * 40], "longer than the model reads"),
        (["eins " * 999], "longer than the model reads"),
        ([["eins", "zwei"]], "one text at a time"),
        (["eins", "one"], "takes no example"),
    ],
)
def test_a_bad_addition_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        with_additions([]).additions.add(*arguments)


def test_an_older_file_says_how_to_get_vectors_and_additions():
    file = kseq.runtime.load(FOLDER / "reply.float.tflite")
    for call in (lambda: file.additions.add("eins"), lambda: file.embed(["one"])):
        with pytest.raises(ValueError, match=r"\.keras file again"):
            call()
