"""Runs that end early or in pieces: Ctrl-C, NaN, a score that stalls, accumulated gradients."""

import itertools
import signal

import keras
import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from keras import ops

import kseq
from kseq.testing.number_words import number_words
from kseq.training import DivergedError, Interrupted, Schedule, checkpoint
from tests.helpers import assert_close, run_command, small_model

DATA, VALIDATION = number_words(56), number_words(8, seed=1)
QUIET = {"batch_size": 8, "bfloat16": False, "verbose": 0}


def new_model(optimizer=None, **options):
    keras.utils.set_random_seed(0)
    model = small_model()
    model.compile(optimizer or keras.optimizers.SGD(0.1), **options)
    return model


def at_steps(**actions):
    """`at_steps(end=f)` calls `f(step)` after each step, counting from 1."""

    def counting(action):
        steps = itertools.count(1)
        return lambda batch, logs: action(next(steps))

    hooks = {f"on_train_batch_{when}": counting(action) for when, action in actions.items()}
    return keras.callbacks.LambdaCallback(**hooks)


def press_ctrl_c(step):
    if step == 17:
        signal.raise_signal(signal.SIGINT)


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert_close(ours, theirs, atol=1e-6)


@pytest.mark.slow
def test_ctrl_c_keeps_the_best_and_the_run_resumes_with_the_same_validations(tmp_path):
    def train(model, **options):
        return model.fit(*DATA, epochs=4, validation_data=VALIDATION, **QUIET, **options).history

    def spoil(step):
        if step == 17:
            model.decoder.embedding.embeddings.assign(30 * model.decoder.embedding.embeddings)

    unbroken = new_model()
    losses = train(unbroken)["val_loss"]
    with pytest.raises(Interrupted):
        train(new_model(), checkpoint=tmp_path / "run", callbacks=[at_steps(end=press_ctrl_c)])
    resumed = new_model()
    assert train(resumed, checkpoint=tmp_path / "run")["val_loss"] == pytest.approx(losses[2:])
    assert_same(resumed.get_weights(), unbroken.get_weights())

    model = new_model()
    with pytest.raises(Interrupted):
        train(model, average_best=1, callbacks=[at_steps(end=press_ctrl_c), at_steps(end=spoil)])
    assert model.evaluate(*VALIDATION, verbose=0) == pytest.approx(min(losses[:2]), rel=1e-5)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


class NanGradient(kseq.objectives.Likelihood):
    """Its loss at the fourth step is finite, but not the gradient."""

    def compute(self, model, inputs, targets, logits, weights):
        is_due = ops.cast(ops.equal(model.optimizer.iterations, 3), "float32")
        kink = ops.sqrt(0 * ops.sum(logits) + 1 - is_due)
        return super().compute(model, inputs, targets, logits, weights) + kink


@pytest.mark.parametrize("steps", [4, 9])
def test_nan_stops_the_run_with_the_last_good_weights_and_checkpoint(steps, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_MAX_TIME_SHARE", np.inf)
    model, seen = new_model(keras.optimizers.SGD(0.1, 0.9), objective=NanGradient()), []
    watch = at_steps(begin=lambda _: seen.append(model.get_weights()))
    with pytest.raises(DivergedError, match="last good weights"):
        model.fit(*DATA, steps=steps, checkpoint=tmp_path / "run", callbacks=[watch], **QUIET)
    assert_same(model.get_weights(), seen[3])
    assert all(np.isfinite(one.numpy()).all() for one in model.optimizer.variables)
    lower = new_model(keras.optimizers.SGD(0.01, 0.9), objective=NanGradient())
    lower.fit(*DATA, steps=3, checkpoint=tmp_path / "run", **QUIET)
    assert_same(lower.get_weights(), seen[3])
    assert lower.optimizer.learning_rate.numpy() == pytest.approx(0.01)


def test_accumulated_batches_of_unequal_targets_equal_their_union():
    sources, targets = ["one", "two", "three four five", "one two"], ["eins", "zwei"]
    targets += ["drei vier fünf drei vier", "eins zwei eins zwei"]
    whole = new_model()
    parts = new_model(keras.optimizers.SGD(0.1, gradient_accumulation_steps=2))
    whole.fit(sources, targets, steps=3, **QUIET)
    parts.fit(sources, targets, steps=6, **QUIET | {"batch_size": 2})
    assert_same(parts.get_weights(), whole.get_weights())


@pytest.mark.slow
def test_a_model_of_a_one_device_strategy_trains_outside_its_scope():
    strategy, plain = tf.distribute.MirroredStrategy(["CPU:0"]), new_model()
    with strategy.scope():
        mirrored = new_model()
        with pytest.raises(ValueError, match="in the strategy's scope"):
            plain.fit(*DATA)
    mirrored.set_weights(plain.get_weights())
    for model in (plain, mirrored):
        model.fit(*DATA, steps=3, **QUIET)
    assert_same(mirrored.get_weights(), plain.get_weights())


@pytest.mark.slow
def test_bleu_ranks_the_weights_and_reaches_keras_callbacks(tmp_path):
    model, data, scores = small_model(32), number_words(320), []
    model.compile(schedule=Schedule(0.02, warmup_steps=5))
    sources, references = number_words(30, seed=1)

    def bleu():
        return sacrebleu.corpus_bleu(model.predict(sources, strict=False), [references]).score

    callbacks = [
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: scores.append(bleu())),
        keras.callbacks.EarlyStopping("val_bleu", min_delta=200, patience=3),
        keras.callbacks.TensorBoard(tmp_path),
    ]
    history = model.fit(
        *data, validation_data=(sources, references), callbacks=callbacks, average_best=1, **QUIET
    )
    assert len(scores) == 4 and history.history["val_bleu"] == pytest.approx(scores)
    assert bleu() == pytest.approx(max(scores)) and max(scores) > min(scores)
    (events,) = (tmp_path / "validation").iterdir()
    assert b"epoch_bleu" in events.read_bytes()
    with pytest.raises(ValueError, match="val_chrf needs validation data"):
        model.fit(*data, monitor="chrf")
    with pytest.raises(ValueError, match="monitor is one of"):
        model.fit(*data, monitor="rouge")


@pytest.mark.exhaustive
def test_the_command_trains_from_the_disk_and_keeps_a_model_at_ctrl_c(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("kseq.tasks.seq2seq.commands.MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs").write_text("".join(map("{}\t{}\n".format, *number_words(900))))
    (tmp_path / ".m.keras.checkpoint.kseq-left").mkdir()
    line = "train seq2seq pairs --out m.keras --architecture gru --steps 20 --batch-tokens 64"
    line += " --accumulate 2 --learning-rate 0.002"
    with monkeypatch.context() as patch:
        pressing = at_steps(end=press_ctrl_c).on_train_batch_end
        patch.setattr(checkpoint.Checkpoint, "on_train_batch_end", staticmethod(pressing))
        status, _, messages = run_command(line, monkeypatch, capsys)
    assert status == 130 and "stay on the disk" in messages and "best model so far" in messages
    assert kseq.load_model("m.keras").optimizer.iterations.numpy() == 8
    status, _, messages = run_command(line, monkeypatch, capsys)
    assert status == 0 and "Resuming at step 17" in messages
    model = kseq.load_model("m.keras")
    assert (model.optimizer.iterations.numpy(), model.schedule.peak) == (10, 0.002)
    assert {path.name for path in tmp_path.iterdir()} == {"pairs", "m.keras"}
