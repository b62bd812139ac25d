"""The models beside the network, against their libraries and against known signals."""

import pickle
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from sqr_oc import SQRRegressor
from sqr_oc._ensemble.blend import Stacker
from sqr_oc._ensemble.growing import _parse
from sqr_oc._ensemble.trees import Tree, Trees
from sqr_oc.metrics import coverage, crps
from tests.helpers import numbers, quick, rules, run_python

pytestmark = pytest.mark.usefixtures("few_relus")


def error(model, X, centre):
    return np.sqrt(np.mean((model.predict(X) - centre) ** 2))


@cache
def on_rules():
    return quick(effort="auto", max_iter=None).fit(*rules(1200))


@pytest.mark.parametrize("n_rows", [5, 300])
def test_exported_trees_predict_as_their_libraries_do(n_rows):
    X, y = numbers(300)
    X = X.astype(np.float32)
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X[:n_rows], y[:n_rows]), 20
    )
    found = Trees.of(np.arange(4), _parse(booster.model_to_string(), 1)).leaves(X)
    np.testing.assert_allclose(found.sum(axis=1), booster.predict(X), rtol=1e-6)

    forest = ExtraTreesRegressor(3, random_state=0).fit(X[:n_rows], y[:n_rows])
    trees = [
        Tree(
            t.children_left,
            t.children_right,
            t.feature,
            np.where(t.feature < 0, t.value.flat, t.threshold),
        )
        for t in (member.tree_ for member in forest.estimators_)
    ]
    found = Trees.of(np.arange(4), trees).leaves(X)
    np.testing.assert_allclose(found.mean(axis=1), forest.predict(X), rtol=1e-6)


def test_two_independent_guesses_are_weighted_by_their_precision():
    rng, knots = np.random.default_rng(0), np.linspace(-3, 3, 13)
    y, noise = 10 * rng.normal(size=5000), rng.normal(size=(2, 5000, 1))
    guesses = [y[:, None] + noise[0] + knots, y[:, None] + 2 * noise[1]]
    weights, _ = Stacker(knots, y, np.ones(5000)).fit(guesses, [1, 0])
    np.testing.assert_allclose(weights.a, [0.8, 0.2], atol=0.03)
    assert np.diff(weights.apply(guesses)).mean() == pytest.approx(0.5 * np.sqrt(0.8), rel=0.05)


def test_trees_join_on_a_table_of_rules_and_stay_calibrated():
    model, (X, y) = on_rules(), rules(3000, seed=1)
    alone = quick(max_iter=None, effort="fast").fit(*rules(1200))
    assert alone.blend_ == {"network": 1}
    assert model.blend_["network"] < 0.7
    assert crps(y, model.predict_distribution(X)) < 0.9 * crps(y, alone.predict_distribution(X))
    # The final trees know more of the rules than the judged ones did, so they cover more.
    assert 0.88 < coverage(y, model.predict_interval(X, 0.9)) < 0.97
    quantiles = model.predict(10 * X[:200], np.linspace(0.01, 0.99, 50))
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose(model.predict(X[:1]), model.predict(X)[:1], rtol=1e-12)


def test_a_blend_is_plain_arrays_and_its_network_resumes(tmp_path):
    model, (X, y) = on_rules(), rules(200, seed=1)
    data = skops.io.dumps(model)
    needed = skops.io.get_untrusted_types(data=data)
    assert all(kind.startswith("sqr_oc.") for kind in needed)
    loaded = skops.io.loads(data, trusted=needed)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = """
import pickle, sys
model, X = pickle.load(open(sys.argv[1], "rb"))
model.predict(X)
print({"torch", "lightgbm"} & set(sys.modules))
"""
    assert run_python(code, tmp_path / "model") == "set()\n"
    assert loaded.set_params(max_iter=2).partial_fit(X, y).blend_ == {"network": 1}


