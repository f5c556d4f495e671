"""What each host must do with vectors and additions. A `host` answers as `Driver.java` does."""

import json

import numpy as np
import pytest

import kseq
from kseq.testing.number_words import number_words
from tests.hosts.jvm.driver import RefusalError
from tests.stored.files import FOLDER, NEWEST
from tests.stored.open_classifier import PATH as CLASSIFIER

EMBEDDER, REPLIER = (NEWEST / f"{task}.float.tflite" for task in ("embed", "reply"))
TEXTS = ["one two three", "five", "four four one five two", " "]
NEW_REPLIES = [(text, text) for text in number_words(200, seed=3)[1]]  # More than one block.


def assert_replies_as_python(found, model):
    for chosen, expected in zip(found["chosen"], model.generate(TEXTS), strict=True):
        confidences = [reply.confidence for reply in expected]
        assert [choice["confidence"] for choice in chosen] == pytest.approx(confidences, abs=1e-4)
        scores = {reply.text: reply.confidence for reply in expected}
        for choice in chosen[:1]:  # Replies of the same words in another order may tie.
            assert scores[choice["text"]] == pytest.approx(confidences[0], abs=1e-4)


class TestVectors:
    @pytest.mark.parametrize("path", [EMBEDDER, REPLIER], ids=["embed", "reply"])
    def test_a_vector_is_that_of_python(self, host, path):
        (expected,) = kseq.runtime.load(path).embed(TEXTS[:1])
        np.testing.assert_allclose(host("embed", path, text=TEXTS[0]), expected, atol=1e-4)

    @pytest.mark.parametrize(
        ("text", "message"), [(" ", "blank"), ("one " * 40, "longer"), ("one " * 999, "longer")]
    )
    def test_a_text_with_no_vector_is_refused(self, host, text, message):
        with pytest.raises(RefusalError, match=message):
            host("embed", EMBEDDER, text=text)

    def test_added_replies_are_ranked_as_in_python_and_survive_a_restart(self, host, tmp_path):
        model, removed = kseq.runtime.load(REPLIER), NEW_REPLIES[0][0]
        assert_replies_as_python(host("additions", REPLIER, texts=TEXTS), model)
        for reply, _ in NEW_REPLIES:
            model.additions.add(reply)
        model.additions.remove(removed)
        found = host("additions", REPLIER, add=NEW_REPLIES, remove=[removed], texts=TEXTS)
        assert_replies_as_python(found, model)

        model.additions.save(tmp_path / "python.json")
        saved = (tmp_path / "python.json").read_text()
        assert_replies_as_python(host("additions", REPLIER, saved=saved, texts=TEXTS), model)
        (tmp_path / "host.json").write_text(found["saved"], "utf-8")
        restarted = kseq.runtime.load(REPLIER)
        restarted.additions.load(tmp_path / "host.json")
        assert restarted.replies == model.replies
        assert_replies_as_python(found, restarted)

    def test_added_examples_are_labelled_as_in_python(self, host):
        model, texts = kseq.runtime.load(CLASSIFIER), ["two two", "four four", "five", "one five"]
        added = [("fu\u0308r", "four four four"), ("one", "five")]
        for pair in added:
            model.additions.add(*pair)
        *found, blank = host("additions", CLASSIFIER, add=added, texts=[*texts, ""])["chosen"]
        assert blank == [] and [best["text"] for best, *_ in found][:3] == ["two", "für", "one"]
        for chosen, decision in zip(found, model.classify(texts), strict=True):
            assert chosen[0]["text"] == decision.label
            assert chosen[0]["confidence"] == pytest.approx(decision.confidence, abs=1e-3)

    def test_the_vectors_of_another_model_are_made_again(self, host):
        saved = json.loads(host("additions", REPLIER, add=NEW_REPLIES[:2])["saved"])
        first, second = saved["entries"]
        stale = {"fingerprint": "older", "entries": [first | {"vector": second["vector"]}, second]}
        assert json.loads(host("additions", REPLIER, saved=json.dumps(stale))["saved"]) == saved

    @pytest.mark.parametrize(
        ("path", "request_", "message"),
        [
            (REPLIER, {"saved": '{"fingerprint": "a", "entr'}, "damaged"),
            (REPLIER, {"saved": "{}"}, "damaged"),
            (REPLIER, {"add": [[" ", " "]]}, "blank"),
            (REPLIER, {"add": [["eins", "one"]]}, "takes no example"),
            (FOLDER / "reply.float.tflite", {}, "takes no additions"),
            (EMBEDDER, {}, "task is embed"),
        ],
    )
    def test_a_bad_addition_is_refused(self, host, path, request_, message):
        with pytest.raises(RefusalError, match=message):
            host("additions", path, **request_)
