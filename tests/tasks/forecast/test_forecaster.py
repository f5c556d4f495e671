import json
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import ops
from scipy import stats

import kseq
from kseq.networks import AutoregressiveHead, ForecastNetwork, MlpEncoder
from kseq.networks.heads import Steps
from kseq.tasks.forecast.contract import shop_sales
from tests.stored.files import FOLDER, load_keras_file

QUANTILES = [f"q{10 * n}" for n in range(1, 10)]


def small(data, *columns, **options):
    network = ForecastNetwork(MlpEncoder(8), units=16, num_layers=1)
    return kseq.Forecaster.for_data(data, *columns, networks=network, **options)


@pytest.mark.slow
def test_quantiles_mean_and_totals_of_known_noise():
    random, pattern = np.random.default_rng(0), np.tile([0, 10, 20, 10], 100)
    data = 50 + pattern + random.exponential(2, (30, 400))
    model = small(data, horizon=4, context=128)
    model.fit(data, steps=500, batch_size=64, verbose=0)
    found = model.forecast(data)
    for level in (0.1, 0.5, 0.9):
        step = (found.quantile(level) - 50 - pattern[:4]).mean()
        assert step == pytest.approx(stats.expon.ppf(level, scale=2), abs=0.5)
        total = found.quantile(level, total=True)[:, 3].mean() - 240
        assert total == pytest.approx(stats.gamma.ppf(level, 4, scale=2), abs=1)
    assert (found.mean - 50 - pattern[:4]).mean() == pytest.approx(2, abs=0.2)

    # Nothing has been learnt of noise three times as large, so only calibration can cover it.
    wild = 50 + pattern[:8] + random.exponential(6, (2, 30, 8))
    model.calibrate(np.hstack([data, wild[0]]))
    result = kseq.evaluation.backtest(model, np.hstack([data, wild[1]]))
    assert result.scores.coverage == pytest.approx(80, abs=8)


def test_sampled_paths_are_those_of_the_autoregression_that_the_head_holds():
    head, shape = AutoregressiveHead(units=2, paths=2000), (1, 6)
    head.levels = np.linspace(0.001, 0.999, 301)
    head.build(((*shape, 3),))
    head.step_output.bias.assign(np.eye(302)[0] * np.arctanh(0.8))
    zeros = ops.zeros(shape)
    found = head.forecast(Steps(ops.zeros((*shape, 3)), zeros + 5, zeros - 1e9, zeros, zeros))
    effects = np.tril(0.8 ** np.subtract.outer(np.arange(6.0), np.arange(6.0)))
    running = effects.cumsum(axis=0) / np.arange(1, 7)[:, None]
    for quantiles, weights in zip(found, (effects, running), strict=True):
        expected = stats.norm.ppf(head.levels[270], 5, np.linalg.norm(weights, axis=1))
        np.testing.assert_allclose(quantiles[0, :, 270], expected, atol=0.12)


AWKWARD = {
    "constant": np.full(60, 7.25),
    "zeros": np.zeros(60),
    "short": np.array([3.0]),
    "negative": -50 + np.sin(np.arange(60)),
    "huge": 1e12 * (2 + np.sin(np.arange(60))),
    "tiny": 1e-9 * (2 + np.sin(np.arange(60))),
    "jump": np.repeat([1e-3, 1e9], 30),
    "sparse": np.tile([0, 0, 0, 0, 0, 3], 10),
}


@pytest.mark.slow
def test_awkward_series_give_finite_ordered_forecasts_in_keras_and_in_a_file(tmp_path):
    data = list(AWKWARD.values())
    model = small(data, horizon=5)
    assert np.isfinite(model.fit(data, steps=20, verbose=0).history["loss"]).all()
    kseq.export.to_tflite(model, tmp_path / "m.tflite", check=data)
    for one in (model, kseq.runtime.load(tmp_path / "m.tflite")):
        found = one.predict(data, mean=True, total=True)
        assert np.isfinite(found.to_numpy(float)).all()
        assert (np.diff(found[QUANTILES]) >= 0).all()
        medians = found.groupby("id")["forecast"].mean().set_axis(AWKWARD)
        names = ["constant", "negative", "huge", "tiny"]
        np.testing.assert_allclose(medians[names], [7.25, -50, 2e12, 2e-9], rtol=0.5)
        assert (found[found["id"].isin([1, 7])]["q10"] >= 0).all()


