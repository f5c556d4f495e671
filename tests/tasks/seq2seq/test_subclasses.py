"""A subclass's search must run the model that was trained."""

import pytest
from keras import ops

import kseq
from kseq.export.tflite import plan_for
from kseq.networks import TransformerDecoder, TransformerEncoder
from kseq.search import Greedy


class Biased(kseq.Seq2Seq):
    only_in_training = False

    def call(self, inputs, training=False):
        logits = super().call(inputs, training)
        return logits if self.only_in_training and not training else logits + ops.arange(9.0)


def test_a_call_that_search_would_not_run_is_refused():
    model = Biased(
        TransformerEncoder(8, 1), TransformerDecoder(9, 8, 1), search=Greedy(max_length=2)
    )
    for use in (lambda: model.predict([[4, 5]]), lambda: plan_for(model)):
        with pytest.raises(ValueError, match=r"Biased\.call changes the scores"):
            use()
    model.only_in_training = True
    assert plan_for(model).task == "seq2seq"
