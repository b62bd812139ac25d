"""Intervals and false alarms hold on new groups and later rows, and on tables with copies."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sqr_oc
from sqr_oc import OrthonormalCertificateDetector as Detector
from sqr_oc import SQRClassifier, TransformedQuantileRegressor
from sqr_oc.exceptions import DependentRowsWarning
from sqr_oc.metrics import coverage, make_crps_scorer
from tests.helpers import ESTIMATORS, answers, fit, numbers, quick, target_for

X_NEW, Y_NEW = numbers(2000, seed=1)
# Long enough to memorise a small table, if the splits allow it.
EAGER = {"hidden_layer_sizes": (32, 32), "max_iter": 25, "n_members": 4, "batch_size": 200}


@pytest.fixture(autouse=True)
def half_the_hinges(monkeypatch):
    """Each fit here makes its certificates five times. There are still more hinges than groups."""
    monkeypatch.setattr("sqr_oc._certificates.random_features.MAX_RELUS", 256)


def patients(count, seed, visits=10):
    """Each has four fixed measurements, an id, and a level that nothing in X explains."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(count), visits)
    X = pd.DataFrame(rng.normal(size=(count, 4))[who], columns=list("abcd"))
    X = X.assign(dose=rng.normal(size=len(who)), id=who + 1000 * seed)
    y = 12 + X["a"] + X["dose"] + rng.normal(size=count)[who] + 0.3 * rng.normal(size=len(who))
    return X, y.to_numpy(), X["id"].to_numpy()


def days(n, seed, slope=0.0):
    """A weekly rhythm on a wandering level."""
    rng, level = np.random.default_rng(seed), np.zeros(n)
    for t in range(1, n):
        level[t] = 0.9 * level[t - 1] + 0.3 * rng.normal()
    X = pd.DataFrame({"day": pd.date_range("2001", periods=n), "x": rng.normal(size=n)})
    weekend = 3 * (X["day"].dt.day_of_week > 4)
    return X, (12 + X["x"] + weekend + level + slope * np.arange(n)).to_numpy()


def check(model, X, y, within=0.045, alarms=0.1):
    if hasattr(model, "predict_distribution"):
        assert coverage(y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=within)
    assert np.mean(model.p_values(X) <= 0.05) < alarms


@pytest.mark.parametrize("name", ["sqr", "detector", "detector_on_regressor"])
def test_copies_count_as_one_row(name):
    X, y = numbers(400)
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(400), rng.integers(2, 7, 400)))
    model = fit(name, X[rows], y[rows], **({} if name == "detector" else EAGER))
    check(model, X_NEW, Y_NEW, alarms=0.085)


def test_shops_listed_in_one_order_each_day_are_learned():
    rng, shop = np.random.default_rng(0), np.tile(np.arange(100), 15)
    X, level = pd.DataFrame({"shop": shop.astype(str)}), 3 * rng.normal(size=100)[shop]
    model = quick().fit(X, level + 0.5 * rng.normal(size=1500))
    assert model.dependence_["groups"] == ["shop"]
    assert model.score(X, level) > 0.95


@pytest.mark.parametrize("name", ESTIMATORS)
def test_new_groups(name):
    (X, y, who), (X_new, y_new, _) = patients(200, 0), patients(400, 1)
    model = ESTIMATORS[name]().fit(X, target_for(name, y), groups=who)
    check(model, X_new, y_new)
    assert (model.p_values(X_new.assign(dose=30)) <= 0.05).mean() > 0.9


@pytest.mark.parametrize("how", ["groups", "splitter", "many splits", "list", "X_val", "pieces"])
def test_every_way_to_hold_groups_out(how):
    (X, y, who), (X_new, y_new, _), (X_val, y_val, _) = map(patients, [200, 400, 150], range(3))
    X, X_new, X_val = (part.astype({"id": str}) for part in (X, X_new, X_val))
    cv = {
        "splitter": GroupKFold(4),
        "many splits": LeaveOneGroupOut(),
        "list": list(GroupKFold(4).split(X, groups=who)),
    }
    model = quick(cv=cv.get(how), **EAGER)
    if how == "pieces":
        for rows in [slice(0, None, 2), slice(1, None, 2)]:
            model.partial_fit(X[rows], y[rows], groups=who[rows])
    else:
        given = {"X_val": {"X_val": X_val, "y_val": y_val}, "list": {}}
        model.fit(X, y, **given.get(how, {"groups": who}))
    check(model, X_new, y_new)
    assert model.score(X_new, y_new) > 0.5  # the truth has 0.65


