import numpy as np
import pandas as pd
import pytest

from kseq import IncompleteError
from kseq.evaluation import backtest
from kseq.metrics import forecast_scores
from kseq.tasks.forecast.data.hashing import hashed
from kseq.tasks.forecast.data.series.grid import checked_panel
from tests.tables import LastValue, schema_of, series


def test_scores_of_a_case_worked_by_hand():
    median = np.array([[12.0, 15, 99]])
    quantiles = dict.fromkeys([0.1, 0.5, 0.9], median) | {0.1: median - 3}
    scores = forecast_scores(quantiles, np.array([[10, 20, np.nan]]), np.array([8 / 3]))
    assert (scores.values, scores.mae, scores.mse, scores.coverage) == (2, 3.5, 14.5, 50)
    assert (scores.mase, scores.smape) == pytest.approx((1.3125, 23.377), rel=1e-4)
    losses = [0.1 * 1 + 0.1 * 8, 0.5 * 2 + 0.5 * 5, 0.1 * 2 + 0.9 * 5]
    assert scores.weighted_quantile_loss == pytest.approx(2 * np.mean(losses) / 30)


def test_windows_follow_the_training_data_beside_the_naive_forecast():
    y = np.random.default_rng(0).normal(size=40).astype("float32")
    y[28] = np.nan
    table = pd.DataFrame({"time": np.arange(40), "y": y})
    result = backtest(LastValue(schema_of(table, seasons=[3]), trained_until=29), table)
    assert result.forecasts.origins.tolist() == [32, 36]
    rows = result.table()
    np.testing.assert_array_equal(rows["actual"], y[32:])
    np.testing.assert_array_equal(rows["naive"], y[[29, 30, 31, 29, 33, 34, 35, 33]])
    errors = abs(y[32:].reshape(2, 4) - y[[31, 35], None] - [1, 2, 3, 4]).mean(axis=1)
    scales = [np.nanmean(abs(y[3:end] - y[: end - 3])) for end in (32, 36)]
    assert result.scores.mase == pytest.approx(np.mean(errors / scales))

    with pytest.warns(UserWarning, match="1 of 3 windows lie in the period .* trained on"):
        result = backtest(LastValue(result.forecasts.schema, 30), table, windows=3, stride=3)
    assert result.naive[0.5][0].tolist() == y[[27, 25, 29, 27]].tolist()


def test_series_with_step_numbers_each_have_their_own_end_of_training():
    table = pd.concat([series(np.arange(n), id=name) for name, n in [("A", 28), ("B", 58)]])
    schema = schema_of(table, id="id")
    until = checked_panel(schema, table.groupby("id").head(-8)).end_time(None)
    assert backtest(LastValue(schema, until), table).forecasts.origins.tolist() == [20, 24, 50, 54]
    with pytest.raises(
        IncompleteError, match="1 series are too short or too old to have a window: A"
    ):
        backtest(LastValue(schema, until | {hashed("A"): 27}), table)


def test_what_follows_a_window_changes_neither_it_nor_its_scale():
    table = series(np.arange(40))
    model = LastValue(schema_of(table, seasons=[3]), trained_until=31)
    first, second = (
        backtest(model, table.assign(y=table["y"].where(table["time"] < 32, after)))
        for after in (0, -1e6)
    )
    assert first.naive_errors[0] == second.naive_errors[0]
    np.testing.assert_array_equal(first.naive[0.1][0], second.naive[0.1][0])


def test_users_text_stays_text_in_the_report(tmp_path):
    name = "<script>$\\bad{$"
    table = series(pd.date_range("2024-01-01", periods=40), id=name).rename(columns={"y": name})
    result = backtest(LastValue(schema_of(table, target=name, id="id")), table)
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count("data:image/png") == 6
    assert result.forecasts.plot(name).get_title("left") == name
