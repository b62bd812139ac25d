import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sqr_oc import (
    GaussianRegressor,
    SQRRegressor,
    TransformedQuantileRegressor,
    explain,
    predict_frame,
    predict_record,
)
from sqr_oc.metrics import coverage
from tests.helpers import mixed, numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


@pytest.mark.parametrize("kind", [SQRRegressor, GaussianRegressor])
def test_a_base_that_memorises_does_not_set_the_width(kind):
    model = quick(kind, base_estimator=ExtraTreesRegressor(10, random_state=0)).fit(*numbers(1500))
    X, y = numbers(3000, seed=1)
    assert coverage(y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=0.03)


def test_a_base_never_sees_the_group_that_it_predicts():
    def patients(seed):
        rng, groups = np.random.default_rng(seed), np.repeat(np.arange(200), 5)
        X, level = rng.normal(size=(200, 3))[groups], rng.normal(size=200)[groups]
        return X, level + 0.1 * rng.normal(size=1000), groups

    (X, y, groups), (fresh, y_fresh, _) = patients(0), patients(1)
    models = (quick(base_estimator=KNeighborsRegressor(1), random_state=seed) for seed in range(3))
    found = (model.fit(X, y, groups=groups).predict_interval(fresh, 0.9) for model in models)
    assert np.mean([coverage(y_fresh, intervals) for intervals in found]) > 0.85


def test_a_frozen_base_gives_what_no_network_could_find():
    def secret(X):
        return np.sin(1000 * X[:, :1] * X[:, 1:2])

    X, _ = numbers(1500)
    y = 5 * secret(X)[:, 0] + 0.1 * np.random.default_rng(0).normal(size=1500)
    base = make_pipeline(FunctionTransformer(secret), LinearRegression()).fit(X[:100], y[:100])
    slope = base[-1].coef_.copy()
    model = quick(base_estimator=FrozenEstimator(base)).fit(X[100:900], y[100:900])
    assert np.std(model.predict(X[900:]) - y[900:]) < 0.15
    assert base[-1].coef_ == slope


@pytest.mark.parametrize("given", ["weights", "time", "X_val", "targets", "log"])
def test_a_pipeline_gets_the_frame_as_it_is(given):
    columns = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["size"]))
    model = quick(base_estimator=make_pipeline(columns, LinearRegression()))
    (X, y), (fresh, y_fresh) = (
        (X.assign(day=range(400)), y) for X, y in (mixed(400), mixed(400, 1))
    )
    model.set_params(time_column="day" if given == "time" else None)
    model = TransformedQuantileRegressor(model) if given == "log" else model
    arguments = {
        "weights": {"sample_weight": np.arange(400) % 3},
        "X_val": {"X_val": fresh, "y_val": y_fresh},
    }
    model.fit(
        X, pd.DataFrame({"a": y, "b": -y}) if given == "targets" else y, **arguments.get(given, {})
    )
    found = predict_frame(model, fresh)
    assert np.std(found.iloc[:, 0] - y_fresh) < 0.5 * np.std(y_fresh)
    assert predict_record(model, fresh.iloc[0].to_dict()) == pytest.approx(found.iloc[0].to_dict())
    values, base, _ = explain(model, fresh[:3])
    np.testing.assert_allclose(values.sum(axis=-1) + base, model.predict(fresh[:3]))


def test_what_cannot_be_combined_is_named():
    (X, y), base = numbers(60), LinearRegression()
    frozen = quick(base_estimator=FrozenEstimator(LinearRegression().fit(X, y)))
    for call, message in [
        (lambda: quick(base_estimator=LogisticRegression()).fit(X, y), "or a regressor"),
        (lambda: quick(base_estimator=base).partial_fit(X, y), "partial_fit"),
        (lambda: quick(base_estimator=base).fit(X, y, censored=y > 14), "censored"),
        (lambda: quick(base_estimator=base, monotonic_cst=[1] * 4).fit(X, y), "monotonic_cst"),
        (lambda: TransformedQuantileRegressor(frozen).fit(X, y), "transformed units"),
    ]:
        with pytest.raises(ValueError, match=f"base_estimator.*{message}"):
            call()
