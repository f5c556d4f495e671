"""An imported Chronos-Bolt, against its equations in NumPy and against Amazon's own code."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

import kseq
from kseq.cli.main import run
from kseq.layers import RelativePositions
from kseq.tasks.forecast.data.schema import DECILES
from tests.helpers import assert_close, normal, run_command
from tests.pretrained.checkpoints import HEADS, write_chronos_bolt


def wave(length, seed=0):
    return 50 + 20 * np.sin(np.arange(length) * np.pi / 6) + 3 * normal(length, seed=seed)


def with_gaps(series):
    """The gaps include whole patches."""
    missing = normal(len(series)) > 1
    missing[-20:-10] = True
    return np.where(missing, np.nan, series)


def one_block(weights, history):
    """The whole T5, with no shortcut. It returns the shape `(levels, steps)`."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        return weights[f"{name}.weight"] * x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6)

    def residual(x, name):
        hidden = linear(x, f"{name}.hidden_layer").clip(0)
        return linear(hidden, f"{name}.output_layer") + linear(x, f"{name}.residual_layer")

    def attend(x, layer, kind, memory=None, bias=0):
        normed = norm(x, f"{layer}.layer_norm")
        sources = (normed, *[normed if memory is None else memory] * 2)
        q, k, v = (
            linear(source, f"{layer}.{kind}Attention.{part}").reshape(len(source), HEADS, -1)
            for source, part in zip(sources, "qkv", strict=True)
        )
        sums = np.einsum("hqk,khd->qhd", softmax(np.einsum("qhd,khd->hqk", q, k) + bias, -1), v)
        return x + linear(sums.reshape(len(x), -1), f"{layer}.{kind}Attention.o")

    def finish(x, side, place):
        layer = f"{side}.block.0.layer.{place}"
        hidden = linear(norm(x, f"{layer}.layer_norm"), f"{layer}.DenseReluDense.wi").clip(0)
        return norm(x + linear(hidden, f"{layer}.DenseReluDense.wo"), f"{side}.final_layer_norm")

    history = history[-64:]
    mean, scale = np.nanmean(history), np.nanstd(history)
    patches = np.r_[[np.nan] * (-len(history) % 4), (history - mean) / scale].reshape(-1, 4)
    seen, (start, register) = ~np.isnan(patches), weights["shared.weight"]
    x = np.vstack(
        [residual(np.c_[np.nan_to_num(patches), seen], "input_patch_embedding"), register]
    )
    mask, steps = np.where([*seen.any(1), True], 0, -np.inf), np.arange(len(x))
    table = weights["encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
    bias = table[RelativePositions(HEADS).bucket(steps - steps[:, None])].transpose(2, 0, 1)
    memory = finish(attend(x, "encoder.block.0.layer.0", "Self", bias=bias + mask), "encoder", 1)
    x = attend(start[None], "decoder.block.0.layer.0", "Self")
    x = finish(attend(x, "decoder.block.0.layer.1", "EncDec", memory, mask), "decoder", 2)
    return mean + scale * residual(x, "output_patch_embedding").reshape(len(DECILES), -1)


def by_equations(folder, history, horizon):
    weights = load_file(folder / "model.safetensors")
    paths = one_block(weights, history)
    while paths.shape[1] < horizon:
        sample = np.vstack([one_block(weights, np.r_[history, path]) for path in paths])
        paths = np.c_[paths, np.quantile(sample, DECILES, axis=0)]
    return np.sort(paths[:, :horizon].T)


def by_network(network, histories, horizon):
    length = max(map(len, histories))
    rows = np.array([np.r_[[np.nan] * (length - len(one)), one] for one in histories], "float32")
    inputs = np.nan_to_num(rows), (~np.isnan(rows)).astype("float32")
    seasons, leads = np.ones((len(rows), 2), "int32"), np.arange(horizon, dtype="int32")[None]
    return np.array(network(*inputs, seasons, leads).steps)


def deciles(table):
    return table.filter(regex=r"^q\d0$").to_numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_chronos_bolt(tmp_path_factory.mktemp("chronos"))


@pytest.mark.parametrize(("lengths", "horizon"), [((3, 30), 5), ((61, 100), 8)])
def test_any_history_follows_the_equations(folder, lengths, horizon):
    histories = [wave(length, length) for length in lengths]
    histories.append(with_gaps(histories[-1]))
    actual = by_network(kseq.import_model(folder).pretrained, histories, horizon)
    assert_close(actual, np.array([by_equations(folder, one, horizon) for one in histories]), 1e-3)


def test_the_command_rolls_a_saved_model_on_past_one_block(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    history = with_gaps(wave(57)) - 50
    history[-1] = 3.0
    pd.DataFrame({"t": range(57), "y": history}).to_csv("t.csv", index=False)
    assert run(["import", str(folder), "--out", "m.keras"]) == 0
    line = "forecast t.csv --time t --target y --horizon 19 --model m.keras"
    status, out, _ = run_command(line, monkeypatch, capsys)
    assert status == 0
    expected = by_equations(folder, history, 19)
    assert_close(deciles(pd.read_csv(io.StringIO(out))), expected, 1e-3)


@pytest.mark.slow
def test_the_command_fine_tunes_an_imported_model(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"t": range(612), "y": np.arange(612) + normal(612)})
    table[:600].to_csv("t.csv", index=False)
    line = "train forecast t.csv --time t --target y --horizon 8 --context 48 --out m.keras"
    kseq.import_model(folder).save("bolt.keras")
    assert run([*line.split(), "--from=bolt.keras", "--steps=60", "--learning-rate=0.01"]) == 0
    assert run([*line.split(), "--from=m.keras"]) == 2  # A trained model keeps its context.
    model, future = kseq.load_model("m.keras"), table["y"][600:608]
    before = by_equations(folder, table["y"][552:600].to_numpy(), 8)[:, 4]
    after = model.predict(table[:600])["forecast"].to_numpy()
    assert not model.networks
    assert abs(after - future).mean() < 0.3 * abs(before - future).mean()


@pytest.mark.exhaustive
@pytest.mark.parametrize("members", [None, 1], ids=["fine-tuned", "corrected"])
def test_a_model_of_one_table_trains_past_one_block_and_exports(folder, tmp_path, members):
    series = wave(400)
    model = kseq.Forecaster.for_data(series, horizon=12, members=members, pretrained=folder)
    before = model.pretrained.get_weights()[0]
    model.fit(series, steps=5, batch_size=8, verbose=0)
    assert np.array_equal(model.pretrained.get_weights()[0], before) == bool(members)
    report = kseq.export.to_tflite(model, tmp_path / "m.tflite", "none")
    actual = kseq.runtime.load(report.path).predict(series)
    assert_close(deciles(actual), deciles(model.predict(series)), 1e-2)


@pytest.mark.slow
def test_the_real_models_file_gives_the_originals_quantiles(tmp_path):
    import torch
    from chronos import ChronosBoltPipeline

    name = "amazon/chronos-bolt-tiny"
    report = kseq.export.to_tflite(kseq.import_model(name), tmp_path / "m.tflite", "none")
    model, original = kseq.runtime.load(report.path), ChronosBoltPipeline.from_pretrained(name)
    cases = [(wave(3), 1), (with_gaps(wave(299)) - 50, 64), (wave(2100), 24), (wave(100), 150)]
    for history, horizon in cases:
        history[-1] = 40.5  # A forecast starts after the last value.
        with warnings.catch_warnings(action="ignore"):  # It advises against long horizons.
            expected = original.predict(torch.tensor(history), horizon)[0].numpy().T
        actual = deciles(model.predict(history, horizon=horizon))
        np.testing.assert_allclose(actual, np.sort(expected), atol=1e-3)


def test_a_constant_series_goes_on(folder):
    actual = by_network(kseq.import_model(folder).pretrained, [[7.0] * 20, [0.0]], 3)
    assert_close(actual, np.broadcast_to([[[7.0]], [[0.0]]], actual.shape), 1e-3)


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"architecture": "Chronos2Model"}, [], "not a Chronos-Bolt"),
        ({"architecture": "T5ForConditionalGeneration"}, [], "not a Chronos-Bolt"),
        ({"input_patch_stride": 2}, [], "input_patch_stride equal to"),
        ({"quantiles": None}, [], "lacks quantiles"),
        ({"prediction_length": 9}, [], "but config.json implies"),
        ({}, ["--source-prefix", "a"], "no source prefix"),
    ],
)
def test_another_model_is_refused_in_one_line(tmp_path, capsys, settings, flags, message):
    write_chronos_bolt(tmp_path, **settings)
    assert run(["import", str(tmp_path), "--out", str(tmp_path / "m.keras"), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
