"""Do 90% intervals hold on new groups and on later rows, when no method is told of them?"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import GroupKFold, KFold

from benchmarks.common import dependent, tuned
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import interval_scores
from sqr_oc import SQRRegressor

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


def numeric(
    X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> list[np.ndarray]:
    """The peers' training and test rows, with a date's parts spelled out."""
    for name in X.select_dtypes("datetime"):
        when = X[name].dt
        parts = {"hour": when.hour, "weekday": when.day_of_week, "day_of_year": when.day_of_year}
        X = X.assign(**parts, **{name: X[name].rank()})
    return tuned.encoded(X.iloc[train], y[train], X.iloc[test])


def ours(X, y, train, test):
    model = SQRRegressor(random_state=0).fit(X.iloc[train], y[train])
    return *model.predict_interval(X.iloc[test], LEVEL).T, any(model.dependence_.values())


def mapie(X, y, train, test):
    from lightgbm import LGBMRegressor
    from mapie.regression import CrossConformalRegressor

    (rows, new), booster = numeric(X, y, train, test), LGBMRegressor(n_jobs=1, verbose=-1)
    model = CrossConformalRegressor(booster, LEVEL, cv=KFold(5, shuffle=True, random_state=0))
    return *model.fit_conformalize(rows, y[train]).predict_interval(new)[1][:, :, 0].T, np.nan


def quantile_forest(X, y, train, test):
    from quantile_forest import RandomForestQuantileRegressor

    rows, new = numeric(X, y, train, test)
    forest = RandomForestQuantileRegressor(min_samples_leaf=5, max_features=0.4, random_state=0)
    return *forest.fit(rows, y[train]).predict(new, quantiles=ENDS).T, np.nan


METHODS = {"sqr_oc": ours, "mapie": mapie, "quantile_forest": quantile_forest}


def measure(data_dir: Path, source: dependent.Source, kind: str, table: str, method: str) -> dict:
    ordered = kind == "ordered"
    X, y = dependent.load(source, data_dir, ordered=ordered)
    runs = []
    for train, test in outer_splits(X[source.key], ordered):
        with warnings.catch_warnings(action="ignore"):
            lower, upper, found = METHODS[method](X, y, train, test)
        runs.append(interval_scores(y[test], lower, upper, LEVEL) | {"found": found})
    return pd.DataFrame(runs).mean().to_dict()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--suite", choices=["report", "tuning"], default="report")
    options.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parts = ["grouped", "ordered"]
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
            for score in ["coverage", "interval", "found"]:
                show(f"{kind}: {score}", records.frame().pivot_table(score, "table", "method"))


if __name__ == "__main__":
    main()
