"""One fit with nothing declared, on rows that stand to the training rows in each way."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from sqr_oc import GaussianRegressor, SQRClassifier, SQRRegressor, predict_record, predict_total
from sqr_oc import TransformedQuantileRegressor as Transformed
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick
from tests.test_serving import LEVELS, run

pytestmark = pytest.mark.usefixtures("few_relus")
EFFECTS = np.random.default_rng(0).normal(0, 2, 600)


def visits(patients, seed):
    """The noise is 0.3 for a known patient, and 2.02 for a new one."""
    rng, who = np.random.default_rng(seed), np.repeat(patients, 10)
    X = pd.DataFrame({"patient": [f"p{i}" for i in who], "dose": rng.normal(size=len(who))})
    y = 20 + X["dose"].to_numpy() + EFFECTS[who] + 0.3 * rng.normal(size=len(who))
    order = rng.permutation(len(who))
    return X.iloc[order], y[order]


TRAIN, KNOWN, NEW = visits(np.arange(200), 1), visits(np.arange(200), 2), visits(np.r_[200:600], 3)
MODELS = {
    "sqr": lambda: quick(max_iter=25).fit(*TRAIN),
    "declared": lambda: quick(max_iter=25).fit(*TRAIN, groups=TRAIN[0]["patient"]),
    "gaussian": lambda: quick(GaussianRegressor, max_iter=25).fit(*TRAIN),
    "transformed": lambda: Transformed(quick(max_iter=25)).fit(*TRAIN),
}


@cache
def fitted(name):
    return MODELS[name]()


def widths(model, X):
    return np.ptp(model.predict_interval(X, 0.9), axis=1)


@pytest.mark.parametrize("name", MODELS)
def test_known_groups_are_sharp_and_new_ones_are_covered(name):
    model = fitted(name)
    assert model.dependence_["groups"] == ["patient"]
    for X, y in (KNOWN, NEW):
        assert coverage(y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=0.06)
    assert widths(model, KNOWN[0]).mean() < 0.3 * widths(model, NEW[0]).mean()


def test_a_frame_a_record_and_onnx_agree_on_each_kind_of_row():
    model = fitted("sqr")
    X = pd.DataFrame({"patient": ["p1", "p999", None, "p2", "p3"], "dose": [0, 0, 0, 30, np.nan]})
    expected = model.predict(X, LEVELS)
    np.testing.assert_allclose(run(model, X), expected, rtol=1e-6)
    found = [predict_record(model, row, 0.9)["lower"] for row in X.to_dict("records")]
    np.testing.assert_allclose(found, expected[:, 0], rtol=1e-9)


def test_totals_link_the_rows_of_a_group_that_was_found():
    X, y = NEW
    ends = predict_total(fitted("sqr"), X, by=X["patient"]).interval(0.9)
    totals = pd.Series(y).groupby(X["patient"].to_numpy()).sum()
    assert coverage(totals, ends) == pytest.approx(0.9, abs=0.06)


def test_a_classifier_is_unsure_of_a_new_group():
    model = quick(SQRClassifier, max_iter=25).fit(TRAIN[0], TRAIN[1] > 20)
    known, new = (model.predict_proba(X).max(axis=1).mean() for X, _ in (KNOWN, NEW))
    assert known > 0.85
    assert new == pytest.approx(model.score(NEW[0], NEW[1] > 20), abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign", [1, -1])
def test_going_further_from_the_data_never_narrows_an_interval(seed, sign):
    X, y = numbers(500, seed)
    model, rows = quick().fit(X, y - 12), np.tile(X[0], (30, 1))  # with no bound at 0
    rows[:, seed] = sign * (np.max(sign * X[:, seed]) + np.r_[0, np.geomspace(0.01, 1e3, 29)])
    if seed == 2:  # its partner goes with it, or would contradict it
        rows[:, 3] = np.maximum(sign * rows[:, 2], np.max(sign * X[:, 3])) * sign
    found = widths(model, rows)
    assert (np.diff(found) > -1e-9).all()
    assert found[-1] > (2 if seed == 0 else 1.2) * found[0]  # the first column matters most


def test_an_unseen_label_is_as_wide_as_the_labels_differ():
    rng = np.random.default_rng(0)
    town = rng.integers(6, size=1200)
    X = pd.DataFrame({"town": np.array([*"abcdef"])[town], "x": rng.normal(size=1200)})
    model = quick().fit(X, 2 * town + X["x"] + 0.2 * rng.normal(size=1200))
    low, high = model.predict_interval(pd.DataFrame({"town": ["z"], "x": [0]}), 0.9)[0]
    assert low < 1 < 9 < high


def test_later_rows_are_covered_without_a_declared_time():
    rng, found = np.random.default_rng(0), []
    for _ in range(8):
        X = pd.DataFrame({"day": pd.date_range("2020", periods=600), "x": rng.normal(size=600)})
        y = X["x"] + lfilter([1], [1, -0.95], rng.normal(0, 0.3, 600)) + 0.2 * rng.normal(size=600)
        model = quick().fit(X[:540], y[:540])
        assert model.dependence_["time"] == "day"
        found.append(coverage(y[540:], model.predict_interval(X[540:], 0.9)))
    assert 0.86 < np.mean(found) < 0.96


@pytest.mark.parametrize("store_rows", [False, True])
def test_a_group_of_two_rows_is_known_only_if_rows_may_be_stored(store_rows):
    X, y = TRAIN
    kept = (X["patient"].str[1:].astype(int) >= 50) | (X.groupby("patient").cumcount() < 2)
    model = quick(max_iter=25, store_rows=store_rows).fit(X[kept], y[kept])
    width = np.ptp(model.predict_interval(visits(np.arange(50), 4)[0], 0.9), axis=1).mean()
    assert (width < 5) == store_rows  # a new patient's is 6.6


def test_an_independent_table_has_one_predictor():
    model = SQRRegressor(effort="fast", random_state=0).fit(*numbers(500))
    assert model.dependence_ == {"groups": [], "time": None, "row_order": False}


def test_a_positive_target_never_gets_zero_however_wide_its_interval():
    model, far = quick().fit(*numbers(500)), np.array([[-40.0, 0, 0, 0], [0, 0, 0, 0]])
    law = model.predict_distribution(far)
    assert 0 < law.ppf(0.05)[0] < 2
    assert not law.cdf(0).any()
    np.testing.assert_allclose(law.cdf(law.ppf(0.05)), 0.05)
    np.testing.assert_allclose(run(model, far), model.predict(far, LEVELS), rtol=1e-6)