def test_the_best_effort_is_sharper_than_a_short_fit():
    (X, y), (fresh, y_fresh) = rules(400), rules(1000, seed=1)
    short, best = (quick(effort=effort).fit(X, y) for effort in ("fast", "best"))
    assert crps(y_fresh, best.predict_distribution(fresh)) < 0.7 * crps(
        y_fresh, short.predict_distribution(fresh)
    )


def test_many_linear_columns_are_learned_as_by_ridge():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1300, 40))
    centre = X @ rng.normal(size=40)
    y = centre[:300] + rng.normal(size=300)
    ours, ridge = (
        error(m.fit(X[:300], y), X[300:], centre[300:])
        for m in (SQRRegressor(random_state=0), RidgeCV())
    )
    assert ours < 1.2 * ridge


def test_each_of_many_categories_gets_its_own_slope():
    rng = np.random.default_rng(1)
    item, x = rng.integers(60, size=5000), rng.normal(size=5000)
    X, centre = pd.DataFrame({"item": item.astype(str), "x": x}), rng.normal(size=60)[item] * x
    model = SQRRegressor(n_members=1, effort="fast", categorical_features=["item"], random_state=0)
    assert error(model.fit(X, centre + 0.3 * rng.normal(size=5000)), X, centre) < 0.15


def test_waves_and_numbers_that_act_as_labels_are_found():
    rng = np.random.default_rng(1)
    X = np.c_[
        rng.random(3000),
        rng.integers(150, size=3000),
        rng.random(3000),
        rng.integers(99, size=3000),
    ]
    centre = np.sin(2 * np.pi * X[:, 0] / 0.031) + rng.normal(size=150)[X[:, 1].astype(int)]
    model = quick().fit(X, centre + 0.2 * rng.normal(size=3000))
    assert error(model, X, centre) < 0.25
    assert float(model.columns_[0].split()[-1][:-1]) == pytest.approx(0.031, rel=0.01)
    assert [*model.columns_.values()][1:] == ["number (also as labels)", "number", "number"]


def test_an_interaction_is_found_among_idle_columns():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2000, 300))
    centre = X[:, 7] + 2 * X[:, 100] * X[:, 200]
    model = quick(max_iter=20).fit(X[:1500], centre[:1500] + 0.5 * rng.normal(size=1500))
    assert error(model, X[1500:], centre[1500:]) < 0.7


@pytest.mark.parametrize("x", [-0.15, 1.15])
def test_a_trend_goes_on_past_the_edge(x):
    rng = np.random.default_rng(1)
    X = rng.random((2000, 2))
    y = 4 * X[:, 0] + 2 * np.sin(9 * X[:, 1]) + 0.1 * rng.normal(size=2000)
    model, rows = quick(max_iter=30).fit(X, y), np.c_[np.full(200, x), X[:200, 1]]
    assert error(model, rows, 4 * x + 2 * np.sin(9 * rows[:, 1])) < 0.25
    assert abs(model.predict([[1e9, 0]]).item()) < 8


@pytest.mark.parametrize("n_leaves", [2, 31, 64, 127, 200])
def test_bit_masks_find_the_leaves_that_lightgbm_does(n_leaves):
    X, y = numbers(2000)
    X = X.round(1).astype(np.float32)
    settings = {"verbose": -1, "num_threads": 1, "num_leaves": n_leaves, "min_data_in_leaf": 2}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), 140)
    trees = Trees.of(np.arange(4), _parse(booster.model_to_string(), 1))
    np.testing.assert_allclose(trees.leaves(X).sum(axis=1), booster.predict(X), rtol=1e-6)
    assert bool(trees._scorers) == (n_leaves <= 128)


def test_a_long_table_gets_trees_for_a_pattern_that_takes_many_rows_to_see():
    rng = np.random.default_rng(1)
    X = rng.random((60_000, 12))
    centre = X[:, 0] + 0.35 * rng.normal(size=(20, 20))[tuple((20 * X[:, 1:3].T).astype(int))]
    model = SQRRegressor(random_state=0).fit(X, centre + rng.normal(size=len(X)))
    assert model.blend_["boosting"] > 0.3
    assert error(model, X[:5000], centre[:5000]) < 0.3  # the pattern alone is 0.35
