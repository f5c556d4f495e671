"""Reusable tests of a `Seq2Seq`, on a task that is learnt in seconds."""

import numpy as np
import pytest
from keras import ops

from kseq.data.incomplete import allow_incomplete
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.search import Beam, Greedy
from kseq.tasks.seq2seq.model.seq2seq import Seq2Seq
from kseq.testing.contract import ModelContract
from kseq.testing.number_words import NUMBER_WORDS, number_words


class Seq2SeqContract(ModelContract):
    """The tests that every `Seq2Seq` must pass, whatever its encoder and decoder are.

    Subclass it in a test file, under a name that starts with `Test`, and write `make_model`:

    class TestMine(kseq.testing.Seq2SeqContract):
        def make_model(self, tokenizer):
            decoder = MyDecoder(tokenizer.vocabulary_size, units=32)
            return kseq.Seq2Seq(MyEncoder(32), decoder, tokenizer, tokenizer)
    """

    def make_model(self, tokenizer: Tokenizer) -> Seq2Seq:
        """Builds the model to test.

        Args:
            tokenizer: The tokenizer to use on both sides.

        Returns:
            A small untrained model.
        """
        raise NotImplementedError

    def new_model(self) -> Seq2Seq:
        words = [*NUMBER_WORDS, *NUMBER_WORDS.values()]
        return self.make_model(Tokenizer.learn(words, "word", min_rows=1))

    def training_data(self) -> tuple[list[str], list[str]]:
        return number_words(640)

    def inputs(self) -> list[str]:
        return number_words(8, seed=1)[0]

    def test_trains_for_the_steps_asked(self, trained: Seq2Seq) -> None:
        assert int(trained.optimizer.iterations.numpy()) == self.steps

    def test_logits_ignore_padding_and_batch_mates(self, trained: Seq2Seq) -> None:
        sources, targets = number_words(4, seed=2)
        inputs, _ = trained.preprocess(sources, targets)
        together = ops.convert_to_numpy(trained([np.pad(ids, ((0, 0), (0, 5))) for ids in inputs]))
        for row, (source, target) in enumerate(zip(sources, targets, strict=True)):
            alone = ops.convert_to_numpy(trained(trained.preprocess([source], [target])[0]))[0]
            np.testing.assert_allclose(together[row, : len(alone)], alone, atol=1e-3)

    @pytest.mark.parametrize("search", [Greedy(), Beam(3, num_results=3)], ids=["greedy", "beam"])
    def test_stepping_equals_the_full_pass(self, trained: Seq2Seq, search: Beam | Greedy) -> None:
        sources = self.inputs()
        answers = allow_incomplete(trained.generate, sources, search=search)
        hypotheses = [hypothesis for ranked in answers for hypothesis in ranked]
        repeated = [source for source, ranked in zip(sources, answers, strict=True) for _ in ranked]
        full = trained.token_scores(repeated, [hypothesis.tokens for hypothesis in hypotheses])
        for hypothesis, scores in zip(hypotheses, full, strict=True):
            np.testing.assert_allclose(hypothesis.token_scores, scores, atol=1e-3)
            assert (hypothesis.attention is not None) == trained.decoder.attends
            if hypothesis.attention is not None:
                np.testing.assert_allclose(hypothesis.attention.sum(axis=1), 1, atol=1e-4)

    def test_blank_source_gives_empty_text(self, trained: Seq2Seq) -> None:
        assert trained.predict(["", " \t"]) == ["", ""]

    def test_source_past_the_limit_is_refused(self, trained: Seq2Seq) -> None:
        too_long = " ".join(["one"] * trained.codec.max_source_length)
        with pytest.raises(ValueError, match="Line 2 is over"):
            trained.predict(["one", too_long])
