import numpy as np
import pytest
from keras import ops

import kseq
from kseq.networks import RecurrentDecoder, RecurrentEncoder, TransformerDecoder, TransformerEncoder
from kseq.search import Beam, Greedy
from tests.helpers import randomise, small_model

IDS = kseq.SpecialIds(pad=39, start=39, end=5)
LISTED, SOURCES = [3, 20, 21], [[30, 20, 30, 31], [7], [8, 9, 10, 11, 12, 13]]


def shortlisted(decoder, **options):
    model = kseq.Seq2Seq(
        TransformerEncoder(8, 1, 2)
        if isinstance(decoder, TransformerDecoder)
        else RecurrentEncoder(8),
        decoder,
        **{"special_ids": IDS, "max_source_length": 6, "max_target_length": 14},
        **options,
    )
    model.ensure_built()
    randomise(model)
    model.shortlist = LISTED
    return model


def assert_scores_are_renormalised(model, answers, copies=True):
    for source, hypotheses in zip(SOURCES, answers, strict=True):
        known = sorted({*LISTED, IDS.pad, IDS.end, *(source if copies else ())})
        assert len({tuple(one.tokens) for one in hypotheses}) == len(hypotheses)
        for one in hypotheses:
            logits = ops.convert_to_numpy(model(model.preprocess([source], [one.tokens])[0]))[0]
            chosen = logits[range(len(one.tokens) + 1), [*one.tokens, IDS.end]]
            expected = chosen - np.logaddexp.reduce(logits[: len(chosen), known], axis=1)
            assert set(one.tokens) <= set(known)
            np.testing.assert_allclose(one.token_scores, expected, atol=1e-4)


@pytest.mark.exhaustive
def test_keras_and_the_file_search_among_the_list_and_the_source(tmp_path):
    decoder = TransformerDecoder(40, 8, 1, 2, tie_output=False, output_bias=True)
    shortlisted(decoder, search=Beam(6, num_results=6, min_length=2)).save(tmp_path / "m.keras")
    model = kseq.load_model(tmp_path / "m.keras")
    answers = model.generate(SOURCES)
    assert_scores_are_renormalised(model, answers)
    assert {token for ones in answers for one in ones for token in one.tokens} - set(LISTED)
    best = [ones[0] for ones in answers]
    scores = model.score(SOURCES, [one.tokens for one in best])
    assert scores == pytest.approx([one.raw_score for one in best], abs=1e-3)

    file = kseq.runtime.load(kseq.export.to_tflite(model, tmp_path / "m.tflite", "none").path)
    assert_scores_are_renormalised(model, file.generate(SOURCES))


def test_ids_of_another_vocabulary_are_not_copied():
    model = shortlisted(RecurrentDecoder(40, 8), source_vocabulary_size=99)
    answers = model.generate(SOURCES, search=Greedy(min_length=3), strict=False)
    assert_scores_are_renormalised(model, answers, copies=False)


def test_a_shortlist_is_learnt_from_the_commonest_tokens():
    model = small_model()
    ids = model.codec.target_tokenizer.encode
    model.learn_shortlist(["eins zwei " * 20, "", "drei zwei"], size=2)
    assert model.shortlist == sorted(ids("eins zwei"))
    with pytest.raises(ValueError, match="every line is empty"):
        model.learn_shortlist([" "])
    assert np.isinf(model.score(["one", "one"], ["eins zwei", "vier"])).tolist() == [False, True]
    with pytest.raises(ValueError, match="cannot be empty"):
        model.shortlist = []
    model.shortlist = [10**6]
    with pytest.raises(ValueError, match="ids from 0 to 269"):
        model.predict(["one"])
