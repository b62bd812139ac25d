"""`predict_record` and `to_onnx`, against the estimators' own answers."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from sqr_oc import (
    AdaptiveIntervalRegressor,
    GaussianRegressor,
    SQRClassifier,
    TransformedQuantileRegressor,
    predict_frame,
    predict_record,
    to_onnx,
)
from sqr_oc._sqr.numpy_mixture import MixtureNetwork
from tests.helpers import REGRESSORS, every_member_kept, fit, mixed, numbers, quick, rules

pytestmark = pytest.mark.usefixtures("few_relus")
LEVELS = [0.05, 0.5, 0.9]


def table(n, seed=0):
    """With a date, many labels, and numbers that act as labels."""
    (X, y), rng = mixed(n, seed), np.random.default_rng(seed + 9)
    hours, shop, till = (
        rng.integers(9000, size=n),
        rng.integers(50, size=n),
        rng.integers(40, size=n),
    )
    when = pd.Timestamp("1969-10-01", tz="UTC") + pd.to_timedelta(hours, "h")
    X = X.assign(when=when.tz_convert("Europe/Paris"), shop=[f"s{i}" for i in shop], till=till / 10)
    return X, y + np.sin(shop) + 2 * np.sin(7 * till) + hours / 3000


def run(model, X, levels=LEVELS):
    graph = to_onnx(model, levels)
    onnx.checker.check_model(graph, full_check=True)
    session, feed = InferenceSession(graph.SerializeToString()), {}
    X = X if hasattr(X, "columns") else pd.DataFrame(X).add_prefix("x")
    for wanted in session.get_inputs():
        cells = X[wanted.name]
        if cells.dtype.kind == "M":
            cells = (cells.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()
        text = wanted.type == "tensor(string)"
        feed[wanted.name] = np.array(
            cells.fillna("") if text else cells.astype(float), object if text else float
        )
    return session.run(["quantiles" if levels else "probabilities"], feed)[0]


CASES = {
    "plain": lambda X, y: quick().fit(X, y),
    "gaussian": lambda X, y: quick(GaussianRegressor).fit(X, y),
    "monotonic": lambda X, y: quick(monotonic_cst={"size": 1}).fit(X, y),
    "level_input": lambda X, y: quick(head="level_input").fit(X, y),
    "time": lambda X, y: quick(time_column="when").fit(X, y),
    "zeros": lambda X, y: quick(target_bounds=(0, 5)).fit(X, (y - 15).clip(0, 5)),
    "log": lambda X, y: TransformedQuantileRegressor(quick()).fit(X, np.exp(y / 2)),
    "log counts": lambda X, y: TransformedQuantileRegressor(quick()).fit(X, np.round(y / 4)),
    "targets": lambda X, y: quick().fit(X, np.c_[y, y.round()]),
    "conformal": lambda X, y: make_pipeline(quick().fit(X, y).conformalize(*table(99, 2))),
}


@pytest.mark.parametrize("case", CASES)
def test_onnx_gives_the_models_quantiles(case):
    model, (X, _) = CASES[case](*table(400)), table(50, seed=1)
    X.iloc[0, [0, 1, 7]], X.iloc[1, 0] = (1e9, "Derby", "new"), -3.5
    X.iloc[2, [0, 1]], X.iloc[3, 1] = (np.nan, None), " BATH "
    X["when"] += pd.Timedelta(days=100)
    np.testing.assert_allclose(run(model, X), model.predict(X, quantiles=LEVELS), 1e-7, 1e-7)


@every_member_kept()
def test_onnx_covers_every_part_of_a_blend():
    model, (X, _) = quick(effort="best").fit(*rules(280)), rules(100, seed=1)
    assert set(model.blend_) == {"network", "gaussian_process", "linear", "boosting", "forest"}
    np.testing.assert_allclose(run(model, X), model.predict(X, LEVELS), rtol=1e-9)


def test_onnx_covers_modes_and_a_skip_connection():
    X, y = numbers(1500)
    humped = quick().fit(X, y + 20 * (np.random.default_rng(1).random(1500) < 0.3))
    assert isinstance(humped._fitted.outputs[0].model, MixtureNetwork)
    for model in humped, quick().fit(X, y + 30 * X[:, 0]):
        np.testing.assert_allclose(run(model, X[:50]), model.predict(X[:50], LEVELS), rtol=1e-5)


def test_onnx_widens_for_a_missing_value_as_the_model_does():
    model, X = quick().fit(*numbers(1000)), np.array([[0, 0, 0, 0], [np.nan, 0, 0, 0]])
    found = run(model, X)
    np.testing.assert_allclose(found, model.predict(X, LEVELS), rtol=1e-7)
    assert np.ptp(found[1]) > 2 * np.ptp(found[0])


@pytest.mark.parametrize("cuts", [[14], [13, 15]])
def test_onnx_gives_a_classifiers_probabilities(cuts):
    (X, y), (X_new, _) = table(400), table(50, seed=1)
    model = quick(SQRClassifier, effort="auto", max_iter=None).fit(X, np.digitize(y, cuts))
    np.testing.assert_allclose(run(model, X_new, None), model.predict_proba(X_new), 1e-6, 1e-9)


def test_what_onnx_cannot_export_is_named():
    X, y = numbers(200)
    for model, name in [
        (make_pipeline(StandardScaler(), quick()).fit(X, y), "StandardScaler"),
        (TransformedQuantileRegressor(quick(), PowerTransformer()).fit(X, y), "PowerTransformer"),
        (AdaptiveIntervalRegressor(quick()).fit(X, y).update(X, y), "AdaptiveIntervalRegressor"),
        (quick(base_estimator=LinearRegression()).fit(X, y), "base_estimator"),
        (quick(exposure_column=0).fit(np.abs(X), y), "exposure"),
        (quick().fit(X, y).conformalize(X, y, strata=y > 12), "strata"),
    ]:
        with pytest.raises(ValueError, match=f"cannot export.*{name}"):
            to_onnx(model, LEVELS)


@pytest.mark.parametrize("name", [*REGRESSORS, "detector_on_regressor", "pipeline"])
def test_a_record_gets_its_row_of_the_frame(name):
    X, y = table(200)
    if name == "pipeline":
        steps = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["size"]))
        model = make_pipeline(steps, quick()).fit(X, y)
    else:
        model = fit(name, X, y)
    X = X[:8].assign(size=[0, 1, 50, np.nan] * 2)
    expected = predict_frame(model, X, 0.8).to_dict("records")
    for record, row in zip(X.to_dict("records"), expected, strict=True):
        assert predict_record(model, dict(reversed(record.items())), 0.8) == pytest.approx(row)


def test_a_record_may_leave_out_a_serial_number():
    X, y = table(200)
    X = X.assign(order=np.random.default_rng(0).permutation(200) + 1000)
    model, record = quick().fit(X, y), X.drop(columns="order").to_dict("records")[0]
    expected = model.predict(X[:1].assign(order=X["order"].mean())).item()
    assert predict_record(model, record)["prediction"] == pytest.approx(expected, rel=1e-3)


def test_a_record_from_json():
    X, y = table(200)
    model, records = (
        quick().fit(X, y),
        json.loads(X[:8].to_json(orient="records", date_format="iso")),
    )
    found = json.loads(json.dumps([predict_record(model, record) for record in records]))
    np.testing.assert_allclose([row["prediction"] for row in found], model.predict(X[:8]))
    for change, message in [
        ({"size": "big"}, "'size'.*'big'"),
        ({"when": "3/4/20"}, "'when'"),
        ({"size": np.inf}, "inf"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict_record(model, records[0] | change)
    with pytest.raises(ValueError, match=r"lacks the column.*'size'"):
        predict_record(model, {"town": "Ayr"})


def test_a_long_prediction_in_threads_matches_short_ones_and_leaves_blas_alone():
    model, (X, _) = quick().fit(*numbers(200)), numbers(70_000, seed=1)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threadpool_info()
        found = list(pool.map(model.predict, [X, X]))
        assert threadpool_info() == before
    short = np.concatenate([model.predict(part) for part in np.split(X, 10)])
    np.testing.assert_allclose(found, [short, short], rtol=1e-12)


def test_onnx_folds_turkish_letters_as_python_does():
    X = pd.DataFrame({"town": ["İstanbul", "Iğdır", "Straße"] * 30})  # noqa: RUF001
    model = quick().fit(X, np.resize([1.0, 5, 9], 90) + np.sin(np.arange(90)))
    typed = pd.DataFrame({"town": ["İSTANBUL", "ISTANBUL", "IĞDIR", "iğdır", "STRASSE"]})  # noqa: RUF001
    np.testing.assert_allclose(run(model, typed), model.predict(typed, LEVELS), rtol=1e-7)
