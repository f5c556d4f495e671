"""What each host must do in a conversation. A `host` answers as `Driver.java` does."""

import pytest

import kseq
from tests.hosts.jvm.driver import RefusalError
from tests.stored import chat

REPLIES = ["eins", "vier\ndrei", "zwei"]


class TestConversations:
    def test_a_conversation_is_that_of_python(self, host):
        messages, talk = chat.MESSAGES * 3, kseq.runtime.load(chat.FLOAT).conversation("Count.")
        found = host("converse", chat.FLOAT, texts=messages, text="v", replies=REPLIES)
        assert [partials[-1] for partials in found["partials"]] == [*map(talk.send, messages)]
        assert all(len(set(partials)) > 1 for partials in found["partials"])
        assert found["forgotten"] == talk.forgotten > 0
        talk.add("user", "again")
        words = [(one.word, one.probability) for one in talk.suggest("v", 1)]
        replies = [(one.text, one.confidence) for one in talk.choose(REPLIES, 2)]
        for ours, (text, confidence) in zip(found["best"], words + replies, strict=True):
            assert ours == {"text": text, "confidence": pytest.approx(confidence, abs=1e-4)}

    def test_a_message_that_is_too_long_is_refused(self, host):
        with pytest.raises(RefusalError, match="longer than the model reads"):
            host("converse", chat.FLOAT, texts=["one " * 200], text="", replies=REPLIES)