@pytest.mark.slow
def test_a_new_item_is_forecast_from_its_static_and_known_columns():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"item": np.repeat(np.arange(100), 20), "week": np.tile(range(20), 100)})
    table["kind"] = np.where(table["item"] % 2, "bread", "caviar")
    table["offer"] = random.integers(2, size=2000)
    table["sold"] = random.poisson(np.where(table["item"] % 2, 20, 0.1) * (1 + table["offer"]))
    model = small(table, "week", "sold", id="item", static="kind", known="offer", horizon=2)
    model.fit(table, steps=500, batch_size=128, verbose=0)
    new = {"item": [-1, -1, -2, -2], "week": [20, 21] * 2, "offer": [0, 1] * 2, "sold": np.nan}
    with pytest.warns(UserWarning, match="2 of 2 series have no target in their context"):
        found = model.predict({**new, "kind": ["bread", "bread", "caviar", "caviar"]})
    np.testing.assert_allclose(found["forecast"], [20, 40, 0, 0], rtol=0.25, atol=1)
    assert (found[QUANTILES] % 1 == 0).all(axis=None)


@pytest.mark.exhaustive
def test_held_out_rows_reach_the_weights_only_through_the_refit():
    table = shop_sales()
    changed = table.assign(sales=table["sales"].where(table["date"] < "2024-05-20", 1e4))
    schema = small(table, "date", "sales", id="shop", horizon=5).schema
    found = []
    for rows, refit in [(table, False), (changed, False), (changed, True)]:
        keras.utils.set_random_seed(0)
        model = kseq.Forecaster(schema, ForecastNetwork(MlpEncoder(8), units=16, num_layers=0))
        model.fit(rows, steps=20 + 5 * refit, refit=refit, verbose=0)
        found.append((model.networks[0].linear.kernel.numpy(), model.widening.numpy()))
    np.testing.assert_array_equal(found[0][0], found[1][0])
    assert not np.allclose(found[0][1], found[1][1])
    assert not np.allclose(found[1][0], found[2][0])


def test_validation_data_follows_the_table_and_metrics_see_the_median():
    table = shop_sales()
    training, later = table[table["date"] < "2024-05-01"], table[table["date"] >= "2024-05-01"]
    model = small(training, "date", "sales", id="shop", horizon=1)
    model.compile(keras.optimizers.SGD(0.0), metrics=["mae"])
    history = model.fit(training, validation_data=later, steps=1, verbose=0).history
    naive = table.groupby("shop")["sales"].diff(7).abs()[later.index].mean()
    assert history["val_mae"] == pytest.approx([naive], rel=1e-4)
    with pytest.raises(ValueError, match="no targets after those of the training table"):
        model.fit(training, validation_data=training, steps=1, verbose=0)
    with pytest.raises(ValueError, match="learns quantiles"):
        model.compile(loss="mse")


def test_a_pandas_series_needs_no_column_names():
    demand = pd.Series(
        np.tile([5.0, 9, 14, 9, 1, 2, 3], 9), pd.date_range("2024-01-01", periods=63, name="day")
    )
    found = small(demand, horizon=2).predict(demand)
    assert found[["day", "forecast"]].to_dict("list") == {
        "day": list(pd.date_range("2024-03-04", periods=2)),
        "forecast": [5, 9],
    }


@pytest.mark.slow
def test_no_id_and_no_rare_label_is_in_a_file(tmp_path):
    steps = np.arange(60)
    table = pd.concat(
        pd.DataFrame(
            {"user": user, "step": steps, "y": steps % 4 + 1.5, "plan": plan, "note": "usual"}
        )
        for user, plan in [
            ("ann@mail.example", "gold"),
            ("bob@mail.example", "gold"),
            ("cy", "Zoë's"),
        ]
    ).reset_index(drop=True)
    table.loc[57, "note"] = "password hunter2"
    model = small(table, "step", "y", id="user", static=["user", "plan"], past="note", horizon=2)
    model.fit(table[table["step"] < 58], steps=2, refit=False, verbose=0)
    model.save(tmp_path / "m.keras")
    kseq.export.to_tflite(model, tmp_path / "m.tflite", "none", check=table)
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    for content in (saved, (tmp_path / "m.tflite").read_bytes()):
        assert b"gold" in content
        for secret in ("mail.example", "hunter2", "zoë", json.dumps("zoë")[1:-1]):
            assert secret.encode() not in content
    for opened in (kseq.load_model(tmp_path / "m.keras"), kseq.runtime.load(tmp_path / "m.tflite")):
        result = kseq.evaluation.backtest(opened, table)
        assert result.forecasts.origins.tolist() == [58] * 3
        panel = result.forecasts.panel  # Each label is still known, and apart from the others.
        assert set(panel.values[:, 1]) == {1, 2}
        assert set(panel.values[panel.start, 2]) == {1, 2, 3}


