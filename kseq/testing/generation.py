"""The tests that parsers and captioners share."""

import numpy as np

from kseq.data.incomplete import allow_incomplete
from kseq.models.array_to_sequence import ArrayToSequence
from kseq.search import Beam
from kseq.testing.contract import ModelContract


class ArrayToSequenceContract(ModelContract):
    """A `ModelContract` that also compares a search's scores with a teacher-forced pass."""

    def test_stepping_equals_the_full_pass(self, trained: ArrayToSequence) -> None:
        inputs = self.inputs()
        answers = allow_incomplete(trained.generate, inputs, search=Beam(2, num_results=2))
        sources = [x for x, ranked in zip(inputs, answers, strict=True) for _ in ranked]
        hypotheses = [hypothesis for ranked in answers for hypothesis in ranked]
        full = trained.token_scores(sources, [hypothesis.tokens for hypothesis in hypotheses])
        for hypothesis, scores in zip(hypotheses, full, strict=True):
            np.testing.assert_allclose(hypothesis.token_scores, scores, atol=1e-3)
