"""Read a saved model against its training table."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sqr_oc import SQRRegressor
from sqr_oc._models.trees import Forest
from tests.helpers import ESTIMATORS, fit, quick

pytestmark = pytest.mark.usefixtures("few_hinges")


def staff(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"])
    X["name"] = [f"person-{i:04}" for i in range(n)]
    X["team"] = ["alone", "pair", "pair", *rng.choice(["sales", "stores"], n - 3)]
    return X, 12 + np.sin(5 * X["a"]) * X["b"].to_numpy() + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_rare_label_is_not_stored_by_name(name):
    data = pickle.dumps(fit(name, *staff()))
    assert [word in data for word in (b"person-", b"alone", b"stores")] == [False, False, True]


@pytest.mark.parametrize("store_rows", [False, True])
def test_a_forest_holds_single_rows_only_if_allowed(store_rows, monkeypatch):
    monkeypatch.setattr("sqr_oc._models.stacking._CHANCE", -1e3)  # every member is kept
    monkeypatch.setattr("sqr_oc._models.stacking._IDLE_SHARE", -1)
    X, y = staff()
    X = pd.concat([X[[*"abc"]]] * 2)  # a copy of a row must not count as a second one
    model = quick(effort="auto", max_iter=None, store_rows=store_rows).fit(X, np.tile(y, 2))
    output = model._fitted.outputs[0]
    [forest] = [part for part in output.model.parts if isinstance(part, Forest)]
    features = output.predictor.encoder.transform(X.to_numpy()[:600], None)
    leaves = forest.trees.leaves(np.c_[features, features @ forest.rotation])
    fewest = min(np.unique(tree, return_counts=True)[1].min() for tree in leaves.T)
    coded = output.target.encode(y.to_numpy()).middle
    exact = np.isclose(leaves, coded[:, None], rtol=1e-6, atol=0).mean()
    assert (fewest == 1 and exact > 0.5) if store_rows else (fewest >= 3 and exact < 0.001)


def test_only_partial_fit_keeps_hashes_of_rows():
    X, y = staff()
    assert not SQRRegressor(max_iter=1).fit(X, y)._fitted.progress.seen.keys.size
    assert SQRRegressor(max_iter=1).partial_fit(X, y)._fitted.progress.seen.keys.size
