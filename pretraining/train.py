"""Pretrain the forecaster that comes with kseq.

    KERAS_BACKEND=jax python -m pretraining.train FOLDER general.weights.h5

FOLDER holds the public data sets, at the paths that `corpus.py` names. `pretraining.package` then
puts the weights into the package.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from kseq.layers.decomposition import average
from kseq.layers.types import Tensor
from kseq.networks.smoothing import SmoothingNetwork
from pretraining import corpus

TRAINING_NINTHS, VALIDATION_NINTHS = (2, 4, 5, 7, 8), (1,)
_M3_HORIZONS = {"monthly": 18, "quarterly": 8, "yearly": 6}
_EPOCH_STEPS = 4000


class Pretrainer(keras.Model):
    """A `SmoothingNetwork` with its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.network = SmoothingNetwork()
        self.network.build()

    def call(self, inputs: dict[str, Tensor], training: bool = False) -> Any:
        return tuple(self.network(**inputs, training=training))

    def compute_loss(
        self, x: dict[str, Tensor], y: Tensor, y_pred: Any, *_: Any, **__: Any
    ) -> Tensor:
        """Returns the pinball loss of the steps and of their running mean."""
        (steps, running), levels = y_pred, np.array(self.network.levels, "float32")
        known, context = ops.cast(~ops.isnan(y), "float32"), x["context"]
        y = ops.nan_to_num(y)
        # A unit that depends on the past alone leaves the quantiles unbiased. This one is the
        # window's own interval, so that easy and hard series teach alike.
        widths = steps[..., levels.searchsorted(0.95)] - steps[..., levels.searchsorted(0.05)]
        size = average(ops.abs(context), x["seen"])
        unit = 0.5 * (widths + ops.mean(widths, axis=1, keepdims=True)) + 1e-4 * size + 1e-20
        unit = ops.stop_gradient(unit)[..., None]
        # Forecasts of such a series are clipped at zero, so nothing below a true zero is an error.
        at_floor = (y == 0) & (ops.min(context, axis=1, keepdims=True) >= 0)
        steps = ops.where(at_floor[..., None], ops.relu(steps), steps)
        means = ops.cumsum(y, axis=1) / np.arange(1, y.shape[1] + 1, dtype="float32")
        weights = np.where(levels == 0.5, 3, 1).astype("float32")

        def pinball(targets: Tensor, quantiles: Tensor) -> Tensor:
            errors = (targets[..., None] - quantiles) / unit
            errors -= ops.stop_gradient(errors - ops.clip(errors, -10, 10))  # For the log alone.
            return ops.mean(weights * ops.maximum(levels * errors, (levels - 1) * errors), axis=2)

        # A mean over sampled leads is only a stand-in for that over all steps.
        counts = np.arange(y.shape[1])
        share = ops.where(x["leads"] == counts, 0.3, 0.02) * (ops.cumsum(known, axis=1) > counts)
        losses = pinball(y, steps) + share * pinball(means, running)
        # The nearest steps are few, but anomalies and streams rest on them alone.
        losses *= 1 + 4 * 0.4 ** ops.cast(x["leads"], "float32")
        return 10 * ops.mean(losses * known * ops.cast(size > 0, "float32"))


class Validation(keras.callbacks.Callback):
    """Prints MASE and coverage on M3 series that are neither trained nor tested on."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.started, self.sets = time.monotonic(), {}
        for name, season in corpus.M3_SEASONS.items():
            horizon, series = _M3_HORIZONS[name], corpus.m3(folder, name, VALIDATION_NINTHS)
            self.sets[name] = [(y[:-horizon], y[-horizon:], season) for y in series]

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        windows = [window for name in self.sets for window in self.sets[name]]
        past = [np.pad(y, (144 - len(y), 0), constant_values=np.nan) for y, _, _ in windows]
        seasons = np.array([(season, 1) for _, _, season in windows], "int32")
        leads = np.tile(np.arange(18, dtype="int32"), (len(past), 1))
        inputs = corpus.as_inputs(np.array(past), seasons, leads)
        forecasts = iter(self.model.predict_on_batch(inputs)[0])
        report = f"{(time.monotonic() - self.started) / 60:.1f} min, loss {logs['loss']:.4f}"
        for name, windows in self.sets.items():
            errors, inside = [], []
            for (y, future, season), quantiles in zip(windows, forecasts, strict=False):
                low, median, high = quantiles[: len(future), [3, 7, 11]].T
                errors.append(abs(future - median).mean() / abs(y[season:] - y[:-season]).mean())
                inside.append((low <= future) & (future <= high))
            first, last = 100 * np.mean(inside, axis=0)[[0, -1]]
            report += f"; {name} {np.mean(errors):.3f}, covers {first:.0f}% to {last:.0f}%"
        print(report, flush=True)


def main(folder: Path, out: Path, steps: int, scale: float) -> None:
    keras.utils.set_random_seed(0)
    feed = corpus.batches(corpus.shapes(folder, TRAINING_NINTHS, scale))
    model = Pretrainer()
    rate = keras.optimizers.schedules.PolynomialDecay(2e-3, steps, 2e-5)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.05, beta_2=0.99, global_clipnorm=1.0)
    model.compile(optimizer, jit_compile=True)
    model.fit(
        feed,
        epochs=-(-steps // _EPOCH_STEPS),
        steps_per_epoch=min(steps, _EPOCH_STEPS),
        callbacks=[
            Validation(folder),
            keras.callbacks.ModelCheckpoint(out, save_weights_only=True),
        ],
        shuffle=False,
        verbose=0,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path, help="the .weights.h5 file to write")
    parser.add_argument("--steps", type=int, default=32_000)
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of series")
    main(**vars(parser.parse_args()))
