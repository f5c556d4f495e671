"""What the CTC head does for the attention recogniser, in training and in its search."""

import keras
import numpy as np
import pytest
from keras import ops

import kseq
from kseq.data.tokenizers.tokenizer import Tokenizer
from kseq.layers import BahdanauAttention, SpecAugment
from kseq.models.base import TaskModel
from kseq.networks import RecurrentDecoder, SpeechFrontEnd, StreamingConvEncoder
from kseq.search import Beam
from kseq.tasks.speech.contract import PITCHES, RATE, whistled
from kseq.tasks.speech.data.feed import TOKENS_PER_SECOND
from kseq.tasks.speech.data.transcriber import audio_inputs, best_tokens
from kseq.tasks.speech.model.guided_attention import alignment_loss, ctc_alignment
from kseq.tasks.speech.model.monotonic import MonotonicAttention, MonotonicDecoder

SETTINGS = ("ctc_search_weight", "alignment_weight", "token_dropout")


def untrained(attention="luong", **settings):
    keras.utils.set_random_seed(0)
    tokenizer = Tokenizer.learn(PITCHES, "word", min_rows=1)
    decoder = RecurrentDecoder(tokenizer.vocabulary_size, 8, attention=attention)
    parts = SpeechFrontEnd(RATE, 8, 4), StreamingConvEncoder(8, 1), decoder
    model = kseq.AttentionRecognizer(*parts, tokenizer, max_target_length=6, **settings)
    model.ensure_built()
    return model


def confident(path):
    return ops.array(20 * np.eye(6)[path], "float32")


def test_a_token_is_aligned_where_it_begins_even_if_it_repeats_or_another_is_missed():
    path = [[0, 0, 4, 4, 0, 4, 5, 0, 0, 4, 0, 3], [4, 0, 0, 0, 0, 0, 0, 5, 4, 0, 4, 4]]
    targets, mask = ops.array([[4, 4, 5, 4, 3], [4, 3, 5, 4, 0]]), np.arange(12) < [[12], [10]]
    alignment = ops.convert_to_numpy(ctc_alignment(targets, confident(path), ops.array(mask)))
    assert alignment[0].argmax(axis=1).tolist() == [2, 5, 6, 9, 11]
    assert alignment[1, [0, 2, 3]].argmax(axis=1).tolist() == [0, 7, 8]
    assert not alignment[1, :, 10:].any()


def test_an_untrained_head_aligns_along_the_diagonal():
    alignment = ctc_alignment(
        ops.array([[3, 3, 5]]), ops.zeros((1, 27, 500)), ops.ones((1, 27)) > 0
    )
    assert ops.convert_to_numpy(alignment)[0].argmax(axis=1).tolist() == [4, 13, 22]


def test_the_alignment_loss_counts_real_tokens_by_their_rows_weights():
    # Each row has one token, then its end token, which belongs after it, and then padding.
    attention = ops.array([[[0.5, 0.5], [0.1, 0.9], [1, 0]], [[0.2, 0.8], [0.3, 0.7], [1, 0]]])
    inputs = attention, ops.array([[4, 0, 0], [5, 0, 0]]), confident([[4, 0], [5, 0]])
    loss = alignment_loss(*inputs, ops.ones((2, 2)) > 0, ops.array([1.0, 3.0]))
    after = 1 / (1 + np.exp(-1.5))  # The two frames are 2 and 1 standard deviations from the end.
    rows = np.log([0.5, 0.2]) + after * np.log([0.9, 0.7]) + (1 - after) * np.log([0.1, 0.3])
    assert float(loss) == pytest.approx(-(rows @ [1, 3]) / 8, rel=1e-4)


@pytest.mark.parametrize("previous", [None, 0, 3])
def test_monotonic_attention_stops_as_a_reader_who_tosses_a_coin_at_each_frame(previous):
    keras.utils.set_random_seed(0)
    query, memory = keras.random.normal((1, 1, 4)), 3 * keras.random.normal((1, 9, 4))
    attention, first = MonotonicAttention(), 0 if previous is None else previous + 1
    _, weights = attention(
        query, memory, previous=ops.cast([[np.arange(9) == first - 1]], "float32")
    )
    energies = BahdanauAttention.score(attention, query, attention.keys(memory))
    expected, reading = np.zeros(9), 1.0
    for frame, stop in list(enumerate(ops.convert_to_numpy(ops.sigmoid(energies - 2))[0, 0]))[
        first:
    ]:
        expected[frame], reading = reading * stop, reading * (1 - stop)
    np.testing.assert_allclose(weights[0, 0], expected / expected.sum(), atol=1e-3)


def test_the_search_gives_the_scores_of_the_full_pass():
    model, audio = untrained(search=Beam(min_length=3)), audio_inputs(whistled("low high")[0])
    found = model.run("transcribe", **audio)
    ids = np.array([[model.special_ids.start, *best_tokens(found)]], "int32")
    steps = np.arange(ids.shape[1])
    scores, tokens = found["token_scores"][0, 0, steps], found["tokens"][0, 0, steps]
    inputs = (*audio.values(), ids)
    np.testing.assert_allclose(scores, model.full_pass(inputs)[0, steps, tokens], atol=1e-3)
    model.ctc_search_weight = 0.0
    alone = ops.convert_to_numpy(ops.log_softmax(model(inputs)))
    np.testing.assert_allclose(model.full_pass(inputs), alone, atol=1e-4)
    assert abs(scores - alone[0, steps, tokens]).max() > 0.1


@pytest.mark.parametrize(
    ("settings", "losses"),
    [({}, 2), ({"alignment_weight": 0}, 1), ({"attention": None}, 1), ({"ctc_weight": 0}, 0)],
)
def test_a_loss_is_added_only_if_the_model_has_its_parts(settings, losses):
    model = untrained(**settings)
    model(model.preprocess([whistled("low high")], ["low high"])[0], training=True)
    assert len(model.losses) == losses and np.isfinite(list(map(float, model.losses))).all()


def test_settings_are_saved_and_are_off_in_a_config_that_lacks_them():
    config = untrained(**dict.fromkeys(SETTINGS, 0.25)).get_config()
    older = {name: value for name, value in config.items() if name not in SETTINGS}
    for saved, value in [(config, 0.25), (older, 0)]:
        model = kseq.AttentionRecognizer.from_config(saved)
        assert [getattr(model, name) for name in SETTINGS] == [value] * 3


@pytest.mark.parametrize("name", SETTINGS)
def test_a_negative_setting_is_refused(name):
    with pytest.raises(ValueError, match=name):
        untrained(**{name: -0.1})


@pytest.mark.parametrize(("settings", "seconds"), [({}, 30), ({"batch_tokens": 3000}, 60)])
def test_a_batch_has_half_a_minute_unless_its_size_is_given(settings, seconds, monkeypatch):
    monkeypatch.setattr(TaskModel, "fit", lambda self, *data, **given: given["batch_tokens"])
    assert untrained().fit([], [], **settings) == seconds * TOKENS_PER_SECOND


@pytest.mark.exhaustive
class TestMonotonic(kseq.testing.RecognizerContract):
    steps = 250

    def make_model(self, tokenizer, sample_rate):
        # A mask over a tone's few bands would hide its whole word.
        return kseq.AttentionRecognizer(
            SpeechFrontEnd(sample_rate, 24, 8, SpecAugment(0.05, 3, 0.05, 1)),
            StreamingConvEncoder(24, 2, lookahead=2),
            MonotonicDecoder(tokenizer.vocabulary_size, 32, attention=MonotonicAttention()),
            tokenizer,
            max_seconds=3,
            max_target_length=16,
        )
