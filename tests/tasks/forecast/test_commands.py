import contextlib
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kseq
from kseq.cli.main import run
from kseq.export import ExportError, tflite
from kseq.tasks.forecast.contract import shop_sales
from kseq.tasks.forecast.data.series.grid import checked_panel
from kseq.testing.fresh import in_fresh_process

TRAIN = "train forecast past.csv --time date --target sales --horizon 5 --id shop --known offer"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    shop_sales(150).query("date < '2024-05-10'").to_csv(folder / "past.csv", index=False)
    shop_sales(150).to_csv(folder / "all.csv", index=False)
    ask = shop_sales(150, future=3).replace({"north": "=1+1", "south": "007"})
    ask.to_csv(folder / "ask.csv", index=False)
    design = (
        "--members 1 --steps 150 --country GB --holidays-until 2025 --no-pretrained --out m.keras"
    )
    with contextlib.chdir(folder):
        assert run(f"{TRAIN} {design}".split()) == 0
        assert run(["export", "m.keras", "m.tflite"]) == 0
    return folder


@pytest.fixture
def command(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_predict_writes_csv_in_which_text_stays_text(command):
    tables = [
        pd.read_csv(io.StringIO(command(f"predict {model} ask.csv")[1]), dtype={"shop": str})
        for model in ("m.keras", "m.tflite")
    ]
    assert list(tables[1])[:4] == ["shop", "date", "forecast", "q10"]
    assert list(tables[1]["shop"].unique()) == ["007", "'=1+1", "west"]
    assert list(tables[1]["date"][:3]) == ["2024-05-27", "2024-05-28", "2024-05-29"]
    pd.testing.assert_frame_equal(*tables, rtol=0.02)
    header = command("predict m.tflite ask.csv --quantiles 0.05 --mean --total")[1].split()[0]
    assert header == "shop,date,forecast,mean,q5,total_q5"


def test_a_bad_cell_is_named_and_the_other_series_are_written(command, folder):
    for name in ("ask", "all"):
        table = pd.read_csv(folder / f"{name}.csv", dtype=str)
        table.loc[320, "sales"] = "closed"
        table.to_csv(folder / f"bad_{name}.csv", index=False)
    status, out, err = command("predict m.tflite bad_ask.csv")
    assert (status, err.count("\n")) == (2, 1)
    assert "line 322: sales 'closed'" in err
    assert out.splitlines() == command("predict m.tflite ask.csv")[1].splitlines()[:-3]
    assert command("predict m.tflite bad_ask.csv --no-strict")[:2] == (0, out)
    status, out, _ = command("evaluate m.tflite bad_all.csv --json")
    assert (status, json.loads(out)["values"]) == (2, 2 * 20)
    status, _, err = command(f"{TRAIN.replace('past', 'bad_all')} --out x.keras")
    assert status == 2
    assert "line 322: sales 'closed'" in err and "--no-strict" in err


def test_a_device_needs_no_keras_pyarrow_holidays_or_matplotlib(command, folder):
    code = """
        import contextlib, io, kseq.cli.main
        with contextlib.redirect_stdout(io.StringIO()) as out:
            sys.modules["kseq.cli.main"].run(["predict", "m.tflite", "ask.csv"])
        result = out.getvalue()
    """
    absent = ["keras", "tensorflow", "pyarrow", "holidays", "matplotlib", "openpyxl"]
    assert in_fresh_process(code, absent) == command("predict m.tflite ask.csv")[1]


def test_evaluate_scores_the_rows_after_training(command, folder):
    scores = json.loads(command("evaluate m.tflite all.csv --json --report r.html")[1])
    assert scores["values"] == 3 * 20
    assert scores["mae"] < 0.5 * scores["seasonal_naive"]["mae"]
    assert "Backtest of sales" in (folder / "r.html").read_text("utf-8")
    for model in ("m.keras", "m.tflite"):
        assert "GB, to 2025" in command(f"inspect {model}")[1]


def test_the_file_reports_what_it_cannot_vouch_for(folder):
    model = kseq.runtime.load(folder / "m.tflite")
    panel, schema = checked_panel(model.schema, folder / "all.csv"), model.schema
    inputs = panel.windows(np.array([0]), np.array([100]), schema.context, schema.horizon)
    sound = model.run_windows(inputs)
    hole = np.zeros_like(inputs["observed"])
    hole[0, schema.context - 3, 0] = 1
    broken = np.where(hole, np.float32("nan"), inputs["values"])
    for changes, status in [
        ({"day": inputs["day"] + 700}, 1),
        ({"observed": 0 * hole}, 2),
        ({"values": broken}, 4),
        ({"values": broken, "observed": 1 - hole}, 0),
    ]:
        found = model.run_windows(inputs | changes)
        assert found["status"].tolist() == [status]
        assert np.isfinite(found["quantiles"]).all()
    np.testing.assert_array_equal(model.run_windows(inputs)["quantiles"], sound["quantiles"])


def test_a_file_with_a_wrong_weight_is_not_written(folder, tmp_path, monkeypatch):
    model, convert = kseq.load_model(folder / "m.keras"), tflite.convert

    def convert_then_change(*arguments):
        content = convert(*arguments)
        model.networks[0].positions.assign_add(np.ones((5, 64)))
        return content

    monkeypatch.setattr(tflite, "convert", convert_then_change)
    with pytest.raises(ExportError, match="mean quantile error"):
        kseq.export.to_tflite(model, tmp_path / "m.tflite", check=folder / "all.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.tflite all.csv", "no future rows follow"),
        ("predict m.tflite ask.csv --time-format eras", "time_format is one of iso, day-first"),
        ("predict m.tflite ask.csv --beam 2", "--beam is not an option for a Forecaster"),
        ("predict m.keras ask.csv --max-source-length 9", "--max-source-length is not an option"),
        ("predict m.tflite ask.csv --quantiles 5,95", "quantiles from 0.01 to 0.99, not 5"),
        ("evaluate m.tflite all.csv --report none/r.html", "make the folder none"),
        ("train forecast past.csv --time date --out x.keras", "Give --target"),
        (f"{TRAIN},prize --out x.keras", "no column prize"),
        (f"{TRAIN} --from m.keras --horizon 9 --out x.keras", "the model of --from has 5"),
    ],
)
def test_a_mistake_is_one_line(command, line, message):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.exhaustive
def test_the_converter_script(folder):
    script = [sys.executable, "export/forecast.py", folder / "m.keras", folder / "s.tflite"]
    out = subprocess.run([*script, folder / "all.csv"], capture_output=True, text=True).stdout
    assert "12 windows of 5 steps" in out


