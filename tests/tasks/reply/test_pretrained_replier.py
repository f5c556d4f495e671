import numpy as np
import pytest

import kseq
from kseq.data.batching.feeds import Batching
from kseq.tasks.reply.data.feed import ReplyFeed
from kseq.testing.number_words import number_words
from tests.helpers import assert_close, randomise, run_command, small_embedder

CONTEXTS, RESPONSES = number_words(20)


@pytest.mark.slow
class TestContract(kseq.testing.ReplierContract):
    steps = 100

    def make_model(self, tokenizer, replies):
        return kseq.Replier.from_encoder(small_embedder(tokenizer=tokenizer), replies=replies)


def test_it_starts_from_the_encoders_cosine():
    source = small_embedder()
    model = kseq.Replier.from_encoder(source, CONTEXTS, RESPONSES, min_rows=1)
    cosines = (source.embed(CONTEXTS) * source.embed(RESPONSES)).sum(axis=1)
    assert_close(model.score(CONTEXTS, RESPONSES), 20 * cosines, 1e-4)
    assert_close(model.embed(CONTEXTS), source.embed(CONTEXTS))
    assert sorted(model.replies) == sorted(set(RESPONSES))


@pytest.mark.parametrize("static_shapes", [False, True])
@pytest.mark.parametrize("pooling", ["mean", "cls", "max"])
def test_packed_texts_score_as_padded_ones_do(pooling, static_shapes):
    model = kseq.Replier.from_encoder(small_embedder(pooling=pooling), replies=RESPONSES)
    randomise(model)
    pairs = model.codec.encode_pairs(CONTEXTS, RESPONSES)
    batching = Batching(1, 20, static_shapes=static_shapes)
    packed, targets = next(model.batches(pairs, None, batching).repeat())
    padded, _ = next(ReplyFeed(pairs, model.codec.special_ids.pad, batching).repeat())
    real = np.ix_(targets[:, 0] >= 0, packed[2][:, 0] > -1e8)
    assert_close(np.array(model(packed))[real], np.array(model(padded))[real], 1e-3)
    assert len(packed[3][0]) < 20


def test_what_it_cannot_start_from_or_read_is_refused():
    source = small_embedder()
    with pytest.raises(ValueError, match="pretrained text encoder"):
        kseq.Replier.from_encoder("a/name", replies=RESPONSES)
    with pytest.raises(ValueError, match="or else a list"):
        kseq.Replier.from_encoder(source)
    with pytest.raises(ValueError, match="may be private"):
        kseq.Replier.from_encoder(source, CONTEXTS[:3], ["eins", "zwei", "drei"])
    model = kseq.Replier.from_encoder(source, replies=RESPONSES)
    with pytest.raises(ValueError, match="at most 15 tokens"):
        model.max_target_length = 15


@pytest.mark.slow
def test_the_command_trains_from_an_encoder_and_its_file_takes_replies(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    small_embedder().save("encoder.keras")
    (tmp_path / "chat.csv").write_text("context,response\none,fünf\ntwo,vier drei\n")
    for line in [
        "train reply chat.csv --from encoder.keras --min-rows 1 --out m.keras",
        "export m.keras m.tflite --quantize none --num-results 4",
    ]:
        status, _, errors = run_command(line, monkeypatch, capsys)
        assert status == 0, errors
    model, file = kseq.load_model("m.keras"), kseq.runtime.load("m.tflite")
    model.replies += ["eins zwei"]
    file.additions.add("eins zwei")
    (found,), (expected,) = file.generate(["two"]), model.generate(["two"])
    assert [reply.text for reply in found] == [reply.text for reply in expected]
    assert_close(*([reply.confidence for reply in one] for one in (found, expected)), 1e-4)
