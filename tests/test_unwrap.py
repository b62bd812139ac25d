import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sqr_oc
from sqr_oc.metrics import coverage
from tests.helpers import REGRESSORS, fit, mixed, numbers, quick

X, Y = numbers(300)


def test_any_nesting():
    inner = make_pipeline("passthrough", StandardScaler(), GridSearchCV(quick(), {}, cv=2))
    target = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model = FrozenEstimator(make_pipeline(StandardScaler(), target).fit(X, Y))
    scaled = StandardScaler().fit_transform(X)
    expected = np.exp(quick().fit(scaled, np.log(Y)).predict_interval(scaled))
    np.testing.assert_allclose(sqr_oc.predict_interval(model, X), expected, rtol=1e-4)
    np.testing.assert_allclose(sqr_oc.predict_frame(model, X)["prediction"], model.predict(X))

    (X_cal, y_cal), (X_new, y_new) = numbers(1000, seed=1), numbers(1000, seed=2)
    assert sqr_oc.conformalize(model, X_cal, 2 * y_cal) is model
    assert coverage(2 * y_new, sqr_oc.predict_interval(model, X_new)) == pytest.approx(
        0.95, abs=0.025
    )


@pytest.mark.parametrize("name", [*REGRESSORS, "detector_on_regressor"])
def test_predict_frame(name):
    model = fit(name, *mixed(300), false_alarm_rate=0.2)
    rate = 0.05 if name == "detector_on_regressor" else 0.2
    rows, _ = mixed(100, seed=1)
    frame = sqr_oc.predict_frame(model, rows, 0.8)
    assert list(frame) == ["prediction", "lower", "upper", "p_value", "familiar"]
    pd.testing.assert_index_equal(frame.index, rows.index)
    np.testing.assert_array_equal(frame[["lower", "upper"]], model.predict_interval(rows, 0.8))
    np.testing.assert_array_equal(frame["familiar"], model.p_values(rows) > rate)


def test_predict_frame_runs_the_steps_of_a_pipeline_once():
    calls = []
    double = FunctionTransformer(lambda rows: calls.append(len(rows)) or 2 * rows)
    model = make_pipeline(double, quick()).fit(X, Y)
    calls.clear()
    frame = sqr_oc.predict_frame(model, X[:7])
    assert calls == [7]
    np.testing.assert_array_equal(frame["prediction"], model[-1].predict(2 * X[:7]))
    np.testing.assert_array_equal(frame["p_value"], model[-1].p_values(2 * X[:7]))


def test_predict_frame_keeps_the_kind_of_frame():
    frame = pl.DataFrame(X, schema=list("abcd"))
    from_polars = sqr_oc.predict_frame(quick().fit(frame, Y), frame)
    from_array = sqr_oc.predict_frame(quick().fit(X, Y), X)
    assert isinstance(from_polars, pl.DataFrame)
    assert isinstance(from_array, pd.DataFrame)
    np.testing.assert_allclose(from_polars["upper"], from_array["upper"])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: make_pipeline(Ridge()).fit(X, Y), TypeError, "found Ridge"),
        (lambda: fit("detector", X, Y), TypeError, r"featurizer=SQRRegressor\(\)"),
        (lambda: GridSearchCV(quick(), {}, cv=2, refit=False).fit(X, Y), ValueError, "refit=True"),
        (lambda: GridSearchCV(quick(), {}), NotFittedError, "not fitted"),
        (lambda: make_pipeline(quick()), NotFittedError, "not fitted"),
    ],
)
def test_refusals(make, error, message):
    with pytest.raises(error, match=message):
        sqr_oc.predict_interval(make(), X)


@pytest.mark.parametrize("wrap", [lambda frozen: frozen, make_pipeline])
def test_conformalize_leaves_a_frozen_model_alone(wrap):
    original, (X_cal, y_cal) = quick().fit(X, Y), numbers(300, seed=1)
    frozen, before = FrozenEstimator(original), original.predict(X)
    model = sqr_oc.conformalize(wrap(frozen), X_cal, y_cal + 5)
    assert np.mean(model.predict(X) - before) == pytest.approx(5, abs=0.5)
    np.testing.assert_array_equal(original.predict(X), before)
    assert model is frozen or frozen.estimator is original


@pytest.mark.parametrize("name", ["sqr", "detector_on_regressor"])
def test_a_new_false_alarm_rate_reaches_every_answer(name):
    model, (rows, _) = fit(name, X, Y).set_params(false_alarm_rate=0.4), numbers(500, seed=1)
    frame, familiar = sqr_oc.predict_frame(model, rows), model.p_values(rows) > 0.4
    np.testing.assert_array_equal(frame["familiar"], familiar)
    if name != "sqr":
        np.testing.assert_array_equal(model.predict(rows) == 1, familiar)
        np.testing.assert_array_equal(np.isfinite(model.predict_interval(rows)[:, 0]), familiar)
    with pytest.raises(ValueError, match="false_alarm_rate"):
        sqr_oc.predict_frame(model.set_params(false_alarm_rate=5), rows)