def test_any_horizon(command):
    status, out, err = command("predict m.tflite ask.csv --horizon 2")
    assert (status, out.count("\n")) == (0, 1 + 3 * 2)
    status, out, err = command("predict m.tflite ask.csv --horizon 8")
    assert (status, out.count("\n")) == (2, 1 + 3 * 3)
    assert "3 of 8 in series west" in err
    assert "3 windows of 15 steps" in command("evaluate m.tflite all.csv --horizon 15")[1]


def test_a_trained_model_explains_the_offers_and_weekends(command):
    parts = pd.read_csv(io.StringIO(command("predict m.tflite ask.csv --explain")[1]))
    assert list(parts)[2:] == ["forecast", "baseline", "weekly", "holidays", "offer"]
    np.testing.assert_allclose(parts.iloc[:, 3:].sum(axis=1), parts["forecast"], rtol=1e-4)
    asked = shop_sales(150, future=3).query("sales != sales and shop == 'west'")
    west = parts[parts["shop"] == "west"]
    np.testing.assert_allclose(west["offer"], 5000 * (asked["offer"] == "half price"), atol=2000)
    # Weekdays lie 714 below the week's mean, but so short a training leaves past offers in it.
    assert west["weekly"].between(-2500, 0).all()
    assert (west["holidays"] != 0).tolist() == [True, True, False]  # A holiday, and the day after.


def test_anomalies_are_listed(command, folder):
    table = pd.read_csv(folder / "all.csv")
    table.loc[290, "sales"] *= 3
    table.to_csv(folder / "odd.csv", index=False)
    rows = pd.read_csv(io.StringIO(command("predict m.tflite odd.csv --anomalies --last 20")[1]))
    assert rows[["shop", "date", "flag"]].to_numpy().tolist() == [["south", "2024-05-20", "high"]]
    assert "--last has no meaning without" in command("predict m.tflite odd.csv --last 5")[2]
