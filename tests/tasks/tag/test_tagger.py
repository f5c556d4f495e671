import pytest

import kseq
from kseq.networks import RecurrentEncoder, TransformerEncoder
from tests.tasks.tag.entities import small_encoder


@pytest.mark.slow
@pytest.mark.jax
class TestTaggerWithCrf(kseq.testing.TaggerContract):
    def make_model(self, reader, tags):
        return kseq.Tagger(TransformerEncoder(16, 1, 2), reader, tags, units=16, crf=True)


@pytest.mark.exhaustive
class TestTaggerOnSubwords(kseq.testing.TaggerContract):
    def make_model(self, reader, tags):
        tokenizer = kseq.Tokenizer.learn(self.training_data()[0], "word")
        return kseq.Tagger(small_encoder(tokenizer), kseq.data.TextReader(tokenizer), tags)

    def new_model(self):
        model = super().new_model()
        model.max_source_length = 40  # The test's unknown words are spelt in bytes.
        return model


@pytest.mark.exhaustive
class TestLstmTagger(kseq.testing.TaggerContract):
    def make_model(self, reader, tags):
        return kseq.Tagger(RecurrentEncoder(16), reader, tags, units=16)


def test_a_sentence_needs_a_tag_for_each_word():
    with pytest.raises(ValueError, match="1 words but 2"):
        kseq.Tagger.for_data(["a"], ["X Y"], "rnn").fit(["a"], ["X Y"])
