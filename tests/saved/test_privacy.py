"""Read a saved model against its training table."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from sqr_oc import OrthonormalCertificateDetector, SQRClassifier, SQRForecaster, SQRRegressor
from sqr_oc._ensemble.trees import Forest
from sqr_oc._persistence import PARTS
from tests.helpers import ESTIMATORS, every_member_kept, fit, quick
from tests.saved.rebuilding import count_stored, first, numbers_in, parts, state_of
from tests.situations import SITUATIONS, fitted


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
@every_member_kept()
def test_a_forest_holds_single_rows_only_if_allowed(store_rows):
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


def test_only_partial_fit_notes_its_rows():
    X, y = staff()
    assert not quick(max_iter=1).fit(X, y)._fitted.progress.seen.bits.size
    assert quick(max_iter=1).partial_fit(X, y)._fitted.progress.seen.bits.size


def shapes(n, seed=0):
    """A table with every kind of column, and a target of each kind. Some rows are copies."""
    rng = np.random.default_rng(seed)
    who, x = rng.integers(max(n // 12, 2), size=n), rng.normal(size=n)
    X = pd.DataFrame({"x": x, "twin": x + rng.normal(0, 0.1, n), "amount": rng.lognormal(8, 1, n)})
    X["salary"], X["weight"] = rng.uniform([2e4, 50], [9e4, 99], (max(n, 12), 2))[
        who if n > 200 else np.arange(n)
    ].T
    X["born"] = pd.to_datetime(rng.integers(10**9, size=n), unit="s")
    X["spare"], X["rare"] = np.where(x > 1, np.nan, rng.normal(size=n)), np.eye(n)[0] * 17.3219
    X["note"] = [" ".join(rng.choice([*"abcdefgh"], 7)) for _ in range(n)]
    y = 12 + np.sin(3 * x) + rng.normal(size=n)[who] + rng.normal(0, 0.2, n)
    copied = np.r_[np.arange(n), 1, 1, 1, [y.argmax()] * 6, [y.argmin()] * 6]
    return X.iloc[copied], y[copied]


def default_files():
    """Default models with their tables, which between them have every kind of part."""
    for n in (10, 40, 400):
        X, y = shapes(n)
        yield SQRRegressor(random_state=0).fit(X, y), X, y
        yield SQRClassifier(random_state=0).fit(X, y > 12).conformalize(X, y > 12), X, y
        yield OrthonormalCertificateDetector(random_state=0).fit(X), X, y
    X, y = shapes(40)
    for name in ESTIMATORS:
        yield fit(name, X, y), X, y
    yield fit("adaptive", X, y).update(X, y), X, y
    yield quick().fit(X, np.exp(y)).conformalize(X, np.exp(y)), X, np.exp(y)
    yield quick().partial_fit(X, y), X, y
    yield quick().fit(X, y, censored=y > 12.5), X, y
    yield quick(monotonic_cst={"x": 1}).fit(X, y), X, y
    yield quick(head="level_input").fit(X, y), X, y
    for method in ("whitened", "nonlinear"):
        given = X[["x", "twin", "amount"]]
        yield (
            OrthonormalCertificateDetector("passthrough", method=method, n_steps=5).fit(given),
            X,
            y,
        )
    module = torch.nn.Sequential(torch.nn.Linear(2, 2)).double()
    module.load_state_dict({"0.weight": torch.tensor([[1, 2], [0, -1]]), "0.bias": torch.zeros(2)})
    given = X[["x", "twin"]]
    yield (
        OrthonormalCertificateDetector(module, entropy=True).fit(given[::2], X_val=given[1::2]),
        X,
        y,
    )
    yield quick(exposure_column="amount").fit(X, y * (y > 12)), X, y
    X = pd.DataFrame({"day": np.arange(120), "x": np.random.default_rng(0).normal(size=120)})
    y = 9 + X["x"] + np.sin(X["day"])
    yield SQRForecaster(horizon=2, time_column="day", effort="fast", max_iter=2).fit(X, y), X, y
    X = pd.DataFrame({"day": pd.date_range("2024", periods=240), "x": np.resize(X["x"], 240)})
    y = np.exp(0.3 * X["x"]) * (1 + (X["day"].dt.day == 1)) + np.sin(np.arange(240) ** 2) / 50
    yield SQRForecaster(horizon=2, time_column="day", effort="fast", max_iter=2).fit(X, y), X, y
    X = pd.DataFrame(np.random.default_rng(0).random((1500, 2)), columns=["a", "b"])
    y = np.sin(40 * X["a"] * X["b"])
    with every_member_kept():
        model = SQRRegressor(max_iter=1, random_state=0).fit(X, y)
    yield model, X, y
    for name in ("rules", "zeros", "modes", "claims", "panel", "rate", "classes by site"):
        yield fitted(name), *SITUATIONS[name].draw(SITUATIONS[name].n, 1)


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")
def test_no_part_holds_a_cell_or_a_target_of_its_own():
    """Nor in standard units. A value that a tenth of the rows share is nobody's own."""
    met = set()
    for model, X, y in default_files():
        state = state_of(model)
        records = {
            one["fields"]["name"]: one["fields"] for one in first(state, "columns")["records"]
        }
        own = {"y": np.asarray(y, float)}
        for name, column in X.select_dtypes(["float", "datetime"]).items():
            own[name] = (
                column.to_numpy()
                .astype("M8[s]" if name in ("born", "day") else float)
                .astype(float)
            )
            if name in records and records[name]["scale"]:
                own[f"standard {name}"] = (own[name] - records[name]["centre"]) / records[name][
                    "scale"
                ]
        for tag, fields in parts(state):
            met.add(tag)
            if tag == "history":  # the forecaster's latest values
                continue
            assert PARTS[tag].keeps != "rows"
            numbers = numbers_in(fields)
            for name, values in own.items():
                values = values[~X.assign(y=np.asarray(y)).duplicated().to_numpy()]
                distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
                secret = distinct[counts < max(5, len(X) / 10)]
                if name.endswith("day") or (name == "y" and not (secret % 1).any()):
                    continue  # days and counts lie on a grid, and many rows share each
                assert not count_stored(numbers, secret, 1e-12), (model, len(X), tag, name)
    # A new kind of part fails here until one of the models above has it.
    holding = {tag for tag, part in PARTS.items() if part.keeps not in ("nothing", "rows")}
    ours = {tag for tag in holding if PARTS[tag].cls.__module__.startswith("sqr_oc")}
    assert ours - met == {"one_column_transformer"}  # which only a predicted distribution has


def test_only_the_parts_that_the_manual_names_keep_rows():
    today = [one for one in PARTS.items() if "_legacy" not in one[1].cls.__module__]
    found = {tag for tag, part in today if part.keeps == "rows"}
    assert found == {"history", "base_estimator", "transformer_featurizer"}
