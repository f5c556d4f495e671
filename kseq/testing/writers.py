"""The promises of `Parser` and `Captioner`."""

from typing import Any

import numpy as np
import pytest

from kseq.data import CaptionCodec, Tokenizer, TreeCodec, as_tree
from kseq.data.incomplete import allow_incomplete
from kseq.models import Captioner, Parser
from kseq.search import Beam
from kseq.testing.contract import ModelContract
from kseq.testing.seq2seq import number_words

_COLOURS = {"red": (220, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 220)}


def number_trees(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Lines of numbers, and trees in which each "one" or "two" opens a phrase to the end."""

    def phrase(words: list[str]) -> str:
        first, rest = f"({words[0].upper()} {words[0]})", words[1:] and phrase(words[1:])
        both = f"{first} {rest}" if rest else first
        return f"(P {both})" if words[0] in ("one", "two") else both

    sentences = number_words(count, seed)[0]
    return sentences, [f"(S {phrase(sentence.split())})" for sentence in sentences]


def flags(count: int, seed: int = 0) -> tuple[list[np.ndarray], list[str]]:
    """Noisy pictures of any size with one colour above another, and captions that say so."""
    random, images, captions = np.random.default_rng(seed), [], []
    for top, bottom in random.choice(list(_COLOURS), (count, 2)):
        height, width = random.integers(8, 20, 2)
        rows = np.repeat([_COLOURS[top], _COLOURS[bottom]], height, axis=0)[:, None]
        images.append((rows + random.integers(-20, 20, (2 * height, width, 3))).astype("uint8"))
        captions.append(f"all {top}" if top == bottom else f"{top} over {bottom}")
    return images, captions


class _WriterContract(ModelContract):
    def test_stepping_equals_the_full_pass(self, trained: Any) -> None:
        inputs = self.inputs()
        answers = allow_incomplete(trained.generate, inputs, search=Beam(2, num_results=2))
        found = [(item, one) for item, ones in zip(inputs, answers, strict=True) for one in ones]
        full = trained.token_scores([pair[0] for pair in found], [pair[1].tokens for pair in found])
        for (_, hypothesis), scores in zip(found, full, strict=True):
            np.testing.assert_allclose(hypothesis.token_scores, scores, atol=1e-3)


class ParserContract(_WriterContract):
    """Subclass it as `Seq2SeqContract`, and write `make_model`."""

    steps = 100

    def make_model(self, codec: TreeCodec) -> Parser:
        """A small untrained model."""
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


class CaptionerContract(_WriterContract):
    """Subclass it as `Seq2SeqContract`, and write `make_model`. Its pictures have 16 pixels."""

    def make_model(self, codec: CaptionCodec) -> Captioner:
        """A small untrained model."""
        raise NotImplementedError

    def new_model(self) -> Captioner:
        tokenizer = Tokenizer.learn(self.training_data()[1], "word")
        return self.make_model(CaptionCodec(tokenizer, image_size=16, max_target_length=8))

    def training_data(self) -> tuple[list[np.ndarray], list[str]]:
        return flags(320)

    def inputs(self) -> list[np.ndarray]:
        return flags(8, seed=1)[0]

    def test_what_is_no_picture_is_refused(self, trained: Captioner) -> None:
        with pytest.raises(ValueError, match="Input 2: An image is"):
            trained.predict([self.inputs()[0], np.zeros((8, 8, 3))])
