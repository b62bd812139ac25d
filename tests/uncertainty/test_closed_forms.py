"""The terms' algebra, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import sparse, stats

from sqr_oc._uncertainty.imputation import conditional_covariance_times
from sqr_oc._uncertainty.mixed_model import Posterior, variance_components
from sqr_oc._uncertainty.structural import Series
from sqr_oc.distributions._maps import Affine, PiecewiseLinear
from sqr_oc.distributions._mixture import JOIN, Contaminated
from tests.helpers import numbers, quick


def test_variance_components_are_those_of_a_balanced_anova():
    rng = np.random.default_rng(0)
    y = 2 * rng.normal(size=(200, 1, 1)) + rng.normal(size=(200, 6, 1))
    found = variance_components(np.ones((1, 200, 6, 6)), y, np.ones((200, 6)))
    within = y.var(axis=1, ddof=1).mean()
    assert found.noise == pytest.approx(within, rel=1e-4)
    assert found.variances[0] == pytest.approx(np.mean(y.mean(axis=1) ** 2) - within / 6, rel=1e-4)


def test_a_random_intercept_is_the_shrunken_mean():
    which, y = np.array([0, 0, 0, 1]), np.array([[1.0], [2.0], [6.0], [5.0]])
    clusters = sparse.csr_array((np.ones(4), (which, np.arange(4))))
    found = Posterior.of(np.ones((4, 1)), y, clusters, np.array([0.5]))
    np.testing.assert_allclose(found.means.ravel(), [9 / (3 + 2), 5 / (1 + 2)])
    np.testing.assert_allclose(found.leverages(np.ones((2, 1)), np.arange(2)), [1 / 5, 1 / 3])


def test_a_random_walk_is_forecast_by_its_last_value():
    errors, variances = [], []
    for seed in range(20):
        walk = np.random.default_rng(seed).normal(size=(80, 1)).cumsum(axis=0)
        series = Series(np.linspace(-1, 0, 80), walk, np.ones(80), np.zeros((80, 0)), np.arange(0))
        mean, variance = series.forecast(np.array([10 / 79]))
        errors.append(mean[0, 0] - walk[-1, 0])
        variances.append(variance[0])
    assert np.median(np.abs(errors)) < 1.2
    assert np.mean(variances) == pytest.approx(10, rel=0.3)


def test_the_conditional_covariance_is_the_schur_complement():
    rng = np.random.default_rng(0)
    C, b = np.cov(rng.normal(size=(6, 12))), rng.normal(size=6)
    lost = np.array([1, 0, 1, 1, 0, 0], bool)
    cross = C[lost][:, ~lost]
    expected = (C[lost][:, lost] - cross @ np.linalg.solve(C[~lost][:, ~lost], cross.T)) @ b[lost]
    found = conditional_covariance_times(np.linalg.inv(C), lost[None], b[None])[0]
    np.testing.assert_allclose(found[lost], expected)


def test_a_contaminated_normal_is_a_mixture_of_two():
    """0.9 N(0, 1) + 0.1 N(20, 3^2)."""
    curve = PiecewiseLinear(np.array([-JOIN, JOIN]), np.array([[0, 2 * JOIN]]))
    law = Contaminated(Affine(0.0, 1.0), curve, *np.array([0.1, JOIN, 3.0])[:, None, None])
    y, rare = np.array([[-2, 0, 1.5, 14, 20, 27]], float), stats.norm(20, 3)
    z = law.inverse(y, "right")
    np.testing.assert_allclose(stats.norm.cdf(z), 0.9 * stats.norm.cdf(y) + 0.1 * rare.cdf(y), 1e-5)
    np.testing.assert_allclose(law.forward(z), y, atol=1e-8)
    density = stats.norm.pdf(z) / np.exp(law.log_slope(z))
    np.testing.assert_allclose(density, 0.9 * stats.norm.pdf(y) + 0.1 * rare.pdf(y), 1e-4)


def test_screening_in_float32_leaves_the_certificates_variance_as_it_is():
    X, y = numbers(500)
    model, rows = quick().fit(X, y), numbers(300, seed=1)[0] * np.linspace(0.5, 3, 300)[:, None]
    alone = [model.predict_interval(part) for part in np.split(rows, 10)]
    np.testing.assert_allclose(model.predict_interval(rows), np.vstack(alone), rtol=1e-11)
