import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sqr_oc import AdaptiveIntervalRegressor, GaussianRegressor, TransformedQuantileRegressor
from sqr_oc.exceptions import CalibrationWarning
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_hinges")

X = np.random.default_rng(0).normal(size=(4000, 2))
LIVES = stats.lognorm(0.7, scale=np.exp(0.4 * X[:, 0]))


def watch(until, seed=1):
    life = LIVES.rvs(random_state=seed)
    return np.minimum(life, until), life > until


@pytest.mark.parametrize(
    "model",
    [
        quick(n_members=5, batch_size=200),
        quick(head="level_input", n_members=5, batch_size=200),
        TransformedQuantileRegressor(make_pipeline(StandardScaler(), quick(GaussianRegressor))),
    ],
)
def test_lifetimes_are_recovered(model):
    y, censored = watch(np.random.default_rng(2).exponential(3, 4000))
    model.fit(X, y, censored=censored)
    for level in (0.1, 0.5, 0.7):
        assert LIVES.cdf(model.predict(X, level)).mean() == pytest.approx(level, abs=0.03)


def test_demand_is_recovered_from_sales_cut_off_by_the_stock():
    rng, demand = np.random.default_rng(1), stats.poisson(4 * np.exp(0.3 * X[:, 0]))
    wanted, stock = demand.rvs(random_state=rng), rng.integers(2, 12, 4000)
    model = quick().fit(X, np.minimum(wanted, stock), censored=wanted > stock)
    law = model.predict_distribution(X)
    assert np.abs(law.cdf(5) - demand.cdf(5)).mean() < 0.025
    assert np.mean(law.median() == np.round(law.median())) > 0.99


def test_what_lies_past_the_end_of_the_study_is_said_to():
    y, censored = watch(1.5)
    law = quick(n_members=5).fit(X, y, censored=censored).predict_distribution([[0, 0]])
    assert law.median() == pytest.approx(1, abs=0.06)
    assert law.sf(1.4) == pytest.approx(stats.lognorm(0.7).sf(1.4), abs=0.03)
    for ask in [lambda: law.ppf(0.9), law.mean, lambda: law.sf(3), lambda: law.tail_mean(0.5)]:
        with pytest.warns(CalibrationWarning, match="1 of 1 rows.*censored data can show"):
            ask()


def test_conformalize_allows_for_censoring():
    y, censored = watch(np.random.default_rng(2).exponential(3, 4000))
    model = quick(max_iter=3).fit(X, 1.3 * y, censored=censored)
    model.conformalize(X, y, censored=censored)
    assert np.median(model.predict(X) / LIVES.median()) == pytest.approx(1, abs=0.06)
    with pytest.warns(CalibrationWarning, match="fit had censored"):
        model.conformalize(X, y)


def test_refusals():
    (y, censored), falling = watch(2), FunctionTransformer(np.negative, np.negative)
    for model, given, message in [
        (quick(), {"censored": censored[1:]}, r"shape \(4000,\)"),
        (quick(), {"censored": 1 + censored}, "True or False"),
        (quick(), {"censored": y > 0}, "True in every row"),
        (quick(), {"censored": censored, "X_val": X, "y_val": y}, "censored_val"),
        (AdaptiveIntervalRegressor(quick()), {"censored": censored}, "combined with censored"),
        (TransformedQuantileRegressor(quick(), falling), {"censored": censored}, "reverses"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, **given)
