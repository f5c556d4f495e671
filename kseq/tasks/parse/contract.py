"""The contract suite of `Parser`."""

import pytest

from kseq.tasks.parse.data.codec import TreeCodec
from kseq.tasks.parse.data.trees import as_tree
from kseq.tasks.parse.model import Parser
from kseq.testing.generation import ArrayToSequenceContract
from kseq.testing.number_words import number_words


def number_trees(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Returns lines of number words, and trees in which "one" and "two" open a phrase.

    Each phrase runs to the end of its sentence.
    """

    def phrase(words: list[str]) -> str:
        first, rest = f"({words[0].upper()} {words[0]})", words[1:] and phrase(words[1:])
        both = f"{first} {rest}" if rest else first
        return f"(P {both})" if words[0] in ("one", "two") else both

    sentences = number_words(count, seed)[0]
    return sentences, [f"(S {phrase(sentence.split())})" for sentence in sentences]


class ParserContract(ArrayToSequenceContract):
    """The tests that every `Parser` must pass. Subclass it and implement `make_model`."""

    steps = 100

    def make_model(self, codec: TreeCodec) -> Parser:
        """Returns a small untrained model.

        Args:
            codec: The codec of the test's sentences and trees.

        Returns:
            The model to test.
        """
        raise NotImplementedError

    def new_model(self) -> Parser:
        model = self.make_model(TreeCodec.learn(self.training_data()[1]))
        model.max_source_length = 16
        return model

    def training_data(self) -> tuple[list[str], list[str]]:
        return number_trees(640)

    def inputs(self) -> list[str]:
        return number_trees(8, seed=1)[0]

    def test_any_sentence_gets_a_tree_over_its_words(self, trained: Parser) -> None:
        blank, tree = trained.predict([" ", "猫 ( one f(x) " * 4])
        assert blank == ""
        assert as_tree(tree).words() == ["猫", "-LRB-", "one", "f-LRB-x-RRB-"] * 4

    def test_sentence_past_the_limit_is_refused(self, trained: Parser) -> None:
        with pytest.raises(ValueError, match=r"Line 2, .* is over"):
            trained.predict(["one", "one " * 17])
