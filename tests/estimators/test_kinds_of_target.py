"""Each kind of target gets the right distribution, whose methods all agree."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import FunctionTransformer

import sqr_oc
from sqr_oc import SQRClassifier, TransformedQuantileRegressor
from sqr_oc.metrics import calibration_error, coverage, marginal_calibration_error
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")

KINDS = {
    "rare": lambda x, rng: 1.0 * (rng.random(len(x)) < 0.012 * np.exp(x)),
    "claims": lambda x, rng: (rng.random(len(x)) < expit(x - 3)) * rng.gamma(2, 500, len(x)),
    "low counts": lambda x, rng: rng.poisson(0.1 * np.exp(x / 2)),
    "counts": lambda x, rng: rng.poisson(3 * np.exp(x / 2)),
    "inner zero": lambda x, rng: (rng.random(len(x)) < expit(x)) * rng.normal(1, 2, len(x)),
    "capped": lambda x, rng: np.minimum(x + rng.normal(size=len(x)), 2),
    "modes": lambda x, rng: (
        3 * x + 8 * (rng.random(len(x)) < expit(x / 2)) + rng.normal(size=len(x))
    ),
    "sizes": lambda x, rng: np.exp(2.5 * x) * rng.lognormal(0, 0.2, len(x)),
    "wild": lambda x, rng: np.where(
        rng.random(len(x)) < 0.02, 1e6 * rng.random(len(x)), x + rng.normal(size=len(x))
    ),
}
X, X_NEW = np.random.default_rng(0).normal(size=(2, 5000, 2))
kinds = pytest.mark.parametrize("kind", KINDS)


def draw(kind, X, seed):
    return KINDS[kind](X[:, 0], np.random.default_rng(seed))


@cache
def fitted(kind):
    return quick(batch_size=200, max_iter=12).fit(X, draw(kind, X, 1))


@kinds
def test_predicted_frequencies_match_fresh_rows(kind):
    law, y = fitted(kind).predict_distribution(X_NEW), draw(kind, X_NEW, 2)
    assert marginal_calibration_error(y, law) < 0.075
    assert coverage(y, law.interval(0.9)) > 0.88


@pytest.mark.parametrize("kind", ["rare", "claims", "low counts", "counts", "inner zero"])
def test_the_share_of_zeros_and_the_total_are_those_observed(kind):
    law, y = fitted(kind).predict_distribution(X), draw(kind, X, 1)
    assert 1 - law.pdf(0).mean() == pytest.approx(np.mean(y != 0), rel=0.03)
    assert law.mean().mean() == pytest.approx(y.mean(), rel=0.06)


def test_counts_get_each_rows_own_probabilities():
    rows, counts = X_NEW[:500], np.arange(8)[None]
    truth = stats.poisson(3 * np.exp(rows[:, :1] / 2)).pmf(counts)
    assert np.abs(fitted("counts").predict_distribution(rows).pdf(counts) - truth).mean() < 0.012


def test_humps_that_move_keep_their_shares_and_their_gap():
    x, law = X_NEW[:500, 0], fitted("modes").predict_distribution(X_NEW[:500])
    assert np.abs(law.sf(3 * x + 4) - expit(x / 2)).mean() < 0.04
    assert np.mean(law.cdf(3 * x + 5) - law.cdf(3 * x + 3)) < 0.02


def test_small_and_large_rows_get_intervals_of_their_own_size():
    x = np.linspace(-1.5, 1.5, 7)
    widths = np.ptp(fitted("sizes").predict_interval(np.c_[x, 0 * x], 0.9), axis=1)
    truth = np.exp(2.5 * x) * np.ptp(stats.lognorm(0.2).interval(0.9))
    np.testing.assert_allclose(widths, truth, rtol=0.35)


def test_wild_targets_leave_the_median_alone():
    assert np.abs(fitted("wild").predict(X_NEW) - X_NEW[:, 0]).mean() < 0.12


@kinds
def test_every_method_agrees_with_the_others(kind):
    rng = np.random.default_rng(0)
    law = fitted(kind).predict_distribution(np.r_[X_NEW[:12], 50 * X_NEW[:3]])
    levels = np.sort(rng.uniform(0.003, 0.997, (15, 40)))
    quantiles = law.ppf(levels)
    slack = 1e-9 * (1 + np.abs(quantiles))
    assert (np.diff(quantiles) >= 0).all()
    assert (law.cdf(quantiles + slack) >= levels - 1e-9).all()
    assert (law.cdf(quantiles - slack) <= levels + 1e-9).all()
    np.testing.assert_allclose(law.cdf(quantiles) + law.sf(quantiles), 1)
    np.testing.assert_allclose(law[[7, 2]].ppf(levels[[7, 2]]), quantiles[[7, 2]])

    law, grid = law[:12], (np.arange(20_000) + 0.5) / 20_000
    many, spread = law._at_probits(stats.norm.ppf(grid)[None]), law.std() + 1e-3
    assert (np.abs(many.mean(axis=1) - law.mean()) < 0.02 * spread).all()
    assert (np.abs(many[:, 16_000:].mean(axis=1) - law.tail_mean(0.8)) < 0.1 * spread).all()
    np.testing.assert_allclose(law.expect(lambda y: y), law.mean(), rtol=1e-4, atol=1e-6)
    centred = law.expect(lambda y: (y - law.mean()[:, None]) ** 2)
    np.testing.assert_allclose(centred, law.var(), rtol=0.01, atol=1e-6)


def test_the_marginal_measure_sees_what_the_quantile_measure_misses():
    law, rng = fitted("rare").predict_distribution(X_NEW), np.random.default_rng(3)
    doubled = 1.0 * (rng.random(5000) < 0.4 * law.sf(0))
    assert calibration_error(doubled, law) < 0.005
    expected = abs(law.sf(0).mean() - doubled.mean()) / doubled.std()
    assert marginal_calibration_error(doubled, law) == pytest.approx(expected)
    assert expected > 0.1


def test_the_classifier_predicts_a_rare_event_at_its_rate():
    y = draw("rare", X, 1)
    chances = quick(SQRClassifier, batch_size=200).fit(X, y).predict_proba(X_NEW)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), rel=0.08)
    assert stats.spearmanr(chances, X_NEW[:, 0]).statistic > 0.85


@pytest.mark.parametrize("wrap", [TransformedQuantileRegressor, TransformedTargetRegressor])
def test_nothing_under_a_log_is_astronomic(wrap):
    y, wild = draw("claims", X, 1), np.array([[1e9, 0], [-1e9, 0], [0, 1e30]])
    model = wrap(quick(max_iter=4), transformer=FunctionTransformer(np.log1p, np.expm1)).fit(X, y)
    law = sqr_oc.predict_distribution(model, np.r_[X_NEW, wild])
    assert law.ppf(0.995).max() < 30 * y.max()
    assert law[:5000].mean().mean() == pytest.approx(y.mean(), rel=0.15)

    rows, y = numbers(500)
    for inner in [quick(), quick(sqr_oc.GaussianRegressor)]:
        logged = wrap(inner, transformer=FunctionTransformer(np.log, np.exp)).fit(rows, np.exp(y))
        assert sqr_oc.predict_interval(logged, 1e9 * np.eye(4)).max() < 100 * np.exp(y).max()


@pytest.mark.parametrize("kind", ["claims", "modes"])
def test_training_resumes_and_conformalize_holds(kind):
    y, errors = draw(kind, X_NEW, 3), []
    for seed in range(2):
        model = quick(batch_size=200, random_state=seed).fit(X[:3000], draw(kind, X[:3000], 1))
        model.partial_fit(X[3000:4000], draw(kind, X[3000:4000], 2))
        errors.append(marginal_calibration_error(y, model.predict_distribution(X_NEW)))
    assert np.mean(errors) < 0.1
    model.conformalize(X[4000:], draw(kind, X[4000:], 4))
    assert coverage(y, model.predict_interval(X_NEW, 0.9)) > 0.88
