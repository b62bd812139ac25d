import joblib
import numpy as np
import pytest
from scipy import stats

from sqr_oc.causal import quantile_treatment_effect
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")

LEVELS = [0.1, 0.5, 0.9]


def cv(n):
    """Treatment is likelier where y is high anyway. It adds 1 + x1 and triples the noise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 2))
    treated = rng.random(n) < 0.5 + 0.3 * X[:, 0]
    return X, 3 * X[:, 0] + treated * (1 + X[:, 1]) + (0.5 + treated) * rng.normal(size=n), treated


def test_recovers_an_effect_that_varies_with_the_level():
    X, y, treated = cv(5000)
    result = quantile_treatment_effect(
        X, y, treated, LEVELS, estimator=quick(batch_size=256), random_state=0
    )
    truth = 1 + X[:, 1:] + stats.norm.ppf(LEVELS)
    average = truth.mean(axis=0)
    assert np.abs(result.average - average).max() < 0.15 * np.ptp(average)
    assert np.abs(result.effects - truth).mean() < 0.15 * np.ptp(average)
    assert ((result.interval[:, 0] < average) & (average < result.interval[:, 1])).all()
    assert np.ptp(result.interval, axis=1).max() < 0.7


def test_jobs_do_not_change_the_result():
    settings = {"estimator": quick(), "n_bootstrap": 2, "random_state": 0}
    with joblib.parallel_config("threading"):
        one, two = (quantile_treatment_effect(*cv(200), 0.5, n_jobs=n, **settings) for n in (1, 2))
    np.testing.assert_allclose(one.interval, two.interval)
    assert (one.effects.shape, one.average.shape, one.interval.shape) == ((200, 1), (1,), (1, 2))


@pytest.mark.parametrize(
    ("treated", "message"), [(np.arange(50) % 3, "boolean"), (np.ones(50), "Each group")]
)
def test_refusals(treated, message):
    with pytest.raises(ValueError, match=message):
        quantile_treatment_effect(*cv(50)[:2], treated)
