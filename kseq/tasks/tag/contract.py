"""The contract suite of `Tagger`."""

from kseq.tasks.labels.contract import MAX_TEST_LENGTH, LabellerContract
from kseq.tasks.labels.data.label_set import Label
from kseq.tasks.labels.data.readers import WordReader
from kseq.tasks.tag.model.tagger import Tagger
from kseq.testing.number_words import number_words


class TaggerContract(LabellerContract):
    """The tests that every `Tagger` must pass. Subclass it and implement `make_model`."""

    def make_model(self, reader: WordReader, tags: list[Label]) -> Tagger:
        """Returns a small untrained model.

        Args:
            reader: The reader of the test's sentences.
            tags: The distinct tags.

        Returns:
            The model to test.
        """
        raise NotImplementedError

    def new_model(self) -> Tagger:
        sentences, tags = self.training_data()
        model = self.make_model(WordReader.learn(sentences), sorted(set(" ".join(tags).split())))
        model.max_source_length = MAX_TEST_LENGTH
        return model

    def training_data(self) -> tuple[list[str], list[str]]:
        return number_words(640)

    def inputs(self) -> list[str]:
        return number_words(8, seed=1)[0]

    def test_each_word_gets_a_tag(self, trained: Tagger) -> None:
        sentences = ["", "one  猫 unheard-of-and-rather-long", ["New York", "two"]]
        assert list(map(len, trained.predict(sentences))) == [0, 3, 2]
