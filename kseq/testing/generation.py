"""The promises that parsers and captioners share."""

from typing import Any

import numpy as np

from kseq.data.incomplete import allow_incomplete
from kseq.search import Beam
from kseq.testing.contract import ModelContract


class ArrayToSequenceContract(ModelContract):
    def test_stepping_equals_the_full_pass(self, trained: Any) -> None:
        inputs = self.inputs()
        answers = allow_incomplete(trained.generate, inputs, search=Beam(2, num_results=2))
        found = [(item, one) for item, ones in zip(inputs, answers, strict=True) for one in ones]
        full = trained.token_scores([pair[0] for pair in found], [pair[1].tokens for pair in found])
        for (_, hypothesis), scores in zip(found, full, strict=True):
            np.testing.assert_allclose(hypothesis.token_scores, scores, atol=1e-3)
