"""The contract suite of `Classifier`, and the part of it that taggers share."""

from typing import Any

import numpy as np
import pytest

from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.readers import NumberReader, Reader, TextReader
from kseq.tasks.labels.model.classifier import Classifier
from kseq.tasks.labels.model.labeller import Labeller
from kseq.testing.contract import ModelContract
from kseq.testing.number_words import number_words

MAX_TEST_LENGTH = 16


class LabellerContract(ModelContract):
    """The tests that classifiers and taggers share."""

    steps = 100

    def test_probabilities_ignore_padding_and_batch_mates(self, trained: Labeller) -> None:
        encoded = trained.reader.encode_all(self.inputs())
        for index, together in trained.run_each(encoded):
            ((_, alone),) = trained.run_each([encoded[index]])
            real = slice(len(encoded[index])) if alone["label"].ndim else None
            batched = together["probabilities"][real]
            np.testing.assert_allclose(batched, alone["probabilities"][real], atol=1e-4)
            np.testing.assert_allclose(batched.sum(axis=-1), 1, atol=1e-4)

    def test_input_past_the_limit_is_refused(self, trained: Labeller) -> None:
        first = self.inputs()[0]
        too_long = f"{first} " * 20 if isinstance(first, str) else np.repeat(first, 20, axis=0)
        with pytest.raises(ValueError, match=r"(?s)Input 2, .* is over"):
            trained.predict([first, too_long])


class ClassifierContract(LabellerContract):
    """The tests that every `Classifier` must pass. Subclass it and implement `make_model`.

    Attributes:
        numeric: Whether the inputs are arrays of numbers rather than texts.
    """

    numeric = False

    def make_model(self, reader: Reader, labels: list[Label]) -> Classifier:
        """Returns a small untrained model.

        Args:
            reader: The reader of the test's inputs.
            labels: The labels of the test's examples.

        Returns:
            The model to test.
        """
        raise NotImplementedError

    def new_model(self) -> Classifier:
        x, labels = self.training_data()
        if self.numeric:
            return self.make_model(
                NumberReader((50, 0), (9, 1), max_length=MAX_TEST_LENGTH), labels
            )
        reader = TextReader(Tokenizer.learn(x, "word"), max_length=MAX_TEST_LENGTH)
        return self.make_model(reader, labels)

    def training_data(self) -> tuple[list[Any], list[Label]]:
        return self._examples(640, seed=0)

    def inputs(self) -> list[Any]:
        return self._examples(8, seed=1)[0]

    def _examples(self, count: int, seed: int) -> tuple[list[Any], list[Label]]:
        """Returns `count` random inputs and their labels, which are easy to learn."""
        if not self.numeric:
            texts = number_words(count, seed)[0]
            return texts, ["has one" if "one" in text else "007" for text in texts]
        random = np.random.default_rng(seed)
        high = random.random(count) < 0.5
        x = [random.normal((35 + 30 * level, 0), 1, (random.integers(4, 12), 2)) for level in high]
        return x, high.tolist()

    def test_empty_input_gets_no_label(self, trained: Classifier) -> None:
        assert trained.predict([[] if self.numeric else " "]) == [None]
