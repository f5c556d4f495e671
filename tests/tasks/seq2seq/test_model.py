import keras
import numpy as np
import pytest
import tensorflow as tf

import kseq
from kseq.networks import RecurrentDecoder, TransformerEncoder
from kseq.search import Beam, Greedy
from kseq.tasks.seq2seq.model import presets
from kseq.testing.number_words import number_words
from tests.helpers import small_model


def test_it_translates_what_it_learnt(numbers_model):
    sources, targets = number_words(40, seed=9)
    assert sum(map(str.__eq__, numbers_model.predict(np.array(sources)), targets)) >= 38


def test_score_is_the_log_probability_of_the_target_and_its_end(numbers_model):
    sources, targets = ["one two", "five"], ["eins zwei", "drei vier eins"]
    inputs, expected = numbers_model.preprocess(sources, targets)
    scores = keras.ops.log_softmax(numbers_model(inputs)).numpy()
    picked = np.take_along_axis(scores, expected[..., None], -1)[..., 0] * (expected > 0)
    np.testing.assert_allclose(numbers_model.score(sources, targets), picked.sum(1), atol=1e-4)


def test_an_output_that_hits_the_limit_says_so(numbers_model):
    answers = numbers_model.generate(["one", "one two three"], search=Greedy(max_length=2))
    found = [(best.text, best.truncated) for (best,) in answers]
    assert found == [("eins", False), ("eins zwei", True)]


def test_the_reported_loss_is_for_each_real_token_whatever_the_batches():
    model, data = small_model(), number_words(33)
    model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    scores = np.concatenate(model.token_scores(*data))
    inputs, expected = model.preprocess(*data)
    accuracy = (np.argmax(model(inputs), -1) == expected)[expected > 0].mean()
    right = pytest.approx([-scores.mean(), accuracy], abs=1e-4)
    for batch_size in (1, 32):
        assert model.evaluate(*data, batch_size=batch_size, verbose=0) == right
    for length in (8, 64):
        padded = [np.pad(ids, ((0, 0), (0, length - ids.shape[1]))) for ids in (*inputs, expected)]
        model.reset_metrics()
        assert model.test_on_batch(tuple(padded[:2]), padded[2]) == right


def ids_model():
    return kseq.Seq2Seq(
        TransformerEncoder(32, 1, dropout=0),
        RecurrentDecoder(8, 32, dropout=0),
        source_vocabulary_size=20,
        special_ids=kseq.SpecialIds(pad=7, start=7, end=0),
        max_source_length=6,
        max_target_length=6,
    )


def ids_dataset():
    """Sources of ids 10 to 15, and targets that are 9 less."""
    random = np.random.default_rng(0)
    rows = [random.integers(1, 7, size=random.integers(1, 4)) for _ in range(300)]
    spec = tf.TensorSpec((None,), tf.int64)
    return tf.data.Dataset.from_generator(
        lambda: ((row + 9, row) for row in rows), output_signature=(spec, spec)
    )


@pytest.mark.exhaustive
def test_it_learns_from_tf_data_with_the_users_special_ids(tmp_path):
    model, pad = ids_model(), tf.constant(7, tf.int64)
    batches = ids_dataset().padded_batch(32, padding_values=pad)
    history = model.fit(batches, validation_data=ids_dataset(), steps=150, batch_size=32, verbose=0)
    assert history.history["val_loss"][-1] < history.history["val_loss"][0]
    model.save(tmp_path / "ids.keras")
    loaded = kseq.load_model(tmp_path / "ids.keras")
    assert loaded.predict([[10, 15, 12], np.array([13, 7, 7]), []]) == [[1, 6, 3], [4], []]


class Texts(keras.utils.PyDataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return tuple(side[4 * index : 4 * index + 4] for side in number_words(8))


def test_every_form_of_the_same_data_gives_the_same_loss():
    model, data = small_model(), number_words(8)
    lines = tf.data.Dataset.from_tensor_slices(data)
    ids = tuple(map(tf.ragged.constant, zip(*model.codec.encode_pairs(*data), strict=True)))
    ragged = tf.data.Dataset.from_tensor_slices(ids).batch(3)
    expected = pytest.approx(model.evaluate(*data, verbose=0), abs=1e-5)
    for dataset in (lines, lines.batch(3), ragged, Texts()):
        assert model.evaluate(dataset, verbose=0) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": np.ones(7)}, "sample_weight"),
        ({"class_weight": {1: 2.0}}, "class_weight"),
        ({"initial_epoch": -1}, "initial_epoch"),
        ({"validation_split": 1.5}, "between 0 and 1"),
        ({"validation_data": ["a", "b", "c", "d"]}, r"\(x, y\)"),
        ({"callbacks": [keras.callbacks.ReduceLROnPlateau()]}, "so does the model's schedule"),
        ({"minutes": 0}, "above 0"),
        ({"checkpoint": "/no/such/folder/run"}, "make the folder"),
        ({"epoch": 3}, "unexpected keyword"),
    ],
)
def test_fit_refuses_what_it_would_not_honour(options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        small_model().fit(*number_words(8), **options)


def test_an_endless_dataset_needs_its_steps():
    with pytest.raises(ValueError, match="never ends"):
        small_model().fit(tf.data.Dataset.from_tensor_slices(number_words(8)).repeat())


def test_for_data_suits_tokenizers_and_limits_to_the_text():
    words, sounds = ["dog", "cat", "stray" * 500] + ["act"] * 3000, ["D AO G", "K AE T", "S"]
    model = kseq.Seq2Seq.for_data(words, sounds + ["AE K T"] * 3000, "gru", search=Beam(2))
    codec = model.codec
    assert (codec.source_tokenizer.kind, codec.target_tokenizer.kind) == ("character", "word")
    assert (codec.max_source_length, model.search, codec.copy_wordless) == (32, Beam(2), True)
    assert model.source_embedding is not None


def test_symbols_that_a_model_trains_on_are_not_copied():
    model = kseq.Seq2Seq.for_data([". -", "- ."], ["e t", "t e"], "gru")
    assert not model.codec.copy_wordless
    assert model.source_embedding is None


@pytest.mark.parametrize(("size", "millions"), [("base", 65), ("big", 213)])
def test_the_papers_sizes_have_about_the_papers_parameters(size, millions):
    shape = presets.ARCHITECTURES["transformer"][size]
    with keras.StatelessScope(initialize_variables=False):
        model = kseq.Seq2Seq(*presets.build_networks("transformer", shape, 37_000, 0.1, None))
        model.ensure_built()
    assert model.count_params() == pytest.approx(millions * 1e6, rel=0.04)