def test_an_older_files_labels_are_hashed_as_it_does_not_say_which_are_rare():
    with zipfile.ZipFile(FOLDER / "forecast.keras") as archive:
        assert b"half price" in archive.read("config.json")
    assert "half price" not in repr(load_keras_file("forecast").get_config())


NOISE = np.random.default_rng(0).integers(20, size=(4, 90)).astype("float32")


@pytest.mark.slow
def test_what_was_derived_from_old_weights_or_data_goes_with_them(tmp_path):
    model, other = small(NOISE, horizon=2), small(NOISE, horizon=2)
    model.fit(NOISE, steps=2, refit=False, verbose=0)
    widening, until = model.widening.numpy(), model.trained_until
    assert widening.any() and list(until.values()) == [89] * 4
    model.set_weights(model.get_weights())
    assert model.trained_until == until

    model.save_weights(tmp_path / "m.weights.h5")
    other.trained_until = 5
    other.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_array_equal(other.widening, widening)
    assert other.trained_until is None
    with pytest.warns(UserWarning, match="does not know which rows it was trained on"):
        kseq.evaluation.backtest(other, NOISE)
    other.set_weights([w.numpy() + (w.trainable and 0.1) for w in other.weights])
    assert not other.widening.numpy().any()

    assert not (model.forecast(NOISE).quantiles % 1).any()
    with pytest.warns(UserWarning, match="undo calibration"):
        model.fit(NOISE / 8, steps=1, validation_split=0, verbose=0)
    assert not model.widening.numpy().any()
    assert (model.forecast(NOISE).quantiles % 1).any()


def test_sample_weight_weighs_each_rows_target():
    table = pd.DataFrame({"time": range(90), "y": NOISE[0]}).sample(frac=1, random_state=0)
    weights = table["time"] % 3
    model = small(table, horizon=1, seasons=[])
    model.compile(keras.optimizers.SGD(0.0), metrics=["mae"])
    result = kseq.evaluation.backtest(model, table, windows=89).table().set_index("time")
    errors = (result["forecast"] - result["actual"]).abs()
    expected = np.average(errors, weights=errors.index % 3)
    found = model.evaluate(table, sample_weight=weights, verbose=0, return_dict=True)
    assert found["mae"] == pytest.approx(expected, rel=1e-4)
    rows = tf.data.Dataset.from_tensor_slices((table.to_dict("list"), weights)).batch(32)
    assert model.evaluate(rows, verbose=0, return_dict=True) == pytest.approx(found)
    with pytest.raises(ValueError, match="a number for each of the 90 rows"):
        model.fit(table, sample_weight=[1, 2])


def test_a_series_of_weight_zero_teaches_nothing_and_a_dataset_is_as_its_arrays():
    network = ForecastNetwork(MlpEncoder(8, dropout=0), units=8, num_layers=0, summary_dropout=0)
    model = kseq.Forecaster.for_data(NOISE, horizon=2, networks=network)
    weights = np.array([1, 2, 0, 1], "float32")
    model.compile(keras.optimizers.SGD(0.1))
    changed = np.where(weights[:, None] > 0, NOISE, 1000 - NOISE)
    dataset = tf.data.Dataset.from_tensor_slices((changed, weights)).batch(3)
    start, found = model.get_weights(), []
    for x, given in [(NOISE, weights), (dataset, None), (NOISE, None)]:
        model.set_weights(start)
        model.optimizer.iterations.assign(0)
        history = model.fit(
            x, sample_weight=given, initial_epoch=3, epochs=4, steps_per_epoch=2,
            validation_split=0, verbose=0,
        )  # fmt: skip
        assert history.epoch == [3]
        found.append(model.networks[0].linear.kernel.numpy())
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)
    assert not np.allclose(found[0], found[2], atol=1e-6)
    pd.testing.assert_frame_equal(model.predict(dataset), model.predict(changed))
