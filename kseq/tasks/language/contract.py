"""The contract suite of `LanguageModel`."""

import random

import numpy as np
import pytest
from keras import ops

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.search import Beam
from kseq.tasks.language.model import LanguageModel, TransformerLanguageModel
from kseq.testing.contract import ModelContract

_WORDS = ["one", "two", "three", "four", "five", "six"]
_Model = LanguageModel | TransformerLanguageModel


class LanguageModelContract(ModelContract):
    """The tests that every language model must pass. Subclass it and implement `make_model`."""

    steps = 100

    def make_model(self, tokenizer: Tokenizer) -> _Model:
        """Returns a small untrained model.

        Args:
            tokenizer: The word tokenizer of the test's text.

        Returns:
            The model to test.
        """
        raise NotImplementedError

    def new_model(self) -> _Model:
        return self.make_model(Tokenizer.learn(_WORDS, "word", min_rows=1))

    def training_data(self) -> tuple[list[str], None]:
        """Returns lines that count up to six, and no targets."""
        starts = random.Random(0).choices(range(5), [8, 2, 2, 2, 2], k=600)
        return [" ".join(_WORDS[start:]) for start in starts], None

    def inputs(self) -> list[str]:
        return ["one", "two three four", "one two", "five six", "three four five", ""]

    def test_chunks_of_any_size_equal_the_whole_text(self, trained: _Model) -> None:
        tokens, _ = trained.preprocess(self.training_data()[0][:20])
        whole = ops.convert_to_numpy(ops.log_softmax(trained(tokens)))[0]
        if isinstance(trained, TransformerLanguageModel):
            text = tokens[0, : trained.context_length + 1]
            expected = whole[np.arange(len(text) - 1), text[1:]]
            for first in (1, 2, len(text) - 1):
                found = trained.scores_along(text, first)
                np.testing.assert_allclose(found, expected[first - 1 :], atol=1e-3)
            return
        chunks = [scores for scores, _ in trained.advance_in_chunks(tokens[0], None)]
        assert len({len(chunk) for chunk in chunks}) > 1
        np.testing.assert_allclose(np.concatenate(chunks), whole, atol=1e-3)

    def test_search_scores_and_suggestions_agree(self, trained: _Model) -> None:
        prompts = ["one", "two three four", ""]
        answers = trained.generate(prompts, search=Beam(2))
        full = trained.token_scores(prompts, [best.tokens for best, *_ in answers])
        suggestions = trained.suggest(prompts, 1)
        # A Transformer's word also has to end, which is all but certain here.
        tolerance = 0.02 if isinstance(trained, TransformerLanguageModel) else 1e-3
        for (best, *_), scores, (word,) in zip(answers, full, suggestions, strict=True):
            np.testing.assert_allclose(best.token_scores, scores, atol=1e-3)
            assert str(best.text).startswith(word.word)
            assert word.probability == pytest.approx(np.exp(scores[0]), abs=tolerance)
