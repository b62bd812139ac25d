import pickle
from functools import cache

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sqr_oc import AdaptiveIntervalRegressor, GaussianRegressor, TransformedQuantileRegressor
from sqr_oc.metrics import coverage, mean_width
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")

X, Y = numbers(6000, seed=1)
LATE = np.arange(6000) >= 2000
NOISE = np.random.default_rng(2).normal(size=6000)
STREAMS = {"steady": Y, "mean": Y + 4 * LATE, "noise": Y + 1.5 * NOISE * LATE}


@cache
def static():
    return quick().fit(*numbers(1000))


def adaptive():
    return AdaptiveIntervalRegressor(FrozenEstimator(static())).fit(*numbers(1000))


def follow(model, X, y, batch, level=0.95):
    intervals = []
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        intervals.append(model.predict_interval(X[rows], level))
        model.update(X[rows], y[rows])
    return np.vstack(intervals)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize(("batch", "level"), [(24, 0.95), (50, 0.8)])
def test_long_run_coverage(stream, batch, level):
    model, y = adaptive(), STREAMS[stream]
    intervals = follow(model, X, y, batch, level)
    assert np.isfinite(intervals).all()
    assert coverage(y, intervals) == pytest.approx(level, abs=0.015)
    assert model.recent_coverage(level) == pytest.approx(coverage(y[-150:], intervals[-150:]))
    if stream != "noise":
        late = slice(0 if stream == "steady" else 5000, None)
        assert mean_width(intervals[late]) < 1.1 * mean_width(static().predict_interval(X, level))
        assert model.score(X[-500:], y[-500:]) > 0.9


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), quick(GaussianRegressor)),
        TransformedQuantileRegressor(quick()),
        TransformedQuantileRegressor(quick(), FunctionTransformer(np.negative, np.negative)),
    ],
)
def test_follows_drift_around_any_regressor(estimator):
    model = AdaptiveIntervalRegressor(estimator).fit(*numbers(600))
    y = Y[:2000] * np.linspace(1, 1.5, 2000)
    assert coverage(y, follow(model, X[:2000], y, 20)) > 0.93
    assert abs(np.median(model.predict(X[1900:2000]) - y[1900:])) < 0.4


def test_counts_drift_past_the_largest_seen():
    X_fit, y_fit = numbers(600)
    model = AdaptiveIntervalRegressor(quick()).fit(X_fit, np.round(y_fit / 3))
    y = np.round(Y / 3) + 10 * LATE
    assert coverage(y[3000:], follow(model, X, y, 50)[3000:]) > 0.93


def test_memory_is_bounded_and_a_pickle_carries_on():
    model = adaptive()
    assert np.isnan(model.recent_coverage())
    follow(model, X[:500], Y[:500], 100)
    saved = pickle.dumps(model)
    rest = follow(model, X[500:], Y[500:], 500)
    np.testing.assert_array_equal(follow(pickle.loads(saved), X[500:], Y[500:], 500), rest)
    assert len(pickle.dumps(model)) < len(saved) + 100
    assert model.n_updates_ == 6000


@pytest.mark.parametrize("seed", range(3))
def test_a_hostile_stream_leaves_quantiles_finite_and_ordered(seed):
    rng, model = np.random.default_rng(seed), adaptive()
    for size in [1, 1, 3000, *rng.integers(1, 50, 30)]:
        model.update(X[:size], rng.choice([-1e6, 0, 12, 1e6]) + rng.choice([0, 1]) * NOISE[:size])
        quantiles = model.predict(X[:5], np.linspace(0.001, 0.999, 50))
        assert np.isfinite(quantiles).all()
        assert (np.diff(quantiles) >= 0).all()


def test_an_impossible_value_is_refused_and_changes_nothing():
    model = AdaptiveIntervalRegressor(TransformedQuantileRegressor(quick())).fit(*numbers(100))
    with pytest.raises(ValueError, match=r"1 value.*outside"):
        model.update(X[:2], [5, -1])
    assert model.n_updates_ == 0
