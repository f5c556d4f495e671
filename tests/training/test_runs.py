"""Whole runs of `fit`: their length, their learning rate, and resuming them."""

import itertools
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import kseq
from kseq.data.batching.feeds import Batching
from kseq.testing.fresh import in_fresh_process
from kseq.testing.number_words import number_words
from kseq.training import Schedule, adapter, budget, checkpoint, precision
from tests.helpers import assert_close, small_model

DATA, VALIDATION = number_words(56), number_words(8, seed=1)
QUIET = {"batch_size": 8, "verbose": 0}


def new_model(**options):
    keras.utils.set_random_seed(0)
    model = small_model(**options)
    model.ensure_built()
    return model


def assert_same_weights(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert_close(ours, theirs, atol=1e-6)


@pytest.mark.exhaustive
def test_ten_steps_a_reload_and_ten_more_equal_twenty(tmp_path):
    unbroken, broken = new_model(), new_model()
    unbroken.fit(*DATA, steps=20, **QUIET)
    broken.fit(*DATA, steps=10, **QUIET)
    broken.save(tmp_path / "model.keras")
    weights, rate = in_fresh_process(
        """
        import keras, kseq, tensorflow as tf
        # As in the first process. An optimised graph rounds differently, and Adam scales that up
        # in the keys' biases, whose gradient is nothing but rounding.
        tf.config.optimizer.set_experimental_options(graph_options)
        model = keras.saving.load_model(path)
        model.fit(*data, steps=10, **options)
        result = model.get_weights(), float(model.optimizer.learning_rate.numpy())
        """,
        path=tmp_path / "model.keras",
        data=DATA,
        options=QUIET,
        graph_options=tf.config.optimizer.get_experimental_options(),
    )
    assert_same_weights(weights, unbroken.get_weights())
    assert rate == float(unbroken.optimizer.learning_rate.numpy())


class Kill(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        if (self.epoch, batch) == (1, 3):
            raise KeyboardInterrupt


@pytest.mark.slow
def test_a_killed_run_resumes_exactly_with_dropout_and_decay(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_MAX_TIME_SHARE", np.inf)

    def train(data=DATA, **options):
        model = new_model(dropout=0.3)
        model.compile(schedule=Schedule(0.01, warmup_steps=3))
        model.fit(*data, epochs=3, validation_data=VALIDATION, average_best=1, **QUIET, **options)
        return model

    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=path, callbacks=[Kill()])
    with pytest.raises(ValueError, match="a run with other data"):
        train(number_words(56, seed=5), checkpoint=path)
    resumed, unbroken, repeated = train(checkpoint=path), train(), train(checkpoint=path)
    assert (resumed.history.epoch, repeated.history.epoch) == ([1, 2], [])
    assert_same_weights(resumed.get_weights(), unbroken.get_weights())
    assert_same_weights(repeated.get_weights(), unbroken.get_weights())


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        small_model().fit(*DATA, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_time_budget_ends_the_run_and_the_rate_falls_with_it(monkeypatch):
    clock, rates = SimpleNamespace(now=0), []
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    model = small_model()
    model.compile("sgd", schedule=Schedule(0.1, warmup_steps=2, decay=0.5))

    def take_six_seconds(batch, logs):
        clock.now += 6
        rates.append(float(model.optimizer.learning_rate.numpy()))

    tick = keras.callbacks.LambdaCallback(on_train_batch_begin=take_six_seconds)
    model.fit(*DATA, minutes=1, callbacks=[tick], **QUIET)
    # The first step is not counted, so there are eleven.
    assert rates == pytest.approx([0.05, *[0.1] * 6, 0.08, 0.06, 0.04, 0.02])


def test_your_own_optimizer_keeps_its_rate_and_a_lost_run_says_so():
    model = small_model()
    model.compile(keras.optimizers.SGD(1e30))
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        model.fit(*DATA, steps=20, **QUIET)
    assert float(model.optimizer.learning_rate.numpy()) == pytest.approx(1e30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "dtype"), [("avx2 avx512_bf16", "bfloat16"), ("avx2", "float32")]
)
def test_fit_computes_in_bfloat16_where_the_cpu_has_it(flags, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "CPU_INFO", tmp_path / "cpuinfo")
    precision.CPU_INFO.write_text(f"flags : {flags}\n")
    model, seen = small_model(), []
    model.ensure_built()
    dense = model.decoder.stack.blocks[0].feed_forward.widen
    monkeypatch.setattr(dense, "activation", lambda x: seen.append(x.dtype.name) or x)
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "epoch.keras")
    history = model.fit(*DATA, epochs=3, callbacks=[saver], **QUIET).history
    assert kseq.load_model(tmp_path / "epoch.keras").decoder.compute_dtype == "float32"
    assert set(seen) == {dtype}
    assert all(later < earlier for earlier, later in itertools.pairwise(history["loss"]))
    assert (dense.compute_dtype, dense.kernel.dtype) == ("float32", "float32")


def test_validation_split_and_the_users_early_stopping_are_honoured():
    model = small_model()
    worst = keras.callbacks.EarlyStopping(mode="max", patience=9, restore_best_weights=True)
    history = model.fit(
        *DATA, epochs=3, validation_split=0.25, bfloat16=False, callbacks=[worst], **QUIET
    )
    last_quarter = model.evaluate(DATA[0][42:], DATA[1][42:], verbose=0)
    assert last_quarter == pytest.approx(max(history.history["val_loss"]), abs=1e-5)


def test_default_training_clips_gradients():
    model = small_model()
    model.compile()
    assert model.optimizer.global_clipnorm == 1
    assert isinstance(model.objective, kseq.objectives.Likelihood)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_frozen_part_stays_frozen_through_fit_and_reload(tmp_path):
    model = small_model()
    model.fit(*DATA, steps=2, **QUIET)
    model.encoder.stack.blocks[0].trainable = False
    frozen, free = model.encoder.stack.blocks[0].get_weights(), model.decoder.get_weights()
    model.fit(*DATA, steps=3, **QUIET)
    model.save(tmp_path / "model.keras")
    loaded = kseq.load_model(tmp_path / "model.keras")
    assert [one.trainable for one in loaded.weights] == [one.trainable for one in model.weights]
    assert loaded.optimizer.iterations.numpy() == 3
    assert_same_weights(loaded.encoder.stack.blocks[0].get_weights(), frozen)
    assert not np.allclose(loaded.decoder.get_weights()[0], free[0])
    loaded.encoder.stack.blocks[0].trainable = True
    assert not loaded.non_trainable_weights


def test_a_part_that_is_frozen_before_it_has_weights_is_frozen():
    model = small_model()
    model.decoder.trainable = False
    model.ensure_built()
    assert len(model.trainable_weights) == len(model.encoder.weights)


@keras.saving.register_keras_serializable("tests")
class WithOwnWeight(kseq.objectives.Likelihood):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.guess = self.add_weight(shape=(), initializer="zeros")

    def compute(self, *arguments):
        return super().compute(*arguments) + keras.ops.square(self.guess - 1)


def test_an_objectives_weights_are_trained_and_saved_and_go_with_it(tmp_path):
    model = new_model()
    own = len(model.weights)
    model.compile(keras.optimizers.SGD(0.25), objective=WithOwnWeight())
    model.fit(*DATA, steps=2, **QUIET)
    model.save(tmp_path / "model.keras")
    assert kseq.load_model(tmp_path / "model.keras").objective.guess.numpy() == 0.75
    model.compile()
    assert len(model.weights) == own


def test_batches_start_no_tuner_for_the_end_of_a_run_to_wait_for():
    model = new_model()
    batches = adapter.evaluation_batches(model, model.feed(*DATA, Batching(100)), None)
    assert batches.get_tf_dataset().options().autotune.enabled is False
