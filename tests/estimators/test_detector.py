import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import sqr_oc
from sqr_oc import OrthonormalCertificateDetector as Detector
from sqr_oc import TransformedQuantileRegressor
from tests.helpers import fit, mixed, numbers, quick


@pytest.mark.parametrize("name", ["detector", "detector_on_regressor", "sqr"])
@pytest.mark.parametrize("n", [200, 1500])
@pytest.mark.parametrize("repeats", [False, True])
def test_false_alarms(name, n, repeats):
    def draw(n, seed):
        X, y = numbers(n, seed)
        return np.round(X) if repeats else X, y

    fresh, _ = draw(2000, 99)
    rates = [
        np.mean(fit(name, *draw(n, seed)).p_values(fresh) <= 0.05)
        for seed in range(6 if n == 200 else 2)
    ]
    assert 0.03 < np.mean(rates) < 0.07


def test_methods_agree():
    X, _ = numbers(2000, seed=1)
    model = Detector(false_alarm_rate=0.1, random_state=0).fit(numbers(1000)[0])
    np.testing.assert_array_equal(model.predict(X) == -1, model.p_values(X) <= 0.1)
    assert model.threshold(90) == model.offset_
    assert np.mean(model.score_samples(X) >= model.threshold(60)) == pytest.approx(0.6, abs=0.05)
    assert np.abs(np.sort(model.p_values(X)) - np.linspace(0, 1, 2000)).max() < 0.07


def test_finds_planted_rows_in_its_own_training_data():
    X, _ = numbers(1000)
    X[:50, 3] = np.random.default_rng(1).normal(size=50)
    X[:25, 0] *= 1000
    planted = np.arange(1000) < 50
    model = Detector(random_state=0)
    assert np.mean(model.fit_predict(X) == -1) == pytest.approx(0.05, abs=0.005)
    peer = LocalOutlierFactor().fit(X).negative_outlier_factor_
    assert roc_auc_score(planted, -model.score_samples(X)) > roc_auc_score(planted, -peer)


@pytest.mark.parametrize("featurizer", ["auto", "passthrough"])
def test_one_wild_training_cell_does_not_blind_it(featurizer):
    X, _ = numbers(1000)
    X[0, 0] = 1e6
    model = Detector(featurizer, random_state=0).fit(X)
    assert model.predict([X[0], [0, 0, 1.5, -1.5], [0, 0, 1, 1]]).tolist() == [-1, -1, 1]


@pytest.mark.parametrize("name", ["detector", "sqr"])
@pytest.mark.parametrize("n_columns", [1, 3])
def test_a_gap_in_a_column_is_flagged(name, n_columns):
    X = np.random.default_rng(0).uniform(-1, 1, (1500, n_columns))
    gap, deep = np.abs(X[:, 0]) < 0.25, np.abs(X[:, 0]) < 0.15
    model = fit(name, X[~gap], X[~gap, 0])
    assert np.mean(model.p_values(X[deep]) <= 0.05) > 0.9


def test_normalize_ignores_length():
    X, _ = numbers(300)
    model = Detector("passthrough", normalize=True).fit(X[:200] + 2)
    np.testing.assert_allclose(model.score_samples(X[200:] * 50), model.score_samples(X[200:]))


def test_a_transformers_output_is_certified():
    X, _ = numbers(300)
    features = PolynomialFeatures().fit_transform(X)
    expected = Detector("passthrough").fit(features[:200]).score_samples(features)
    np.testing.assert_allclose(
        Detector(PolynomialFeatures()).fit(X[:200]).score_samples(X), expected
    )


def test_a_column_transformer_may_be_sparse_and_drop_dates():
    X, _ = mixed(300)
    columns = make_column_transformer(
        (StandardScaler(), ["size"]), (OneHotEncoder(), ["town"]), sparse_threshold=1
    )
    assert Detector(columns).fit(X).explain_unfamiliar(X[:1].assign(size=99))[0, 0] > 0.9
    X["when"] = pd.Timestamp("2020")
    assert Detector(columns).fit(X).predict(X[:1].assign(size=99)) == -1


@pytest.mark.parametrize(
    "regressor", [quick(), make_pipeline(StandardScaler(), TransformedQuantileRegressor(quick()))]
)
def test_it_abstains_on_unfamiliar_rows(regressor):
    (X, y), (fresh, _) = numbers(400), numbers(200, seed=1)
    fresh[:20, 1] = 40
    model = Detector(regressor, random_state=0).fit(X, y)
    intervals, familiar = model.predict_interval(fresh, 0.8), model.predict(fresh) == 1
    assert not familiar[:20].any()
    assert (intervals[~familiar] == [-np.inf, np.inf]).all()
    expected = sqr_oc.predict_interval(model.featurizer_, fresh, 0.8)
    np.testing.assert_array_equal(intervals[familiar], expected[familiar])

    frozen = Detector(FrozenEstimator(model.featurizer_), random_state=0).fit(X)
    np.testing.assert_array_equal(
        sqr_oc.predict_interval(make_pipeline(frozen), fresh, 0.8), intervals
    )
    model.featurizer_.fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="refitted"):
        frozen.predict(fresh)


def test_without_a_regressor_there_is_no_interval():
    with pytest.raises(AttributeError, match=r"featurizer=SQRRegressor\(\)"):
        Detector().predict_interval([[0]])


@pytest.mark.parametrize("method", ["whitened", "bottom"])
def test_partial_fit_equals_fit_in_bounded_memory(method):
    X, fresh = np.split(
        np.random.default_rng(0).normal(size=(24_000, 20)) * np.arange(1, 21), [20_000]
    )
    model, sizes = Detector("passthrough", method=method, random_state=0), []
    for piece in np.split(X, 100):
        sizes.append(len(pickle.dumps(model.partial_fit(piece))))
    whole = Detector("passthrough", method=method, store_rows=True).fit(X)
    np.testing.assert_allclose(model.score_samples(fresh), whole.score_samples(fresh))
    assert 0.035 < np.mean(model.predict(fresh) == -1) < 0.065
    assert sizes[-1] == sizes[30]
    assert not hasattr(Detector(), "partial_fit")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"featurizer": "magic"}, "featurizer must be"),
        ({"false_alarm_rate": 5}, "false_alarm_rate"),
        ({"method": "best"}, "method"),
        ({"layer": "fc"}, "torch module"),
        ({"loss": "absolute"}, "loss"),
        ({"n_certificates": 3}, "whitened"),
        ({"featurizer": "passthrough"}, "'town' holds labels"),
        ({"method": "bottom", "n_certificates": 9999}, "cannot be orthonormal"),
        ({"per_class": True}, "2 rows of each class"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        Detector(**settings).fit(*mixed(50))


def test_classes_with_fewer_rows_than_features_still_claim_their_rows():
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(4, 100)) / 2, np.repeat([0, 1, 2], [20, 95, 400])

    def rows(labels):
        return centres[labels] + rng.normal(size=(len(labels), 100)) * np.geomspace(2, 0.1, 100)

    model = Detector("passthrough", per_class=True).fit(rows(labels), labels)
    assert (model.predict(rows(np.tile(labels, 4))) == -1).mean() < 0.08
    small, other = (model.score_samples(rows(np.full(300, label))) for label in (1, 3))
    assert (small[:, None] > other).mean() > 0.95
