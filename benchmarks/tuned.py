"""How sharp are the defaults beside tuned peers, on tables that no setting was chosen on?"""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split

from benchmarks.common import datasets, tuned
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import LEVELS, crps, interval_scores
from sqr_oc import SQRRegressor

TREES = ["catboost", "lightgbm", "forest"]
MOST_ROWS = 6000


def ours(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, **settings: object) -> np.ndarray:
    return SQRRegressor(random_state=0, **settings).fit(X, y).predict(X_test, LEVELS)


def boosting():
    """The model that MAPIE wraps."""
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_estimators=200, learning_rate=0.05, n_jobs=1, verbose=-1)


def around_mapie(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """CV+ on five folds, with an interval for each pair of levels."""
    from mapie.regression import CrossConformalRegressor

    rows, test = tuned.encoded(X, y, X_test)
    levels = np.round(1 - 2 * LEVELS[LEVELS < 0.5], 3).tolist()
    model = CrossConformalRegressor(boosting(), levels, cv=5, random_state=0)
    centres, ends = model.fit_conformalize(rows, y).predict_interval(test)
    return np.c_[ends[:, 0], centres, ends[:, 1, ::-1]]


METHODS = {
    "sqr_oc": ours,
    "sqr_oc best": partial(ours, effort="best"),
    "sqr_oc fast": partial(ours, effort="fast"),
    **{name: getattr(tuned, name) for name in TREES},
    "MAPIE around LightGBM": around_mapie,
}


def split(data_dir: Path, table: str) -> list:
    X, y = datasets.load(table, data_dir)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=0)
    return [X[:MOST_ROWS], y[:MOST_ROWS], X_test[:MOST_ROWS], y_test[:MOST_ROWS]]


def measure(data_dir: Path, table: str, method: str) -> dict[str, float]:
    *given, y = split(data_dir, table)
    start = time.process_time()
    found = np.sort(METHODS[method](*given))
    seconds = time.process_time() - start
    return {"crps": crps(y, found), "seconds": seconds, **interval_scores(y, *found.T[[0, -1]])}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--suite", choices=datasets.SUITES, default="unseen")
    options.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = options.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    records = Records(args.results / "tuned.jsonl")
    for table in datasets.SUITES[args.suite]:
        for method in args.methods:
            records.run(partial(measure, args.data_dir), table=table, method=method)
    runs = records.frame()
    summary = runs.groupby("method").agg({"coverage": "mean", "seconds": "sum"})
    for score in ["interval", "crps"]:
        by_table = runs.pivot_table(score, "table", "method")
        ratios = by_table.div(by_table.filter(TREES).min(axis=1), axis=0)
        summary[score] = np.exp(np.log(ratios).mean())
    show("CRPS over the best tuned trees'", ratios)
    show("Over all tables", summary.assign(worst=ratios.max()))


if __name__ == "__main__":
    main()
