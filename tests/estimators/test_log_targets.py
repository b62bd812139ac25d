import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

import sqr_oc
from sqr_oc import GaussianRegressor, LogStandardTargetTransformer, TransformedQuantileRegressor
from sqr_oc.exceptions import TargetOverflowWarning
from sqr_oc.metrics import coverage, crps
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")

LEVELS = np.array([0.1, 0.5, 0.9])


@pytest.mark.parametrize("offset", [0, 1.5])
def test_the_transformer_matches_scipy(offset):
    y = np.random.default_rng(0).lognormal(2, 0.7, 200)
    transformer, logs = LogStandardTargetTransformer(offset).fit(y), np.log(y + offset)
    z = transformer.transform(y)
    np.testing.assert_allclose(z, stats.zscore(logs))
    for shape in [(200,), (200, 1), (50, 4)]:
        np.testing.assert_allclose(
            transformer.inverse_transform(z.reshape(shape)), y.reshape(shape)
        )
    mean, std = np.array([-1, 0, 2]), np.array([1e-3, 1, 2])
    truth = stats.lognorm(std * logs.std(), -offset, np.exp(logs.mean() + mean * logs.std()))
    np.testing.assert_allclose(transformer.inverse_moments(mean, std), [truth.mean(), truth.std()])
    np.testing.assert_allclose(
        transformer.inverse_quantiles(mean, std, LEVELS), truth.ppf(LEVELS[:, None]).T
    )
    np.testing.assert_allclose(transformer.inverse_quantiles(mean, std, 0.2), truth.ppf(0.2))
    with pytest.warns(TargetOverflowWarning):
        transformer.inverse_transform([1e6])


def test_zeros_get_a_count_and_a_remedy():
    X, y = numbers(50)
    y[:3] = 0
    with pytest.raises(ValueError, match=r"3 of 50 values.*offset=1\)"):
        TransformedQuantileRegressor(quick()).fit(X, y)


def test_defaults_recover_a_log_normal():
    rng = np.random.default_rng(0)
    X = rng.random((9000, 3))
    truth = stats.lognorm(0.3 + 0.5 * X[:, 1], scale=np.exp(3 + 2 * X[:, 0]))
    model = TransformedQuantileRegressor().fit(X[:8000], truth.rvs(random_state=rng)[:8000])
    ours = model.predict_distribution(X[8000:])
    assert np.abs(ours.mean() / truth.mean()[8000:] - 1).mean() < 0.05
    assert np.abs(ours.std() / truth.std()[8000:] - 1).mean() < 0.15
    assert (
        np.abs(ours.ppf(LEVELS) / truth.ppf(LEVELS[:, None]).T[8000:] - 1).mean(axis=0) < 0.05
    ).all()
    assert (model.predict_interval(10 * X, 0.99) > 0).all()


def test_a_gaussian_network_gives_the_sources_three_steps():
    X, y = numbers(300)
    y = np.exp(y / 2)
    model = TransformedQuantileRegressor(quick(GaussianRegressor, calibrate=False)).fit(X, y)
    mean = np.log(y).mean() + np.log(y).std() * model.regressor_.predict(X)
    std = np.log(y).std() * model.regressor_.predict_uncertainty(X).total
    ours, truth = model.predict_distribution(X), stats.lognorm(std, scale=np.exp(mean))
    np.testing.assert_allclose(ours.mean(), truth.mean(), rtol=1e-9)
    np.testing.assert_allclose(ours.std(), truth.std(), rtol=1e-9)
    np.testing.assert_allclose(ours.ppf(LEVELS), truth.ppf(LEVELS[:, None]).T)


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        PowerTransformer("box-cox"),
        PowerTransformer(),
        QuantileTransformer(n_quantiles=100, output_distribution="normal"),
        FunctionTransformer(np.negative, np.negative),
        FunctionTransformer(np.sqrt, np.square),
        FunctionTransformer(np.reciprocal, np.reciprocal),
    ],
)
def test_any_monotone_transformer(transformer):
    (X, y), (X_new, y_new) = numbers(800), numbers(1000, seed=1)
    model = TransformedQuantileRegressor(quick(), transformer, target_bounds=(1, 30)).fit(X, y)
    distribution = model.predict_distribution(X_new)
    assert crps(y_new, distribution) < 0.4  # the truth scores 0.28
    assert np.mean(np.isclose(distribution.cdf(distribution.ppf(0.2)), 0.2)) > 0.99
    few = model.predict_distribution(X_new[:3])
    np.testing.assert_allclose(few.mean(), few.rvs(20_000, random_state=0).mean(axis=1), rtol=0.005)
    model.conformalize(*numbers(1000, seed=2))
    assert coverage(y_new, model.predict_interval(X_new, 0.9)) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize(
    "model",
    [
        TransformedQuantileRegressor(quick(), LogStandardTargetTransformer(1)),
        TransformedTargetRegressor(quick(), transformer=LogStandardTargetTransformer(1)),
        TransformedTargetRegressor(quick(), func=np.log1p, inverse_func=np.expm1),
    ],
)
def test_counts_come_back_exact(model):
    rng = np.random.default_rng(0)
    X = rng.random((800, 2))
    y = rng.poisson(4 * X[:, 0])
    distribution = sqr_oc.predict_distribution(model.fit(X, y), X)
    intervals = distribution.interval(0.9)
    assert np.mean(intervals == np.round(intervals)) > 0.995
    total = sum(np.exp(distribution.logpdf(count)) for count in np.unique(y))
    np.testing.assert_allclose(total, 1, atol=1e-3)


def test_a_pipeline_inside_gets_weights_and_transformed_validation_rows():
    (X, y), (X_val, y_val) = numbers(500), numbers(300, seed=1)
    model = TransformedQuantileRegressor(make_pipeline(StandardScaler(), quick(max_iter=20)))
    model.fit(1e3 * X, y, np.ones(500), X_val=1e3 * X_val, y_val=y_val)
    assert crps(y_val, model.predict_distribution(1e3 * X_val)) < 0.4  # a constant scores 1.2


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"regressor": quick(target_bounds=(0, None))}, ValueError, "transformed units"),
        ({"regressor": Ridge()}, TypeError, "found Ridge"),
        ({"transformer": FunctionTransformer(np.sin)}, ValueError, "not monotone"),
        ({"transformer": FunctionTransformer(np.log)}, ValueError, "does not undo"),
    ],
)
def test_refusals(settings, error, message):
    with pytest.raises(error, match=message):
        TransformedQuantileRegressor(**settings).fit(*numbers(50))


def test_threads_leave_no_warning_filter_behind():
    X, y = numbers(200)
    model = TransformedQuantileRegressor(quick(), PowerTransformer()).fit(X, y)
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(model.predict_interval, [X] * 64))
    assert warnings.filters == before
