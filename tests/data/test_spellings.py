"""The same data, however it arrives, gives the same answer."""

import numpy as np
import pandas as pd
import pytest

from sqr_oc import SQRRegressor, check_drift, predict_record
from tests.helpers import numbers, quick, rules

pytestmark = pytest.mark.usefixtures("few_relus")


@pytest.mark.parametrize(
    "spell",
    [
        lambda when: when.dt.tz_convert("Asia/Tokyo"),
        lambda when: when.dt.tz_convert("UTC").astype(str),
        lambda when: when.astype(object),
        lambda when: when.astype("timestamp[us, tz=America/New_York][pyarrow]"),
        lambda when: when.map(lambda moment: moment.isoformat()),
    ],
)
def test_an_instant_is_the_same_in_any_zone_or_dtype(spell):
    when = pd.Series(pd.date_range("2021-03-20", periods=300, freq="5h", tz="Europe/Paris"))
    y = np.sin(when.dt.hour / 4) + np.random.default_rng(0).normal(0, 0.1, 300)
    model = quick(max_iter=2).fit(when.to_frame("when"), y)
    expected = model.predict(when.to_frame("when"))
    np.testing.assert_allclose(model.predict(spell(when).to_frame("when")), expected)


@pytest.mark.parametrize(
    ("labels", "others"),
    [
        ([True, False], ["True", " false"]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        ([2**53 + 1, 2**53 + 2], [str(2**53 + 1), str(2**53 + 2)]),
        (["AA", "Aa"], ["AA", "Aa"]),
        (["a", None], ["A ", "  "]),
    ],
)
def test_labels_that_differ_stay_apart_in_any_type(labels, others):
    which = np.random.default_rng(0).integers(2, size=300)
    y = 5 * which + np.random.default_rng(1).normal(0, 0.1, 300)
    X = pd.DataFrame({"kind": [labels[i] for i in which]})
    model = quick(max_iter=30, categorical_features=["kind"]).fit(X, y)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"kind": others})), [0, 5], atol=0.3)


def test_a_masked_target_is_refused_as_nan_is():
    X, y = numbers(50)
    with pytest.raises(ValueError, match=r"NaN.*position 3"):
        quick().fit(X, np.ma.masked_array(y, np.arange(50) == 3))


def test_counts_as_weights_stand_for_their_rows_in_a_drift_check():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (800, 2))
    counts = 1 + rng.poisson(8 * X[:, 0])
    model = quick().fit(X, X[:, 1] + rng.normal(size=800), counts)
    batches = (X[rng.choice(800, 200, p=counts / counts.sum())] for _ in range(10))
    assert sum(check_drift(model, batch).p_value < 0.05 for batch in batches) <= 2


def test_a_record_needs_no_identifier():
    X, y = numbers(200)
    model = quick().fit(pd.DataFrame({"id": [f"r{i}" for i in range(200)], "x": X[:, 0]}), y)
    assert predict_record(model, {"x": 1}) == predict_record(model, {"x": 1, "id": "r999"})


def test_too_many_targets_are_refused_at_once():
    with pytest.raises(ValueError, match="300 targets, and the limit is 100"):
        SQRRegressor().fit(np.eye(300), np.eye(300))


def test_a_fit_goes_on_without_openmp_and_says_so(monkeypatch):
    monkeypatch.setattr("sqr_oc._ensemble.members.lightgbm_failure", lambda: "libomp.dylib")
    with pytest.warns(UserWarning, match=r"libomp.dylib.*brew install libomp"):
        assert "boosting" not in quick(effort="auto", max_iter=None).fit(*rules(400)).blend_
