"""Draws within intervals, against the values that were rounded."""

import numpy as np
import pytest
from scipy import stats

from sqr_oc._forecast.dequantisation import dequantised


def test_the_draws_have_the_distribution_that_rounding_and_a_floor_hid():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    truth = stats.logistic(0.5 * X[:, 0] - 0.3, 0.5 * np.exp(0.3 * X[:, 1]))
    y = truth.rvs(random_state=rng).round().clip(min=0)
    low, high = np.where(y == 0, -np.inf, y - 0.5), y + 0.5
    draws = dequantised(X, low, high, rng.random(len(y)))
    assert np.mean(y == 0) > 0.7
    assert stats.kstest(truth.cdf(draws), "uniform").statistic < 0.04


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_a_draw_is_finite_and_in_its_interval_however_far_out(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[
        rng.standard_cauchy(200), np.full(200, np.nan), np.ones(200), 1.7e15 + rng.random(200)
    ]
    high = rng.standard_cauchy(200) ** 3
    low = high - rng.choice([0, 1e-9, 1, np.inf], 200)
    draws = dequantised(X, low, high, rng.random(200))
    assert np.isfinite(draws).all()
    assert ((low <= draws) & (draws <= high)).all()