def test_a_table_of_nothing_but_the_groups_names_gives_the_targets_own_quantiles():
    X, y, who = patients(200, 0)
    model = quick().fit(X[["id"]].astype(str), y, groups=who)
    found = model.predict(pd.DataFrame({"id": ["new"]}), [0.1, 0.5, 0.9])[0]
    np.testing.assert_allclose(found, np.quantile(y, [0.1, 0.5, 0.9]), atol=0.4)


def test_the_classifier_is_not_sure_of_a_new_group():
    (X, y, who), (X_new, y_new, _) = patients(200, 0), patients(400, 1)
    sure = quick(SQRClassifier, **EAGER).fit(X, y > 12, groups=who).predict_proba(X_new)
    right = sure.argmax(axis=1) == (y_new > 12)
    assert right.mean() == pytest.approx(sure.max(axis=1).mean(), abs=0.04)


@pytest.mark.parametrize("featurizer", ["auto", "passthrough", StandardScaler()])
@pytest.mark.parametrize("method", ["whitened", "bottom", "trained"])
def test_the_detector_takes_groups_or_validation_rows(featurizer, method):
    (X, _, who), (X_new, _, _), (X_val, _, _) = map(patients, [60, 400, 200], range(3))
    X, X_new, X_val = (part.drop(columns="id") for part in (X, X_new, X_val))
    for given in [{"groups": who}, {"X_val": X_val}]:
        model = Detector(featurizer, method=method, n_steps=20, random_state=0).fit(X, **given)
        assert 0 < np.mean(model.predict(X_new) == -1) < 0.12


@pytest.mark.parametrize(
    ("inner", "wrap"),
    [
        (make_pipeline(StandardScaler(), quick(max_iter=2)), TransformedQuantileRegressor),
        (quick(max_iter=2), sqr_oc.AdaptiveIntervalRegressor),
    ],
)
def test_groups_pass_through_a_search_and_wrappers(inner, wrap):
    X, y, who = patients(40, 0)
    weights = (np.arange(400) % 7 > 0) * 1.0
    expected = wrap(inner).fit(X[weights > 0], y[weights > 0], groups=who[weights > 0])
    assert sqr_oc._wrappers.nest.innermost(expected).core._fitted.progress.grouped
    with sklearn.config_context(enable_metadata_routing=True):
        model = wrap(inner).set_fit_request(groups=True, sample_weight=True)
        search = GridSearchCV(model, {}, cv=GroupKFold(2), scoring=make_crps_scorer())
        search.fit(X, y, groups=who, sample_weight=weights)
    np.testing.assert_allclose(search.predict(X), expected.predict(X))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_later_rows(name):
    X, y = days(1800, 0)
    past = np.random.default_rng(0).permutation(1400)
    model = fit(name, X.iloc[past], y[past], time_column="day")
    # One series is worth about 20 independent rows: over seeds, coverage runs from 0.82 to 0.98.
    check(model, X[1400:], y[1400:], within=0.09)
    assert (model.p_values(X[1400:].assign(x=30)) <= 0.05).all()
    if hasattr(model, "predict_distribution"):
        assert model.score(X[1400:], y[1400:]) > 0.7  # without the weekday, at most 0.3


