import numpy as np
import pytest
from scipy import stats

from kseq.calibration import conformal_quantile, widening

LEVELS = (0.05, 0.1, 0.5, 0.9, 0.95)


def test_one_more_score_is_covered_as_promised():
    scores = np.random.default_rng(0).normal(size=(4000, 10))
    covered = [row[-1] <= conformal_quantile(row[:-1], 0.8) for row in scores]
    assert np.mean(covered) == pytest.approx(0.8, abs=0.02)


def test_each_step_gets_the_quantiles_of_its_own_errors():
    random, deviations = np.random.default_rng(0), np.array([0.2, 1, 3])
    width = random.uniform(1, 100, (20_000, 1)) * np.ones(3)
    actual = random.normal(size=width.shape) * deviations * width
    actual[::7] = np.nan
    claimed = stats.norm.ppf(LEVELS)
    shifts = widening(width[..., None] * claimed, width, actual, LEVELS)
    np.testing.assert_allclose(claimed + shifts, deviations[:, None] * claimed, rtol=0.03)


def test_intervals_of_counts_are_never_narrowed():
    quantiles = np.tile(np.float32([0, 0, 0, 1, 2]), (1000, 1, 1))
    actual = np.random.default_rng(0).poisson(0.2, (1000, 1)).astype(float)
    assert not widening(quantiles, np.ones((1000, 1)), actual, LEVELS, whole=True).any()
