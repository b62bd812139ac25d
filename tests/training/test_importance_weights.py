"""The weights by which a long-tailed target is learned."""

import numpy as np
import pytest
from scipy import stats

from sqr_oc._features.importance_weights import importance_weighted
from sqr_oc._tasks import regression
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def amounts(n, seed):
    """Sizes over four orders of magnitude, each known to within about 30%."""
    X, rng = numbers(n, seed)[0], np.random.default_rng(seed + 1000)
    return X, np.exp(2 * X[:, 0] + 0.3 * rng.normal(size=n))


@pytest.fixture
def weights_of(monkeypatch):
    found = []

    def watched(*arguments):
        found.append(importance_weighted(*arguments))
        return found[-1]

    def fit(X, y):
        quick(max_iter=1).fit(X, y)
        return found[0].weights

    monkeypatch.setattr(regression, "importance_weighted", watched)
    return fit


def test_a_row_weighs_by_its_expected_size_and_not_by_its_own_noise(weights_of):
    X, y = amounts(2000, 0)
    weights, large = weights_of(X, y), X[:, 0] > 0
    assert weights[X[:, 0] > 1.5].mean() > 5 * weights[X[:, 0] < -0.5].mean()
    assert abs(stats.spearmanr(weights[large], (np.log(y) - 2 * X[:, 0])[large])[0]) < 0.08


@pytest.mark.parametrize("share", [0, 0.05])
def test_rows_weigh_alike_if_nothing_predicts_the_large_targets(weights_of, share):
    X, y = numbers(2000)
    wild = np.random.default_rng(1).random(2000) < share
    assert weights_of(X, np.where(wild, 1e9 * y, y))[~wild].std() < 0.1


def test_small_rows_keep_their_own_quantiles():
    model = quick(max_iter=40).fit(*amounts(3000, 0))
    X, y = amounts(4000, 1)
    for rows in (np.abs(X[:, 0] + 1) < 0.5, np.abs(X[:, 0] - 1) < 0.5):
        assert np.median(model.predict(X[rows]) / np.exp(2 * X[rows, 0])) == pytest.approx(1, 0.1)
        assert coverage(y[rows], model.predict_interval(X[rows], 0.9)) == pytest.approx(
            0.9, abs=0.05
        )
