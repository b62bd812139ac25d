import numpy as np
import pytest
from scipy import stats

from sqr_oc import TransformedQuantileRegressor
from sqr_oc._calibration import conformal
from sqr_oc._calibration.level_map import Probits
from sqr_oc._certificates.p_values import Reference
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


@pytest.mark.parametrize("n", [1, 2, 3, 19, 20, 500, 20_000])
def test_every_level_gets_its_rank_rounded_outward(n):
    rng = np.random.default_rng(n)
    scores = np.sort(np.round(rng.standard_t(3, n), 3))
    level_map = conformal.level_map(scores)
    levels = np.r_[np.arange(1, n + 1) / (n + 1), rng.uniform(0.5, n / (n + 1), 500)]
    levels = levels[levels > 0.5005]
    ranks = np.ceil(levels * (n + 1) - 1e-9).astype(int)
    z = stats.norm.ppf(levels)[None]
    assert (level_map.forward(z) >= scores[ranks - 1]).all()
    assert (level_map.forward(-z) <= scores[n - ranks]).all()
    assert (np.diff(level_map.values) >= 0).all()
    generous = np.minimum(ranks + 1 + n // 100, n)
    masked = (scores[generous - 1] + scores[generous.clip(max=n - 1)]) / 2  # by half a gap at most
    assert (level_map.forward(z)[0] <= masked + 1e-6)[generous < n].all()


TARGETS = {
    "continuous": lambda y: y,
    "integers": lambda y: np.round(y / 3),
    "mostly one value": lambda y: np.maximum(y, 13.7),
}


@pytest.mark.parametrize("case", TARGETS)
@pytest.mark.parametrize("logged", [False, True])
def test_the_finite_sample_bound_holds_for_a_bad_model(case, logged):
    """Leaving out each of n + 1 rows in turn gives the exact coverage over their orderings."""
    X, y = numbers(300)
    model = TransformedQuantileRegressor(quick()) if logged else quick()
    model.fit(X, TARGETS[case](y + X[:, 2] - 1))
    found = []
    for seed in range(1, 6):
        X, y = numbers(21, seed)
        y = TARGETS[case](y)
        for i in range(21):
            model.conformalize(np.delete(X, i, 0), np.delete(y, i))
            found.append(
                [coverage(y[[i]], model.predict_interval(X[[i]], c)) for c in (0.5, 0.8, 0.9)]
            )
    assert (np.mean(found, axis=0) >= [0.5, 0.8, 0.9]).all()
    if case == "continuous":
        assert (np.mean(found, axis=0) <= np.add([0.5, 0.8, 0.9], 4 / 21)).all()


def test_the_default_map_recovers_a_known_miscalibration():
    scores = np.random.default_rng(0).normal(0.5, 2, 5000)
    z = np.array([[-1.96, -1, 0, 1, 1.96]])
    np.testing.assert_allclose(
        Probits(scores, np.ones(5000)).level_map().forward(z), 0.5 + 2 * z, atol=0.15
    )


@pytest.mark.parametrize("n", [5, 19, 200])
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.5])
def test_the_threshold_is_where_the_p_value_crosses_the_rate(n, rate):
    rng = np.random.default_rng(0)
    reference = Reference(np.sort(rng.exponential(size=n)))
    scores = np.r_[np.geomspace(1e-3, 1e3, 2000), reference.scores]
    np.testing.assert_array_equal(
        reference.p_values(scores) <= rate, scores > reference.threshold(rate)
    )
