"""How fast are fitting and predicting, as ratios to the peers in one run with the same threads?"""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets, peers, tuned
from benchmarks.common.generated import friedman, friedman_quantiles
from benchmarks.common.records import parser, show
from benchmarks.common.scores import LEVELS, crps
from sqr_oc import SQRRegressor

REAL = ("saratoga", "medical_costs", "bike_sharing", "california_housing", "diamonds")


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, Any]:
    """The median seconds of a call, and its result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def large(args: Namespace) -> None:
    (X, y), (X_test, y_test) = friedman(200_000, 0), friedman(100_000, 1)
    best, rows = crps(y_test, friedman_quantiles(X_test, LEVELS)), {}
    for name in ["sqr_oc", *args.peers]:
        n = args.slow_rows if name in ("xgboost", "catboost") else None
        fit, predict = timed(getattr(peers, name), X[:n], y[:n], LEVELS, 0, args.threads)
        batch, quantiles = timed(predict, X_test, repeats=1 if name == "lightgbm" else 7)
        one = 1000 * timed(predict, X_test[:1], repeats=300)[0]
        rows[name] = {"fit s": fit, "100,000 rows s": batch, "1 row ms": one}
        rows[name]["CRPS over truth"] = crps(y_test, quantiles) / best
        if name == "lightgbm":
            bare = 1000 * timed(predict, X_test[:1], True, repeats=300)[0]
            rows["lightgbm's bare boosters"] = {"1 row ms": bare}
    table = pd.DataFrame(rows).T
    show("200,000 x 20, 21 levels", table)
    show("Times over ours", (table / table.loc["sqr_oc"]).iloc[:, :3])

    model = SQRRegressor(random_state=0).fit(X, y)
    few, many = (
        timed(model.predict, X_test, np.linspace(0.01, 0.99, k), repeats=7)[0] for k in (2, 99)
    )
    print(f"\n99 levels cost {many / few:.2f} times what 2 do")


def stopped_lightgbm(X: pd.DataFrame, y: np.ndarray, threads: int) -> list:
    """A quantile model for each level, stopped on a fifth of the rows."""
    import lightgbm

    cut = min(len(y) // 5, 10_000)
    settings = {"objective": "quantile", "eta": 0.07, "num_threads": threads, "verbose": -1}
    table, stop = lightgbm.Dataset(X[cut:], y[cut:]), lightgbm.early_stopping(30, verbose=False)
    held = [table.create_valid(X[:cut], y[:cut])]
    return [
        lightgbm.train(settings | {"alpha": level}, table, 600, held, callbacks=[stop])
        for level in LEVELS
    ]


def real(args: Namespace) -> None:
    rows = {}
    for table in REAL:
        X, y = datasets.load(table, args.data_dir)
        X = X.astype(dict.fromkeys(tuned.labels_in(X), "category"))
        X, X_test, y, _ = train_test_split(X, y, test_size=0.25, random_state=0)
        X, y = X[:20_000], y[:20_000]
        fit, model = timed(SQRRegressor(random_state=0).fit, X, y)
        their_fit, boosters = timed(stopped_lightgbm, X, y, args.threads)
        theirs = sum(
            timed(partial(one.predict, num_threads=args.threads), X_test)[0] for one in boosters
        )
        ours = timed(model.predict, X_test, LEVELS)[0]
        rows[table] = {"our fit s": fit, "fit": their_fit / fit, "predict": theirs / ours}
    found = pd.DataFrame(rows).T
    found.loc["geometric mean"] = np.exp(np.log(found).mean())
    show("LightGBM's time over ours", found)


def main() -> None:
    parts = {"large": large, "real": real}
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options.add_argument(
        "--slow-rows",
        type=int,
        help="fit XGBoost and CatBoost on this many rows, which is enough to time predicting",
    )
    options.add_argument("--peers", nargs="+", default=["lightgbm", "xgboost", "catboost"])
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    with threadpool_limits(args.threads):
        SQRRegressor(max_iter=1, effort="fast").fit(
            *friedman(100, 0)
        )  # imports are not part of a fit
        for part in args.parts:
            parts[part](args)


if __name__ == "__main__":
    main()
