"""Cells that a person would call wrong at a glance."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from sqr_oc import OrthonormalCertificateDetector, predict_frame
from sqr_oc._certificates.fitting import packing
from sqr_oc._certificates.scatter import Moments
from sqr_oc._certificates.solutions import LinearForm
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick


def wide(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n, 150))
    X[:, 1], X[:, 2] = rng.integers(1, 5, n), rng.random(n) + 2 * rng.integers(2, size=n)
    return X


def test_a_new_label_is_ordinary_where_many_rows_had_their_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"brand": [f"b{i}" for i in rng.zipf(1.3, 1300)], "x": rng.normal(size=1300)})
    detector = OrthonormalCertificateDetector(random_state=0).fit(X[:1000])
    new = X[1000:][~X["brand"][1000:].isin(X["brand"][:1000])]
    assert len(new) > 20
    assert np.mean(detector.predict(new) == -1) < 0.3
    # Were such labels counted, they would take up every false alarm, and hide these rows.
    assert (detector.p_values(X[X["brand"] == "b1"].assign(x=3.0)) < 0.07).all()


def test_one_impossible_cell_of_a_wide_table_is_caught_and_blamed():
    detector, X = OrthonormalCertificateDetector(random_state=0).fit(wide(1500, 0)), wide(1000, 1)
    assert np.mean(detector.predict(X) < 0) == pytest.approx(0.05, abs=0.025)
    for column, value in [(0, -0.5), (1, 2.5), (2, 1.5)]:
        rows = X[:20].copy()
        rows[:, column] = value
        assert (detector.predict(rows) < 0).all()
        assert np.mean(detector.explain_unfamiliar(rows[:5]).argmax(axis=1) == column) > 0.7


@pytest.mark.parametrize("featurizer", ["auto", "passthrough"])
def test_labels_survive_rounding(featurizer):
    X = np.random.default_rng(0).normal(size=(200, 30))
    detector = OrthonormalCertificateDetector(featurizer, store_rows=True, random_state=0).fit(X)
    exact = detector.predict(X)
    assert np.sum(exact < 0) >= 8
    for rounded in X.astype(np.float32), X.round(7):
        assert np.sum(detector.predict(rounded) != exact) <= 1


@pytest.mark.usefixtures("few_relus")
@pytest.mark.parametrize(("lost", "variance"), [([0], 0.36), ([0, 1], 1.0), ([2], 0.0)])
def test_a_lost_column_widens_to_what_the_others_support(lost, variance):
    def table(seed):
        a, b, c, noise = np.random.default_rng(seed).normal(size=(4, 2000))
        return np.c_[0.8 * b + 0.6 * a, b, c], 3 * (0.8 * b + 0.6 * a) + 0.5 * noise

    model, (X, y) = quick().fit(*table(0)), table(1)
    X[:, lost] = np.nan
    found = predict_frame(model, X, 0.9)
    expected = 2 * norm.ppf(0.95) * np.sqrt(9 * variance + 0.25)
    assert (found["upper"] - found["lower"]).mean() == pytest.approx(expected, rel=0.1)
    assert coverage(y, found[["lower", "upper"]]) == pytest.approx(0.9, abs=0.035)
    assert not found["familiar"].any()
    np.testing.assert_allclose(model.predict(X[5:6]), found["prediction"][5:6])


def test_packed_certificates_score_as_the_whole_ones_do():
    X, fresh = numbers(500)[0], numbers(50, seed=1)[0]
    moments = Moments.of(X)
    packed = packing(False)(moments)
    np.testing.assert_allclose(packed.score(fresh), LinearForm.whitened(moments).score(fresh), 1e-5)
    np.testing.assert_allclose(packed.moments.scatter, 499 * np.cov(X.T), atol=1e-3)
