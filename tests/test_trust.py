"""The tools around a model, where a wrong answer would look like a right one."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from sqr_oc import LogStandardTargetTransformer, SQRClassifier, check_drift, explain, plots, report
from sqr_oc._inspection.explain import _in_own_order, _shapley
from sqr_oc._inspection.findings import find
from tests.helpers import fit, mixed, numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def every_kind(n, seed):
    rng = np.random.default_rng(seed)
    labels = {f"of {k}": rng.integers(k, size=n) for k in (3, 40, 400, 1500, 10**6)}
    X = pd.DataFrame(labels | {"Zipf": rng.zipf(1.3, n)}).astype(str).radd("c")
    X["x"], X["count"], X["flag"] = rng.lognormal(size=n), rng.poisson(1, n), rng.random(n) < 0.02
    X["gaps"], X["constant"] = np.where(rng.random(n) < 0.3, np.nan, rng.random(n)), 1.0
    X["when"] = pd.to_datetime(rng.integers(10**9, size=n), unit="s")
    X["note"] = [" ".join(f"w{i}" for i in words) for words in rng.zipf(1.5, (n, 7)) % 500]
    return X


@pytest.mark.parametrize(
    ("name", "settings"), [("sqr", {}), ("sqr", {"store_rows": True}), ("detector", {})]
)
def test_false_alarms_of_drift_are_rare_in_every_kind_of_column(name, settings):
    found = []
    for seed in range(3):
        X = every_kind(5000, seed)
        model = fit(name, X[:1200], X["x"][:1200], **settings)
        found += [check_drift(model, X[a:b]) for a, b in [(1200, 1300), (1300, 2000), (2000, 5000)]]
    assert np.mean([drift.p_value < 0.05 for drift in found]) < 0.12
    assert np.mean([drift.column_p_values < 0.05 for drift in found]) < 0.04
    renamed = check_drift(model, X[2000:].assign(**{"of 400": X["of 400"] + "new"}))
    assert (renamed.p_value < 1e-6, renamed.columns[0]) == (True, "of 400")


def test_shapley_values_match_their_closed_form():
    rng = np.random.default_rng(0)
    others, rows = rng.lognormal(size=(700, 4)), rng.lognormal(size=(5, 4))

    def separate(X):
        return np.c_[3 * X[:, 0], X[:, 1] ** 2, np.sin(X[:, 2]), 0 * X[:, 3]]

    values, base = _shapley(lambda X: separate(X).sum(1), rows, _in_own_order(others), np.arange(4))
    np.testing.assert_allclose(values, separate(rows) - separate(others).mean(axis=0), atol=0.02)
    assert base == pytest.approx(separate(others).sum(axis=1).mean(), rel=0.002)


@pytest.fixture(scope="module")
def on_frame():
    X, y = mixed(400)
    return quick().fit(X, y), X


def test_an_explanation_ignores_the_order_of_the_background(on_frame):
    model, X = on_frame
    first, second = (explain(model, X[:3], background=rows) for rows in (X, X[::-1]))
    np.testing.assert_array_equal(first.values, second.values)
    assert first.base == pytest.approx(model.predict(X).mean(), rel=0.002)
    np.testing.assert_allclose(first.base + first.values.sum(axis=1), model.predict(X[:3]))


def test_the_explanation_display_draws_what_explain_finds(on_frame):
    model, X = on_frame
    one = plots.ExplanationDisplay.from_estimator(model, X[:1], max_columns=3)
    assert one.columns[-1] == "4 others"
    assert one.base + one.values.sum() == pytest.approx(model.predict(X[:1])[0])
    many = plots.ExplanationDisplay.from_estimator(model, X[:20])
    found = explain(model, X[:20])
    np.testing.assert_allclose(
        many.values[:, 0], found.values[:, found.columns.index(many.columns[0])]
    )
    pyplot.close("all")


def test_sets_by_class_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    y = rng.random(9000) < expit(1.5 * X[:, 0] - 3.5)
    model = quick(SQRClassifier).fit(X[:3000], y[:3000])
    sets = model.conformalize(X[3000:6000], y[3000:6000], per_class=True).predict_set(X[6000:], 0.8)
    known, new = model.predict_proba(X[3000:6000]), model.predict_proba(X[6000:])
    textbook = new >= [np.quantile(known[y[3000:6000] == k, k], 0.2) for k in (0, 1)]
    assert np.mean((sets == textbook)[textbook.any(axis=1)]) > 0.95
    assert sets.any(axis=1).all()


@pytest.mark.parametrize(
    ("transformer", "unit"),
    [(LogStandardTargetTransformer(), 1e3), (StandardScaler(), 1.0), (StandardScaler(), 1e-4)],
)
def test_validation_targets_in_other_units_are_refused(transformer, unit):
    X, y = numbers(200)
    y, model = (y + 20) * unit, TransformedTargetRegressor(quick(), transformer=transformer)
    with pytest.raises(ValueError, match=r"y_val runs from.*TransformedQuantileRegressor"):
        model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])


def test_scikit_learns_wrapper_gets_clear_messages():
    (X, y), wrapped = numbers(100), {"transformer": StandardScaler()}
    with pytest.raises(ValueError, match=r"TransformedQuantileRegressor\(target_bounds"):
        TransformedTargetRegressor(quick(target_bounds=(0, None)), **wrapped).fit(X, y)
    with pytest.raises(AttributeError, match=r"return_std.*predict_distribution"):
        TransformedTargetRegressor(quick(), **wrapped).fit(X, y).predict(X, return_std=True)


def test_the_report_shows_where_large_predictions_fall_short():
    (X, y), (X_new, y_new) = numbers(1000), numbers(2000, seed=1)
    model, y_new = quick().fit(X, y), y_new + 2 * (X_new[:, 0] > 1)
    [target] = find(model, X_new, y_new, 0.9, None, None, None).targets
    low, high = model.predict_interval(X_new, 0.9).T
    largest = model.predict(X_new) >= np.sort(model.predict(X_new))[1599]
    expected = np.mean((y_new < low)[largest]), np.mean((y_new > high)[largest])
    assert target.by_size[-1].misses == pytest.approx(expected)
    assert target.by_size[0].misses[1] < 0.1 < 0.5 < expected[1]
    assert "Coverage by predicted size" in report(model, X_new, y_new).html
