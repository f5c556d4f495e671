"""The tests that every `Forecaster` must pass, on a table that is learnt in seconds."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from kseq.export import to_tflite
from kseq.networks import ForecastNetwork
from kseq.runtime.model import load
from kseq.tasks.forecast.model.forecaster import Forecaster
from kseq.testing.contract import ModelContract, skip_without_tensorflow

HORIZON = 5


def shop_sales(days: int = 150, future: int = 0, seed: int = 0) -> pd.DataFrame:
    """Returns made-up daily sales of three shops, which rise at weekends and with offers.

    The last `future` days have no sales or visits, so that they are rows to forecast.
    """
    random, shops = np.random.default_rng(seed), []
    dates = pd.date_range("2024-01-01", periods=days)
    for shop, size in {"north": 20, "south": 300, "west": 5000}.items():
        offer = random.random(days) < 0.3
        sales = size * (1 + 0.5 * (dates.day_of_week > 4) + offer + random.normal(0, 0.05, days))
        prices = np.where(offer, "half price", "full price")
        columns = {"shop": shop, "date": dates, "offer": prices}
        columns |= {"floor": size**0.5, "visits": sales * random.random(days), "sales": sales}
        shops.append(pd.DataFrame(columns))
    table = pd.concat(shops, ignore_index=True)
    table.loc[table["date"].isin(dates[days - future :]), ["visits", "sales"]] = np.nan
    return table


class ForecasterContract(ModelContract):
    """A pytest suite that checks a `Forecaster` that is built on your own networks.

    Subclass it in a test file, under a name that starts with `Test`, and define `networks`:

        class TestMine(kseq.testing.ForecasterContract):
            def networks(self):
                return kseq.networks.ForecastNetwork(MyEncoder(16))
    """

    def networks(self) -> ForecastNetwork | list[ForecastNetwork]:
        """Builds the networks to test.

        Returns:
            One small untrained `ForecastNetwork`, or a list of them.
        """
        raise NotImplementedError

    def new_model(self) -> Forecaster:
        return Forecaster.for_data(
            shop_sales(), "date", "sales", horizon=HORIZON, context=21, country="GB",
            id="shop", known="offer", past="visits", static="floor", networks=self.networks(),
        )  # fmt: skip

    def training_data(self) -> tuple[pd.DataFrame, None]:
        return shop_sales(), None

    def inputs(self) -> Any:
        return shop_sales(40, future=HORIZON, seed=1)

    def assert_same(self, first: Any, second: Any) -> None:
        first = first.sort_values(["shop", "date"], ignore_index=True)
        second = second.sort_values(["shop", "date"], ignore_index=True)
        pd.testing.assert_frame_equal(first, second, rtol=1e-4)

    def test_result_ignores_batch_mates_and_earlier_calls(self, trained: Any) -> None:
        table = self.inputs()
        apart = [trained.predict(rows) for _, rows in table.groupby("shop")]
        self.assert_same(pd.concat(apart), trained.predict(table))

    def test_no_inputs_give_no_results(self, trained: Any) -> None:
        with pytest.raises(ValueError, match="no rows"):
            trained.predict(self.inputs()[:0])

    def test_nothing_after_the_origin_is_read_but_known_columns(self, trained: Forecaster) -> None:
        inputs, _ = trained.preprocess(shop_sales())
        before, now = trained.run_windows(inputs), trained.schema.context
        inputs["values"][:, now:, :2] *= -1000  # The target and the past-only column.
        inputs["observed"][::2, now:, :2] = 0
        for name, array in trained.run_windows(inputs).items():
            np.testing.assert_array_equal(array, before[name])

    def test_a_horizon_cut_short_gives_the_same_forecasts(self, trained: Forecaster) -> None:
        table = self.inputs()
        last = table["date"].max() - pd.Timedelta(days=3)
        whole = trained.predict(table, total=True)
        short = trained.predict(table[table["date"] <= last], total=True)
        self.assert_same(short, whole[whole["date"] <= last])

    def test_quantiles_rise_and_are_not_negative(self, trained: Forecaster) -> None:
        outputs = trained.run_windows(trained.preprocess(shop_sales(seed=2), batch_size=200)[0])
        for name in ("quantiles", "total"):
            assert (np.diff(outputs[name], prepend=0) >= 0).all()
        assert (np.diff(outputs["total"], axis=1) >= 0).all()

    def test_stepping_equals_the_full_pass(self, trained: Forecaster, tmp_path: Path) -> None:
        skip_without_tensorflow()
        to_tflite(trained, tmp_path / "model.tflite", "none", check=self.inputs(), step=True)
        stream, table = load(tmp_path / "model.tflite").stream(adapt=False), shop_sales(60)
        table["day"] = (table["date"] - table["date"].min()).dt.days
        table = table[table["day"] != 30]  # A gap between two updates.
        for first, now in [(0, 1), (1, 2), (2, 30), (31, 32), (32, 50)]:
            rows = table[table["day"] < now + HORIZON].copy()
            rows.loc[rows["day"] >= now, ["sales", "visits"]] = np.nan
            streamed = stream.update(rows[rows["day"] >= first]).table(total=True)
            self.assert_same(streamed, trained.predict(rows, total=True))
