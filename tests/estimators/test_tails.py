"""Means, totals and far quantiles of the default model, against known distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.common.truths import judge, mean_is_right
from sqr_oc import SQRClassifier, SQRRegressor, TransformedQuantileRegressor, predict_total, report
from sqr_oc.distributions._pareto import SPAN, Excesses
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick

pytestmark = [
    pytest.mark.usefixtures("few_relus"),
    pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning"),
]


@pytest.mark.parametrize(
    ("truth", "uneven", "log"),
    [
        ("light", True, False),
        ("very_skewed", False, False),
        ("heavy_above", False, True),
        ("heavy_below", False, False),
        ("spread_counts", True, False),
        ("zeros_and_skew", False, False),
    ],
)
def test_every_kind_of_answer_is_near_the_truth(truth, uneven, log):
    def validated(seed):
        model = SQRRegressor(random_state=seed)
        return judge(TransformedQuantileRegressor(model) if log else model, truth, 2000, uneven)

    # Through a logarithm, a heavy tail's shortfall is 1.1 to 1.9 times the truth's, by the seed.
    found = pd.DataFrame(map(validated, range(3 if log else 1))).median()
    assert mean_is_right(found)
    assert found["missed_0.9"] < 1.3
    assert found["missed_0.999"] < 3.5
    assert 0.5 < found["shortfall"] < 1.8
    assert abs(found["zeros_off_by"]) < 0.03
    assert found["total_covers"] > 0.7


def test_a_long_table_shows_its_tail_through_all_of_its_rows():
    model = TransformedQuantileRegressor(SQRRegressor(random_state=0))
    found = judge(model, "very_skewed", 20_000, uneven=False)
    assert mean_is_right(found)
    assert 0.7 < found["missed_0.999"] < 1.5


@pytest.mark.parametrize("noise", [stats.norm(), stats.t(3), stats.pareto(2.5), stats.lognorm(1.5)])
def test_a_pareto_tail_is_passed_about_as_often_as_it_says(noise):
    start, passed = stats.norm.isf(0.05), []
    inner, threshold = noise.ppf(stats.norm.cdf([start - SPAN, start]))
    for seed in range(20):
        y = noise.rvs(3000, random_state=seed)
        excess = (y[y > threshold] - threshold) / (threshold - inner)
        curve = Excesses(excess, np.ones(len(excess))).curve(start, 3000)
        far = curve.forward(stats.norm.isf([[0.001]])).item()
        passed.append(noise.sf(threshold + (threshold - inner) * far))
    assert 0.0007 < np.mean(passed) < 0.0017


def test_conformalize_leaves_the_mean_unbiased():
    rng = np.random.default_rng(0)

    def draw(n):
        return rng.random((n, 2)), (rng.random(n) < 0.1) * rng.gamma(1, 1000, n)

    model, rows = quick().fit(*draw(1500)), draw(20)[0]
    means = [model.conformalize(*draw(200)).predict_distribution(rows).mean() for _ in range(40)]
    assert np.mean(means) == pytest.approx(100, rel=0.15)


def test_a_count_can_pass_its_record_and_a_rating_cannot():
    rng = np.random.default_rng(0)
    X, counts, stars = rng.random((2000, 2)), rng.poisson(4, 2000), rng.integers(1, 6, 2000)
    chance = quick().fit(X, counts).predict_distribution(X[:99]).sf(counts.max()).mean()
    assert 0.1 < chance / stats.poisson.sf(counts.max(), 4) < 10
    assert quick().fit(X, stars).predict(X, quantiles=0.99999).max() == 5


def test_a_totals_quantiles_go_on_past_its_draws():
    total = predict_total(quick().fit(*numbers(1000)), numbers(4000, seed=1)[0])
    far = (total.ppf([0.9999, 0.999999]) - total.mean()) / total.std()
    np.testing.assert_allclose(far[0], stats.norm.isf([1e-4, 1e-6]), rtol=0.12)


def test_a_few_events_make_no_row_impossible():
    X = np.random.default_rng(0).normal(size=(500, 2))
    assert quick(SQRClassifier).fit(X, X[:, 0] > 2.3).predict_proba(X).min() > 0.4 / 500


def test_compound_growth_is_followed():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1200)})
    truth = 100 * np.exp(0.6 * np.arange(1200) / 365)
    y = truth * np.random.default_rng(0).lognormal(0, 0.05, 1200)
    model = SQRRegressor(time_column="day", random_state=0).fit(X[:900], y[:900])
    assert coverage(y[900:], model.predict_interval(X[900:], 0.9)) > 0.82
    assert model.predict(X[-1:]) == pytest.approx(truth[-1], rel=0.15)


def test_the_report_sets_the_predicted_mean_beside_the_observed():
    page = report(quick().fit(*numbers(300)), *numbers(300, seed=1)).html
    assert page.index("Predicted mean") < page.index("Observed mean")
