"""The contract suite of `Replier`."""

import numpy as np

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.reply.model import Replier
from kseq.testing.contract import ModelContract
from kseq.testing.number_words import number_words


def _conversations(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Returns contexts, and replies made of the first and last of their German words, sorted."""
    contexts, german = number_words(count, seed)
    return contexts, [f"{min(line.split())} {max(line.split())}" for line in german]


class ReplierContract(ModelContract):
    """The tests that every `Replier` must pass. Subclass it and implement `make_model`."""

    def make_model(self, tokenizer: Tokenizer, replies: list[str]) -> Replier:
        """Returns a small untrained model.

        Args:
            tokenizer: The tokenizer of the test's contexts and replies.
            replies: The list of replies.

        Returns:
            The model to test.
        """
        raise NotImplementedError

    def new_model(self) -> Replier:
        contexts, responses = self.training_data()
        return self.make_model(Tokenizer.learn(contexts + responses, "word"), responses)

    def training_data(self) -> tuple[list[str], list[str]]:
        return _conversations(640)

    def inputs(self) -> list[str]:
        return _conversations(8, seed=1)[0]

    def test_ranking_equals_scoring_each_pair(self, trained: Replier) -> None:
        context, replies = self.inputs()[0], trained.replies
        scores = trained.score([context] * len(replies), replies)
        (offered,) = trained.generate([context], num_results=3)
        assert [reply.index for reply in offered] == list(np.argsort(-scores)[:3])
        shares = np.exp(scores - np.logaddexp.reduce(scores))
        np.testing.assert_allclose(offered[0].confidence, shares.max(), atol=1e-4)

    def test_blank_context_gets_no_reply(self, trained: Replier) -> None:
        assert trained.generate(["", " \t"]) == [[], []]
