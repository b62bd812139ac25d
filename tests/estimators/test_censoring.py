import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sqr_oc import AdaptiveIntervalRegressor, GaussianRegressor, TransformedQuantileRegressor
from sqr_oc._targets.coding import TargetCoding
from sqr_oc.exceptions import CalibrationWarning
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")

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


@pytest.mark.filterwarnings(r"ignore:For \d\d? of 4000 rows")  # the quickest fail long before 3
@pytest.mark.parametrize(("recorded", "pace"), [(np.asarray, 0), (np.ceil, 0), (np.asarray, 1.5)])
def test_those_most_at_risk_are_not_given_too_long(recorded, pace):
    """As with a relapse, which comes early or never."""
    rng, high = np.random.default_rng(1), X[:, 0] > 1.2
    risk, scale = np.where(high, 0.6, 0.1), np.exp(pace * X[:, 1])
    life = recorded(np.where(rng.random(4000) < risk, rng.exponential(scale), np.inf))
    until = recorded(rng.uniform(0, 20, 4000))
    model = quick(n_members=2).fit(X, np.minimum(life, until), censored=life > until)
    failed = model.predict_distribution(X).cdf([[1, 2, 3]])
    truth = risk[:, None] * stats.expon(scale=scale[:, None]).cdf([1, 2, 3])
    for rows in [X[:, 0] > 1.5, X[:, 0] < 0.9]:
        np.testing.assert_allclose(failed[rows].mean(0), truth[rows].mean(0), rtol=0.2)


def test_noisy_lifetimes_are_coded_as_normal_and_precise_ones_left_straight():
    rng, z = np.random.default_rng(1), np.linspace(-1.8, 1.2, 30)
    noise, until = rng.normal(size=4000), rng.exponential(5, 4000)
    for score, bent in [(noise, np.exp), (X[:, 0], lambda z: 3 + np.tanh(z))]:
        life = bent(score)
        coding = TargetCoding.of(np.minimum(life, until), life > until, X, rng)
        straight = z if score is noise else bent(z)
        assert np.corrcoef(coding.encode(bent(z)).middle, straight)[0, 1] > 0.999


@pytest.mark.parametrize("seed", range(20))
def test_the_coding_of_a_censored_target_keeps_order_and_can_be_undone(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(50, 600)
    y = rng.weibull(rng.uniform(0.5, 3), n).round(rng.integers(1, 5)) * 10.0 ** rng.integers(-6, 9)
    y[0] *= rng.choice([1, 1e9, -1e9])
    coding = TargetCoding.of(y, rng.random(n) < rng.uniform(0.02, 0.8), X[:n], rng)
    values = np.unique(y[1:])
    coded = coding.encode(values).middle
    assert (np.diff(coded) > 0).all()
    np.testing.assert_allclose(
        coding.decode.forward(coded[None])[0], values, atol=1e-6 * values[-1]
    )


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
