"""Stand-ins for a trained forecaster, whose right answers are known by construction."""

from statistics import NormalDist
from types import SimpleNamespace

import numpy as np

from kseq.tasks.forecast.data.predictor import ForecastPredictor
from kseq.tasks.forecast.stream import Stream


class Gaussian(ForecastPredictor):
    """Forecasts `centre(windows)`, with normal errors of `deviation(windows)` at each step."""

    trained_until = None

    def __init__(self, schema, centre, deviation=lambda windows: 1.0, walk=False):
        self.schema, self.centre, self.deviation, self.walk = schema, centre, deviation, walk
        self.calls = 0

    def run_windows(self, windows):
        self.calls += 1
        schema, leads = self.schema, np.arange(1, self.schema.horizon + 1)
        mean = self.centre(windows) + np.zeros((len(windows["day"]), schema.horizon))
        z = np.array([NormalDist().inv_cdf(level) for level in schema.levels])
        variances = (leads, (leads**2).cumsum()) if self.walk else (leads**0, leads)
        steps, total = (
            centre[..., None] + (self.deviation(windows) * variance**0.5)[..., None] * z
            for centre, variance in zip((mean, mean.cumsum(1)), variances, strict=True)
        )
        outputs = {"quantiles": steps, "total": total, "mean": mean}
        outputs = {name: array.astype("float32") for name, array in outputs.items()}
        return outputs | {"status": np.zeros(len(mean), int)}

    def stream(self, adapt=True):
        return Stream(self.schema, SimpleNamespace(signatures={}), self.run_steps, adapt)


def history(schema, windows):
    return windows["values"][:, : schema.context, 0]


def poisson_quantiles(rate, levels):
    """The quantiles at `levels` of Poisson distributions with an array of rates."""
    rate = np.asarray(rate, float)[..., None]
    masses = np.exp(-rate) * np.cumprod(np.insert(rate / np.arange(1, 200), 0, 1, -1), -1)
    return (masses.cumsum(-1)[..., None] < np.array(levels)).sum(-2).astype("float32")
