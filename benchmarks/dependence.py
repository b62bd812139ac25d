"""Do 90% intervals hold on new groups and on later rows, and is an undeclared table noticed?"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import GroupKFold

from benchmarks.common import datasets, dependent
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import interval_scores
from sqr_oc import SQRRegressor, predict_frame
from sqr_oc.exceptions import DependentRowsWarning

LEVEL, ENDS = 0.9, [0.05, 0.95]
# The shares of the rows, in time order, at which each test period starts and ends.
PERIODS = [(0.55, 0.7), (0.7, 0.85), (0.85, 1.0)]
Split = tuple[np.ndarray, np.ndarray]


def outer_splits(key: pd.Series, ordered: bool) -> list[Split]:
    if not ordered:
        return list(GroupKFold(3, shuffle=True, random_state=0).split(key, groups=key))
    place = key.rank(method="min", pct=True).to_numpy()
    return [
        (np.flatnonzero(place <= start), np.flatnonzero((place > start) & (place <= end)))
        for start, end in PERIODS
    ]


def inner_splits(key: pd.Series, ordered: bool) -> list[Split]:
    """What a careful user gives a peer: five folds of groups, or the last fifth of the time."""
    if not ordered:
        return list(GroupKFold(5).split(key, groups=key))
    late = key > key.quantile(0.8, interpolation="lower")
    late = late if late.any() else key == key.max()
    return [(np.flatnonzero(~late), np.flatnonzero(late))]


def numeric(X: pd.DataFrame, key: str, ordered: bool) -> np.ndarray:
    """The peers' table: without the groups' ids, and with a date's parts spelled out."""
    if not ordered:
        X = X.drop(columns=key)
    elif pd.api.types.is_datetime64_any_dtype(X[key]):
        when = X[key].dt
        parts = {"hour": when.hour, "weekday": when.day_of_week, "day_of_year": when.day_of_year}
        X = X.assign(**parts, **{key: X[key].rank()})
    return datasets.prepare(X)


def ours(X, y, train, test, key, ordered, declared=True):
    model = SQRRegressor(time_column=key if ordered and declared else None, random_state=0)
    groups = X[key].iloc[train] if declared and not ordered else None
    if ordered and not declared:
        X = numeric(X, key, ordered) if X[key].dtype.kind == "M" else X
    X = pd.DataFrame(X)
    found = predict_frame(model.fit(X.iloc[train], y[train], groups=groups), X.iloc[test], LEVEL)
    return found["lower"], found["upper"], 1 - found["familiar"].mean()


def mapie(X, y, train, test, key, ordered):
    from lightgbm import LGBMRegressor
    from mapie.regression import CrossConformalRegressor, SplitConformalRegressor

    rows, booster = numeric(X, key, ordered), LGBMRegressor(n_jobs=1, verbose=-1, random_state=0)
    if ordered:
        [(early, late)] = inner_splits(X[key].iloc[train], ordered)
        model = SplitConformalRegressor(booster.fit(rows[train[early]], y[train[early]]), LEVEL)
        model.conformalize(rows[train[late]], y[train[late]])
    else:
        model = CrossConformalRegressor(booster, LEVEL, cv=GroupKFold(5))
        model.fit_conformalize(rows[train], y[train], groups=X[key].iloc[train].to_numpy())
    return *model.predict_interval(rows[test])[1][:, :, 0].T, np.nan


def quantile_forest(X, y, train, test, key, ordered):
    """Its leaf size is chosen on the first inner split."""
    from quantile_forest import RandomForestQuantileRegressor

    rows = numeric(X, key, ordered)

    def ends(leaf, fitted, asked):
        forest = RandomForestQuantileRegressor(
            min_samples_leaf=leaf, max_samples_leaf=None, max_features=0.4, random_state=0
        )
        return forest.fit(rows[fitted], y[fitted]).predict(rows[asked], quantiles=ENDS).T

    early, late = (train[part] for part in inner_splits(X[key].iloc[train], ordered)[0])
    leaf = min(
        (1, 5, 20), key=lambda n: interval_scores(y[late], *ends(n, early, late), LEVEL)["interval"]
    )
    return *ends(leaf, train, test), np.nan


METHODS = {
    "sqr_oc": ours,
    "undeclared": partial(ours, declared=False),
    "mapie": mapie,
    "quantile_forest": quantile_forest,
}


def measure(data_dir: Path, source: dependent.Source, kind: str, table: str, method: str) -> dict:
    ordered = kind == "ordered"
    X, y = dependent.load(source, data_dir, ordered=ordered)
    runs = []
    for train, test in outer_splits(X[source.key], ordered):
        with warnings.catch_warnings(record=True, action="always") as seen:
            lower, upper, flagged = METHODS[method](X, y, train, test, source.key, ordered)
        warned = any(warning.category is DependentRowsWarning for warning in seen)
        scores = interval_scores(y[test], np.asarray(lower), np.asarray(upper), LEVEL)
        runs.append(scores | {"flagged": flagged, "warned": warned})
    return pd.DataFrame(runs).mean().to_dict()


def warns(data_dir: Path, table: str, order: str) -> dict[str, bool]:
    """Whether a benchmark table draws the warning, in an order that hides no further column."""
    X, y = datasets.load(table, data_dir)
    rows = np.random.default_rng(0).permutation(len(y))[:5000]
    by = {"shuffled": rows * 0, "by y": y[rows], "by a column": X.iloc[rows, 0].rank()}[order]
    rows = rows[np.argsort(np.asarray(by), kind="stable")]
    with warnings.catch_warnings(record=True, action="always") as seen:
        SQRRegressor(effort="fast", n_members=2, random_state=0).fit(X.iloc[rows], y[rows])
    said = [str(w.message) for w in seen if w.category is DependentRowsWarning]
    return {"warned": bool(said), "said": "".join(said)[:90]}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--suite", choices=["report", "tuning"], default="report")
    options.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parts = ["grouped", "ordered", "quiet"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    for kind, tables in [("grouped", dependent.GROUPED), ("ordered", dependent.ORDERED)]:
        if kind in args.parts:
            records = Records(args.results / f"{kind}.jsonl")
            for table, source in tables[args.suite].items():
                for method in args.methods:
                    run = partial(measure, args.data_dir, source)
                    records.run(run, kind=kind, table=table, method=method)
            for score in ["coverage", "interval", "flagged", "warned"]:
                show(f"{kind}: {score}", records.frame().pivot_table(score, "table", "method"))
    if "quiet" in args.parts:
        records = Records(args.results / "quiet.jsonl")
        suites = ["ten", "unseen"] if args.suite == "report" else ["tuning"]
        for table in (table for suite in suites for table in datasets.SUITES[suite]):
            for order in ["shuffled", "by y", "by a column"]:
                records.run(partial(warns, args.data_dir), table=table, order=order)
        show("Warned", records.frame().pivot_table("warned", "table", "order", margins=True))


if __name__ == "__main__":
    main()
