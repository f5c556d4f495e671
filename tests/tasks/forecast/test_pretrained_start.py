"""Training that starts from the pretrained forecaster, and histories unlike those of training."""

import keras
import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.tasks.forecast.contract import shop_sales

FLAT = [503.5, 494, 508, 499, 491, 506, 497, 510, 492, 501]


def monthly(series):
    dates = pd.date_range("2019-01-01", periods=max(map(len, series)), freq="MS")
    tables = [
        pd.DataFrame({"id": n, "date": dates[: len(y)], "y": y}) for n, y in enumerate(series)
    ]
    return pd.concat(tables, ignore_index=True)


def revenue(firms=20, months=60):
    random = np.random.default_rng(0)
    growth = random.uniform(1.02, 1.04, (firms, 1)) ** np.arange(months)
    return monthly(1000 * growth * random.lognormal(0, 0.01, (firms, months)))


def test_the_packaged_file_is_the_keras_model():
    table = shop_sales(60)
    options = {"id": "shop", "horizon": 9, "total": True, "mean": True}
    expected = kseq.GeneralForecaster().predict(table, "date", "sales", **options)
    pd.testing.assert_frame_equal(
        kseq.forecast(table, "date", "sales", **options), expected, rtol=1e-3
    )


def test_a_small_table_starts_from_the_pretrained_forecast():
    table = revenue(3, 30)
    model = kseq.Forecaster.for_data(table, "date", "y", id="id", horizon=6)
    expected = kseq.forecast(table, "date", "y", id="id", horizon=6)
    pd.testing.assert_frame_equal(model.predict(table), expected, rtol=1e-3)


def test_a_large_table_does_not():
    table = revenue(200)
    assert not kseq.Forecaster.for_data(table, "date", "y", id="id", horizon=6).pretrained


def test_something_else_is_refused_as_pretrained():
    with pytest.raises(ValueError, match="pretrained is True, False"):
        kseq.Forecaster.for_data(np.arange(30), horizon=2, pretrained=keras.layers.Dense(1))


def test_a_short_or_unfamiliar_history_is_not_given_the_growth_of_training():
    keras.utils.set_random_seed(0)
    table = revenue()
    model = kseq.Forecaster.for_data(
        table, "date", "y", id="id", horizon=12, members=1, pretrained=False
    )
    model.fit(table, steps=120, refit=False, verbose=0)
    growing = 500 * 1.03 ** np.arange(-39, 1)
    found = model.forecast(monthly([FLAT, FLAT * 4, growing]))
    assert found.median[:2] == pytest.approx(500, rel=0.04)
    assert (found.quantile(0.1)[:2] < 495).all() and (found.quantile(0.9)[:2] > 505).all()
    assert found.median[2, -1] == pytest.approx(500 * 1.03**12, rel=0.08)


@pytest.mark.slow
def test_a_known_column_is_learnt_and_the_file_follows_units(tmp_path):
    keras.utils.set_random_seed(0)
    whole = shop_sales(190)
    table = whole[whole["date"] < "2024-05-30"]
    model = kseq.Forecaster.for_data(table, "date", "sales", horizon=5, id="shop", known="offer")
    frozen = model.pretrained.get_weights()
    model.fit(table, steps=200, verbose=0)
    assert all(map(np.array_equal, frozen, model.pretrained.get_weights()))
    before = kseq.evaluation.backtest(model, whole).forecasts.median
    model.calibrate(whole)
    np.testing.assert_allclose(kseq.evaluation.backtest(model, whole).forecasts.median, before)
    model.save(tmp_path / "model.keras")
    kseq.export.to_tflite(kseq.load_model(tmp_path / "model.keras"), tmp_path / "model.tflite")
    exported = kseq.runtime.load(tmp_path / "model.tflite")
    general = kseq.runtime.GeneralForecaster().for_table(
        whole, "date", "sales", id="shop", horizon=5
    )
    trained, untrained = (
        kseq.evaluation.backtest(m, whole, windows=8) for m in (exported, general)
    )
    assert trained.scores.mase < 0.5 * untrained.scores.mase
    for factor in (1e-3, 1e3):
        scaled = kseq.evaluation.backtest(
            exported, whole.assign(sales=whole["sales"] * factor), windows=8
        )
        np.testing.assert_allclose(
            scaled.forecasts.median / factor, trained.forecasts.median, rtol=1e-3
        )


@pytest.mark.slow
def test_a_general_forecaster_is_fine_tuned_in_place():
    keras.utils.set_random_seed(0)
    # Each value foretells the one five steps later, which no pretraining has shown.
    walks = np.random.default_rng(0).normal(size=(40, 60))
    for step in range(5, 60):
        walks[:, step] -= 0.9 * walks[:, step - 5]
    model, past, future = kseq.GeneralForecaster(), walks[:, :55], walks[:, 55:]
    before = abs(model.forecast(past, horizon=5).median - future).mean()
    model.fit(past, horizon=5, steps=150, refit=False, verbose=0)
    assert abs(model.forecast(past, horizon=5).median - future).mean() < 0.95 * before
