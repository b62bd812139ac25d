import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sqr_oc import TransformedQuantileRegressor, predict_total
from sqr_oc._calibration.totals import total
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Exp, PiecewiseLinear
from sqr_oc.exceptions import CalibrationWarning
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def test_a_few_independent_rows_add_their_means_and_variances():
    X, y = numbers(2000)
    model = make_pipeline(StandardScaler(), TransformedQuantileRegressor(quick())).fit(X, y)
    rows, by = model[-1].predict_distribution(model[0].transform(X[:6])), [10, 9, 10, 9, 9, 9]
    total, adder = predict_total(model, X[:6], by=by), np.equal([[9], [10]], by)
    np.testing.assert_allclose(total.mean(), adder @ rows.mean(), rtol=0.002)
    np.testing.assert_allclose(total.var(), adder @ rows.var(), rtol=0.08)


def test_a_large_total_allows_for_the_models_own_error():
    X, y = numbers(2000, seed=99)
    laws = (predict_total(quick(max_iter=15).fit(*numbers(300, seed)), X) for seed in range(8))
    levels = np.concatenate([law.cdf(y.sum()) for law in laws])
    assert np.mean((levels > 0.025) & (levels < 0.975)) > 0.8
    assert np.ptp(levels) > 0.3


@pytest.mark.parametrize("counts", [False, True])
def test_rows_of_a_group_err_together(counts):
    def draw(n_groups, seed):
        (X, y), who = numbers(10 * n_groups, seed), np.repeat(np.arange(n_groups), 10)
        rng = np.random.default_rng(seed + 9)
        y = y + rng.normal(size=n_groups)[who]
        return X, rng.poisson(np.exp((y - 12) / 3)) if counts else y, who

    (X, y, who), (X_new, y_new, who_new) = draw(250, 0), draw(400, 1)
    model = quick().fit(X, y, groups=who)
    ends = predict_total(model, X_new, by=who_new, groups=who_new).interval(0.9)
    assert coverage(np.bincount(who_new, y_new), ends) == pytest.approx(0.9, abs=0.05)
    with pytest.warns(CalibrationWarning, match="pass groups"):
        predict_total(model, X_new[:5])
    with pytest.raises(ValueError, match="fit had none"):
        predict_total(quick().fit(*numbers(50)), X_new, groups=who_new)


def test_rows_near_in_time_err_together():
    rng, level = np.random.default_rng(0), np.zeros(6000)
    for t in range(1, 6000):
        level[t] = 0.8 * level[t - 1] + rng.normal()
    X, week = np.arange(6000)[:, None], np.arange(2100) // 7
    model = quick(time_column=0, max_iter=3).fit(X[:3900], level[:3900])
    ends = predict_total(model, X[3900:], by=week).interval(0.9)
    assert coverage(np.bincount(week, level[3900:]), ends) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("rare", [False, True])
def test_a_total_of_many_rows_is_not_biased_by_their_coarse_grids(rare):
    """Sums of 10,000 independent log-normals, or of events that have a chance of 1%."""
    n, start = 10_000, stats.norm.isf(0.01)
    step = PiecewiseLinear(np.array([0, start, start + 1e-9, 9]), np.array([[0.0, 0, 1, 1]]))
    law = PredictiveDistribution(n, Chain((step if rare else Exp(0, 1, 0),)), Chain(()), 0, [])
    found = total(law, np.zeros(n, int), lambda size, rng: rng.standard_normal((n, size)))
    one = stats.bernoulli(0.01) if rare else stats.lognorm(1)
    spread = one.std() * np.sqrt(n)
    expected = stats.norm(n * one.mean(), spread).ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose(found.ppf([0.1, 0.5, 0.9])[0], expected, atol=0.2 * spread)
