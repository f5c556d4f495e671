import pytest

import kseq
from kseq.networks import RecurrentEncoder, TransformerEncoder


@pytest.mark.slow
@pytest.mark.jax
class TestTaggerWithCrf(kseq.testing.TaggerContract):
    def make_model(self, reader, tags):
        return kseq.Tagger(TransformerEncoder(16, 1, 2), reader, tags, units=16, crf=True)


@pytest.mark.exhaustive
class TestLstmTagger(kseq.testing.TaggerContract):
    def make_model(self, reader, tags):
        return kseq.Tagger(RecurrentEncoder(16), reader, tags, units=16)


def test_a_sentence_needs_a_tag_for_each_word():
    with pytest.raises(ValueError, match="1 words but 2"):
        kseq.Tagger.for_data(["a"], ["X Y"], "rnn").fit(["a"], ["X Y"])
