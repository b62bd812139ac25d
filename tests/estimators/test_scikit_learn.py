import joblib
import numpy as np
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks, get_tags

import sqr_oc
from sqr_oc import (
    LogStandardTargetTransformer,
    OrthonormalCertificateDetector,
    TransformedQuantileRegressor,
)
from sqr_oc.metrics import make_crps_scorer
from tests.helpers import ESTIMATORS, SUPERVISED, mixed, numbers, quick, run_python

pytestmark = pytest.mark.usefixtures("few_relus")

CHECKED = [
    *(make(hidden_layer_sizes=(16,), max_iter=4, batch_size=32) for make in SUPERVISED.values()),
    # Without max_iter, these are the blends that users get.
    quick(effort="auto", max_iter=None, hidden_layer_sizes=(4,), n_members=1),
    quick(sqr_oc.SQRClassifier, effort="auto", max_iter=None, hidden_layer_sizes=(4,), n_members=1),
    OrthonormalCertificateDetector(),
    OrthonormalCertificateDetector("passthrough"),
    OrthonormalCertificateDetector("passthrough", method="bottom"),
    LogStandardTargetTransformer(offset=1),
]


def expected_failures(estimator):
    if isinstance(estimator, LogStandardTargetTransformer):
        return dict.fromkeys(["check_fit1d", "check_fit2d_predict1d"], "a target is 1-D")
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    failures = dict.fromkeys(names, "weights change the batches")
    if isinstance(estimator, TransformedQuantileRegressor):
        failures["check_regressor_multioutput"] = "it ignores the tag that asks for a positive y"
    return failures


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CollapsedCertificatesWarning")
@estimator_checks.parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", CHECKED, ids=lambda e: type(e).__name__)
def test_column_names_check(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_search_over_a_pipeline_ships_to_a_new_process(routing, tmp_path):
    X, y = mixed(400)
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["town"]))
    pipeline = Pipeline([("columns", columns), ("model", TransformedQuantileRegressor(quick()))])
    grid = {"model__regressor__learning_rate": [1e-7, 0.03]}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, scoring=make_crps_scorer(), cv=2, n_jobs=2).fit(X, y)
        intervals = sqr_oc.predict_interval(search, X, 0.9)
        quantiles = search.best_estimator_.predict(X, quantiles=[0.05, 0.95])
    bad, good = search.cv_results_["mean_test_score"]
    assert bad < 1.2 * good < 0
    assert search.best_index_ == 1
    np.testing.assert_array_equal(intervals, quantiles)

    joblib.dump((search, X, intervals), tmp_path / "model")
    code = """
import sys, joblib, sqr_oc
search, X, intervals = joblib.load(sys.argv[1])
print(abs(sqr_oc.predict_interval(search, X, 0.9) - intervals).max())
"""
    assert float(run_python(code, tmp_path / "model")) < 1e-10


def test_pipeline_transforms_validation_rows():
    (X, y), (X_val, y_val) = numbers(300), numbers(100, seed=1)
    X, X_val = 100 * X, 100 * X_val
    scaler = StandardScaler().fit(X)
    direct = quick().fit(scaler.transform(X), y, X_val=scaler.transform(X_val), y_val=y_val)
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick().set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("s", StandardScaler()), ("m", model)], transform_input=["X_val"])
        pipeline.fit(X, y, X_val=X_val, y_val=y_val)
        np.testing.assert_allclose(pipeline.predict(X), direct.predict(scaler.transform(X)))


def test_weights_reach_the_scorer_with_routing():
    X, y = numbers(200)
    weights = np.arange(200) % 2
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick().set_fit_request(sample_weight=True)
        search = GridSearchCV(model, {}, scoring=make_crps_scorer(), cv=2)
        search.fit(X, np.where(weights, y, 1e4), sample_weight=weights)
    assert -2 < search.best_score_ < 0


def test_scikit_learns_target_wrapper_gives_right_quantiles():
    X, y = numbers(300)
    theirs = TransformedTargetRegressor(quick(), transformer=LogStandardTargetTransformer())
    ours = TransformedQuantileRegressor(quick()).fit(X, y)
    theirs.fit(X, y)
    X = X[np.abs(X).max(axis=1) < 2.2]  # only ours follows a trend past the range in y's units
    expected = ours.predict(X, quantiles=[0.1, 0.5, 0.9])
    np.testing.assert_allclose(theirs.predict(X, quantiles=[0.1, 0.5, 0.9]), expected)
    np.testing.assert_allclose(sqr_oc.predict_interval(theirs, X, 0.8), expected[:, ::2])
    mean = sqr_oc.predict_distribution(theirs, X).mean()
    np.testing.assert_allclose(mean, ours.predict_distribution(X).mean())


def test_a_scorer_can_take_other_weights_than_the_fit():
    X, y = numbers(200)
    clean = np.arange(200) % 2
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_crps_scorer().set_score_request(sample_weight="judged")
        search = GridSearchCV(quick().set_fit_request(sample_weight=True), {}, scoring=scorer, cv=2)
        search.fit(X, y + 100 * (1 - clean), sample_weight=clean, judged=1 - clean)
    assert search.best_score_ == pytest.approx(-100, abs=2)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_tags_say_that_text_and_categories_are_read(name):
    tags = get_tags(ESTIMATORS[name]()).input_tags
    assert (tags.string, tags.categorical, tags.allow_nan) == (True, True, True)


@pytest.mark.parametrize("where", ["wrapper", "inside", "alias"])
def test_a_request_counts_wherever_it_was_made(where):
    X, y = numbers(200)
    weights, name = np.arange(200) % 2, "w" if where == "alias" else "sample_weight"
    inner = Pipeline([("scale", StandardScaler()), ("model", quick())])
    expected = TransformedQuantileRegressor(inner).fit(X[1::2], y[1::2]).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        wrapper = TransformedQuantileRegressor(inner)
        if where == "wrapper":
            wrapper.set_fit_request(sample_weight=True)
        else:
            inner[0].set_fit_request(sample_weight=False)
            inner[1].set_fit_request(sample_weight=where == "inside" or name)
        model = Pipeline([("model", wrapper)]).fit(X, np.where(weights, y, -1), **{name: weights})
    np.testing.assert_allclose(model.predict(X), expected)


def test_weights_reach_a_search_inside_a_wrapper():
    X, y = numbers(400)
    weights = np.where(np.arange(400) % 3, 1e-6, 1)
    search = GridSearchCV(Pipeline([("s", StandardScaler()), ("m", quick(max_iter=40))]), {}, cv=2)
    model = TransformedQuantileRegressor(search).fit(X, y + 9 * (weights < 1), weights)
    assert abs(np.median(model.predict(X) - y)) < 1