@pytest.mark.parametrize("how", ["time", "splitter", "X_val"])
def test_the_newest_rows_are_learned_and_a_trend_carries_on(how):
    X, y = days(1200, 1, slope=0.01)
    X, past = X.assign(year=X["day"].dt.year), np.random.default_rng(0).permutation(1000)
    model = quick(time_column=0, cv=TimeSeriesSplit(4) if how == "splitter" else None, max_iter=30)
    if how == "X_val":
        model.fit(X[:800], y[:800], X_val=X[800:1000], y_val=y[800:1000])
    else:
        model.fit(X.iloc[past], y[past])
    assert abs(np.mean(model.predict(X[1000:]) - y[1000:])) < 0.7  # a flat line misses by 1
    assert coverage(y[1000:], model.predict_interval(X[1000:], 0.9)) > 0.85
    assert np.mean(model.p_values(X[1000:]) <= 0.05) < 0.1


def test_intervals_widen_along_a_random_walk():
    y = np.random.default_rng(0).normal(size=1000).cumsum()
    model = quick(time_column=0, max_iter=30).fit(np.arange(1000)[:, None], y)
    near, far = np.ptp(model.predict_interval([[1001], [1900]], 0.9), axis=1)
    assert far > 2 * near


def test_groups_that_are_doses_keep_their_trend():
    rng = np.random.default_rng(0)
    X = np.c_[np.repeat(np.arange(40.0), 15), rng.normal(size=600)]
    y, new = 0.5 * X[:, 0] + 0.3 * rng.normal(size=600), X[:, 0] % 4 == 2
    model = quick(max_iter=40).fit(X[~new], y[~new], groups=X[~new, 0])
    assert np.abs(model.predict(X[new]) - 0.5 * X[new, 0]).mean() < 1  # without the dose it is 5


def test_a_panel_has_new_groups_and_later_rows():
    def panel(seed):
        X, y, who = patients(150, seed, visits=15)
        week = np.tile(np.arange(15), 150)
        return X.assign(week=week), y + 0.1 * week, who

    (X, y, who), (X_new, y_new, _) = panel(0), panel(1)
    past = X["week"] < 12
    model = quick(time_column="week", **EAGER).fit(X[past], y[past], groups=who[past])
    check(model, X_new[~past], y_new[~past], within=0.06)


@cache
def on_dates():
    X, y = days(200, 0)
    return quick(time_column="day").fit(X, y).predict(X)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.assign(day=X["day"].dt.date),
        lambda X: X.assign(day=X["day"].dt.to_period("D")),
        lambda X: X.assign(day=X["day"].dt.tz_localize("Asia/Tokyo")),
        lambda X: X.astype({"day": "datetime64[s]"}),
        lambda X: pl.DataFrame({name: X[name].to_numpy() for name in X}),
        lambda X: pl.DataFrame({"day": X["day"].dt.date.tolist(), "x": X["x"].to_numpy()}),
    ],
)
def test_every_form_of_date_gives_one_model(convert):
    X, y = days(200, 0)
    found = quick(time_column="day").fit(convert(X), y).predict(convert(X))
    np.testing.assert_allclose(found, on_dates())


def test_the_same_moment_in_another_zone_gets_the_same_answer():
    X, y = days(200, 0)
    X["day"] = X["day"].dt.tz_localize("Asia/Tokyo")
    model = quick(time_column="day").fit(X, y)
    moved = X.assign(day=X["day"].dt.tz_convert("UTC"))
    np.testing.assert_array_equal(answers(model, moved), answers(model, X))
    with pytest.raises(ValueError, match="'day' held dates"):
        model.predict(X.assign(day=5))


