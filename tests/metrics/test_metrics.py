import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV

from sqr_oc import GaussianRegressor, metrics
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")

X, Y = numbers(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return quick(GaussianRegressor, calibrate=False).fit(*numbers(400))


def test_interval_scores_by_hand():
    y, intervals = [0, 2, 5, -1], [[0, 2], [0, 2], [1, 4], [0, 1]]
    assert metrics.coverage(y, intervals) == 0.5
    assert metrics.coverage(y, intervals, sample_weight=[3, 0, 1, 0]) == 0.75
    assert metrics.mean_width(intervals) == 2
    assert metrics.interval_score(y, intervals, 0.8) == pytest.approx(2 + 10 * 2 / 4)
    assert metrics.interval_score([0], [[-np.inf, np.inf]]) == np.inf


def test_crps_matches_the_normal_closed_form(model):
    std = model.predict_uncertainty(X).total
    z = (Y - model.predict(X)) / std
    exact = std * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert metrics.crps(Y, model.predict_distribution(X)) == pytest.approx(exact.mean(), rel=1e-4)


def test_pinball_matches_scikit_learn(model):
    predicted, weights = model.predict(X, 0.2), np.arange(400)
    expected = mean_pinball_loss(Y, predicted, alpha=0.2, sample_weight=weights)
    assert metrics.pinball_loss(Y, predicted, 0.2, sample_weight=weights) == pytest.approx(expected)


def test_calibration_error(model):
    distribution = model.predict_distribution(np.tile(X, (20, 1)))
    assert metrics.calibration_error(distribution.rvs(random_state=0), distribution) < 0.01
    assert metrics.calibration_error(distribution.median() + 100, distribution) == pytest.approx(
        0.5
    )
    tied = quick().fit(X, np.round(Y / 4)).predict_distribution(X)
    assert metrics.calibration_error(tied.rvs(random_state=0), tied) < 0.01


def test_scorers_pickle_and_are_minus_the_losses(model):
    for scorer, loss in [
        (metrics.make_crps_scorer(), metrics.crps(Y, model.predict_distribution(X))),
        (
            metrics.make_interval_scorer(0.8),
            metrics.interval_score(Y, model.predict_interval(X, 0.8), 0.8),
        ),
        (
            metrics.make_pinball_scorer([0.1, 0.7]),
            metrics.pinball_loss(Y, model.predict(X, [0.1, 0.7]), [0.1, 0.7]),
        ),
    ]:
        assert pickle.loads(pickle.dumps(scorer))(model, X, Y) == -loss


def test_several_scorers_in_one_weighted_search():
    scoring = {"crps": metrics.make_crps_scorer(), "interval": metrics.make_interval_scorer()}
    search = GridSearchCV(quick(), {}, scoring=scoring, refit="crps", cv=2)
    results = search.fit(X, Y, sample_weight=np.ones(400)).cv_results_
    assert results["mean_test_interval"] < results["mean_test_crps"] < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.coverage([1, 2, 3], np.ones((2, 3))), r"shape \(n, 2\)"),
        (lambda: metrics.coverage([1], [[2, 0]]), "lower above upper"),
        (lambda: metrics.coverage([1], [[0, 2], [0, 2]]), "1 values for 2 rows"),
        (lambda: metrics.pinball_loss([1, 2], [1, 2], [0.1, 0.9]), "needs shape"),
        (lambda: metrics.make_interval_scorer(95), "confidence_level"),
        (lambda: metrics.make_pinball_scorer([5]), "quantiles"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
