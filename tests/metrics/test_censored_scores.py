"""Scores on censored rows, against the same scores on the lifetimes that were hidden."""

import numpy as np
import pytest
import sklearn
from matplotlib import pyplot
from scipy import stats
from sklearn.model_selection import GridSearchCV

from sqr_oc import metrics, plots, report
from sqr_oc._calibration.censoring import survival
from sqr_oc.exceptions import CalibrationWarning
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")


def lifetimes(n, seed, speed=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    life, end = np.exp(0.5 * X[:, 0] + 0.4 * rng.normal(size=n)) / speed, rng.exponential(3, n)
    return X, np.minimum(life, end), end < life, life


X, Y, CENSORED, _ = lifetimes(2000, 0)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y, censored=CENSORED)


def test_the_survival_curve_is_scipys():
    y, at = Y.round(1), np.linspace(0, 4, 30)
    expected = stats.ecdf(stats.CensoredData.right_censored(y, CENSORED)).sf.evaluate(at)
    np.testing.assert_allclose(survival(y, ~CENSORED, np.ones(len(y)), at), expected)


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")
@pytest.mark.parametrize("speed", [1.0, 0.7, 1.5])
def test_each_score_is_near_that_of_the_lifetimes(model, speed):
    X, y, censored, life = lifetimes(8000, 1, speed)
    law, times = model.predict_distribution(X), np.linspace(0.2, 3, 15)
    exact = np.mean([(law.cdf(time) - (life <= time)) ** 2 for time in times])
    assert metrics.integrated_brier_score(life, law, times=times) == pytest.approx(exact)
    found = metrics.integrated_brier_score(y, law, censored=censored, times=times)
    assert found == pytest.approx(exact, rel=0.04)
    for score, predicted, tolerance in [
        (metrics.coverage, law.interval(0.8), 0.015),
        (metrics.calibration_error, law, 0.01),
        (metrics.marginal_calibration_error, law, 0.04),
    ]:
        expected = score(life, predicted)
        assert score(y, predicted, censored=censored) == pytest.approx(expected, abs=tolerance)
        assert abs(score(y, predicted) - expected) > tolerance or speed != 1


def test_a_study_that_ends_on_one_day_is_scored_up_to_it(model):
    X, *_, life = lifetimes(3000, 1)
    law, y = model.predict_distribution(X), np.minimum(life, 2)
    found = metrics.integrated_brier_score(y, law, censored=life > 2, times=[1, 2])
    assert found == pytest.approx(metrics.integrated_brier_score(life, law, times=[1, 2]))
    with pytest.raises(ValueError, match="No row was followed to the time 3"):
        metrics.integrated_brier_score(y, law, censored=life > 2, times=[1, 3])


def test_a_score_without_the_flags_warns(model):
    for score in (model.score, lambda *given: metrics.make_crps_scorer()(model, *given)):
        with pytest.warns(CalibrationWarning, match="takes every y for exact"):
            score(X, Y)
    assert 0.3 < model.score(X, Y, censored=CENSORED) < 0.6
    assert model.score(X[::-1], Y, censored=CENSORED) < 0


@pytest.mark.parametrize("scoring", [None, metrics.make_brier_scorer()])
def test_a_search_finds_the_model_that_learns(scoring):
    with sklearn.config_context(enable_metadata_routing=True):
        model, grid = quick().set_fit_request(censored=True), {"learning_rate": [1e-6, 0.05]}
        search = GridSearchCV(model, grid, scoring=scoring, cv=2).fit(X, Y, censored=CENSORED)
    assert search.best_params_ == {"learning_rate": 0.05}


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")
def test_plots_and_the_report_take_the_flags(model):
    X, y, censored, life = lifetimes(6000, 1)
    curve = plots.CalibrationDisplay.from_estimator(model, X, y, censored=censored)
    np.testing.assert_allclose(
        curve.observed, plots.CalibrationDisplay.from_estimator(model, X, life).observed, atol=0.015
    )
    by_group = plots.CoverageDisplay.from_estimator(model, X, y, censored=censored, by=1)
    np.testing.assert_allclose(by_group.coverage, 0.95, atol=0.03)
    pyplot.close("all")
    page = report(model, X, y, censored=censored).html
    assert "Integrated Brier score" in page
    assert "CRPS" not in page