@pytest.mark.parametrize("name", ["sqr", "transformed", "classifier", "detector"])
def test_refusals_come_before_training(name, monkeypatch):
    monkeypatch.setattr("sqr_oc._sqr.loop.run", None)
    (X, y), groups = days(60, 0), np.arange(60) // 3
    time, plain = {"time_column": "day"}, X[["x"]]
    for settings, rows, given, message in [
        ({}, plain, {"groups": groups % 4}, "4 group.*at least 5"),
        ({}, plain, {"groups": groups[1:]}, "groups must have one label for each of the 60"),
        ({}, plain, {"groups": "shop"}, "such as X"),
        ({}, plain, {"groups": [None, *groups[1:]]}, "groups has a missing value.*row 0"),
        (time, X.assign(day=X["day"].shift()), {}, "'day' has 1 missing value.*row 0"),
        (time, X.assign(day=7), {}, "fewer than 3 distinct times"),
        (time, X.assign(day="spring"), {}, "'day' holds text.*to_datetime"),
        ({"time_column": "when"}, X, {}, "'when' is not in X"),
        ({"time_column": 1.5}, X, {}, "time_column must be"),
        ({"cv": GroupKFold()}, plain, {}, "cv cannot split.*groups"),
        ({"cv": [([0, 1], [99])]}, plain, {}, "cv cannot split"),
        ({"cv": KFold()}, plain, {"groups": np.arange(60) % 6}, "on both sides"),
        ({"cv": 3}, plain, {"X_val": plain, "y_val": target_for(name, y)}, "cv and X_val"),
    ]:
        with pytest.raises(ValueError, match=message):
            ESTIMATORS[name](**settings).fit(rows, target_for(name, y), **given)


def test_training_does_not_resume_where_it_would_leak():
    (X, y), (X_p, y_p, who) = days(100, 0), patients(20, 0)
    with pytest.raises(ValueError, match="partial_fit cannot be combined with time_column"):
        quick(time_column="day").partial_fit(X, y)
    with pytest.raises(ValueError, match="nor warm_start"):
        quick(time_column="day", warm_start=True).fit(X, y).fit(X, y)
    with pytest.raises(ValueError, match="Pass groups"):
        quick().partial_fit(X_p, y_p, groups=who).partial_fit(X_p, y_p)


def test_passes_over_reshuffled_pieces_keep_coverage_and_false_alarms():
    (X, y), rng = numbers(600), np.random.default_rng(0)
    model, detector = quick(**EAGER), Detector("passthrough")
    wide = rng.normal(size=(2600, 150))
    for _ in range(3):
        for rows in np.split(rng.permutation(600), 2):
            model.partial_fit(X[rows], y[rows])
            detector.partial_fit(wide[rows])
    check(model, X_NEW, Y_NEW, alarms=0.085)
    whole = clone(detector).set_params(store_rows=True).fit(wide[:600])
    np.testing.assert_allclose(detector.score_samples(wide[600:]), whole.score_samples(wide[600:]))


def test_undeclared_groups_and_time_are_found():
    X, y, _ = patients(100, 0)
    order = np.random.default_rng(0).permutation(1000)
    found = quick().fit(X.drop(columns="id").iloc[order], y[order]).dependence_
    assert (set(found["groups"]), found["time"]) == (set("abcd"), None)
    X, y = days(1000, 0)
    X["weekend"], X["day"] = X["day"].dt.day_of_week > 4, np.arange(1000)
    found = quick().fit(X.iloc[order], y[order]).dependence_
    assert found == {"groups": [], "time": "day", "row_order": False}
    with pytest.warns(DependentRowsWarning, match="blocks of rows.*time or group"):
        assert quick().fit(X.drop(columns="day"), y).dependence_["row_order"]


@pytest.mark.parametrize("by", ["y", "-y", "x", "town", "town, y"])
def test_sorted_independent_rows_draw_none(by):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(100, size=1000), "town": rng.integers(40, size=1000)})
    y = np.sin(X["x"] / 10) + rng.normal(size=40)[X["town"]] + rng.normal(size=1000)
    order = X.assign(y=y, **{"-y": -y}).sort_values(by.split(", ")).index
    with warnings.catch_warnings(action="error"):
        model = quick(max_iter=20).fit(X.astype({"town": str}).loc[order], y[order])
    assert not model.dependence_["row_order"]


def test_numbered_ids_are_found_among_many_columns():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(400), 8)
    X = np.c_[who, np.tile(np.arange(8), 400), rng.normal(size=(3200, 20))]
    y = X[:, 2] + rng.normal(size=400)[who] + 0.5 * rng.normal(size=3200)
    order = rng.permutation(3200)
    assert quick().fit(X[order], y[order]).dependence_["groups"] == [0]
