import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer, PowerTransformer

import sqr_oc
from sqr_oc import AdaptiveIntervalRegressor, GaussianRegressor, TransformedQuantileRegressor, plots
from sqr_oc.metrics import coverage, crps, make_crps_scorer
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def table(n, seed):
    """Two targets in different units, whose noise has a correlation of 0.8."""
    X, rng = numbers(n, seed)[0], np.random.default_rng(seed + 9)
    first, second = rng.normal(size=(2, n))
    return X, pd.DataFrame(
        {"cost": 20 + X[:, 0] + first, "days": 100 * (20 + X[:, 1] + 0.8 * first + 0.6 * second)}
    )


MODELS = {
    "sqr": quick(),
    "level_input": quick(head="level_input"),
    "constrained": quick(monotonic_cst=[1, 1, 0, 0]),
    "gaussian": quick(GaussianRegressor),
    "log": TransformedQuantileRegressor(quick()),
    "power": TransformedQuantileRegressor(quick(), PowerTransformer()),
    "falling": TransformedQuantileRegressor(
        quick(), FunctionTransformer(lambda y: y * [1, -1], lambda y: y * [1, -1])
    ),
    "theirs": TransformedTargetRegressor(quick(), func=np.log, inverse_func=np.exp),
}
X, Y = table(3000, 1)


@cache
def fitted(name):
    return MODELS[name].fit(*table(1500, 0))


def in_box(box, Y):
    return ((box[..., 0] <= Y) & (box[..., 1] >= Y)).all(axis=1).mean()


@pytest.mark.parametrize("name", MODELS)
def test_each_target_the_box_and_the_draws(name):
    law = sqr_oc.predict_distribution(fitted(name), X)
    for j, target in enumerate(Y):
        assert coverage(Y[target], law.interval(0.9)[:, j]) == pytest.approx(0.9, abs=0.03)
    box = sqr_oc.predict_interval(fitted(name), X, 0.9, joint=True)
    assert in_box(box, Y) == pytest.approx(0.9, abs=0.03)
    draws = law[:1].rvs(3000, random_state=0)[0]
    assert np.corrcoef(draws)[0, 1] == pytest.approx(0.8, abs=0.07)
    assert crps(Y["days"], law.marginal(1)) < 62  # the truth scores 56


def test_shapes_names_and_saving():
    model, rows = pickle.loads(pickle.dumps(fitted("log"))), X[:5]
    law = model.predict_distribution(rows)
    assert model.predict(rows).shape == law.mean().shape == law.rvs().shape == (5, 2)
    assert model.predict(rows, [0.1, 0.5, 0.9]).shape == law.cdf([[1, 2, 3]]).shape == (5, 2, 3)
    np.testing.assert_allclose(law.cdf(law.ppf(0.3)), 0.3)
    np.testing.assert_array_equal(law.marginal("days").tail_mean(0.9), law.tail_mean(0.9)[:, 1])
    frame = sqr_oc.predict_frame(model, rows)
    np.testing.assert_array_equal(frame[["lower_days", "upper_days"]], law.interval()[:, 1])
    by_target = [crps(Y[name][:5], law.marginal(name)) for name in Y]
    assert make_crps_scorer()(model, rows, Y[:5]) == pytest.approx(-np.mean(by_target))
    assert fitted("gaussian").predict_uncertainty(rows).total.shape == (5, 2)
    total = sqr_oc.predict_total(model, rows).mean()
    np.testing.assert_allclose(total, law.mean().sum(axis=0, keepdims=True), rtol=0.01)


def test_a_flag_beside_a_number_keeps_their_link():
    rows, targets = table(2000, 0)
    law = (
        quick()
        .fit(rows, targets.assign(days=targets["days"] > 2000))
        .predict_distribution(X[:1] * 0)
    )
    cost, late = law.rvs(5000, random_state=0)[0]
    assert set(late) == {0, 1}
    assert np.corrcoef(cost, late)[0, 1] == pytest.approx(0.8 * np.sqrt(2 / np.pi), abs=0.08)


def test_conformalize_and_pieces():
    rows, targets = table(1500, 0)
    model = (
        quick().partial_fit(rows[:1000], targets[:1000]).partial_fit(rows[1000:], targets[1000:])
    )
    assert coverage(Y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=0.03)
    shifted = Y + np.array([3, 0])
    model.conformalize(X[:1500], shifted[:1500])
    box = model.predict_interval(X[1500:], 0.8, joint=True)
    assert in_box(box, shifted[1500:]) == pytest.approx(0.8, abs=0.04)


def test_refusals():
    rows, targets = table(100, 0)
    for call, message in [
        (lambda: AdaptiveIntervalRegressor(quick()).fit(rows, targets), "several targets"),
        (lambda: plots.IntervalDisplay.from_estimator(fitted("sqr"), rows), "draws one target"),
        (lambda: plots.CoverageDisplay.from_estimator(fitted("sqr"), rows, targets), "draws one"),
        (lambda: fitted("sqr").conformalize(rows, targets["cost"]), r"shape \(n, 2\)"),
        (lambda: fitted("sqr").partial_fit(rows, targets["cost"]), "last fit had 2"),
        (lambda: quick().fit(rows, np.ones((100, 2, 2))), r"\(n, m\)"),
        (lambda: TransformedQuantileRegressor(quick(), PCA()).fit(rows, targets), "not monotone"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
