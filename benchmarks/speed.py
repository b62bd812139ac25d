"""How fast are fitting and predicting, as ratios to the peers in one run with the same threads?"""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets, peers, tuned
from benchmarks.common.generated import friedman, friedman_quantiles
from benchmarks.common.records import parser, show
from benchmarks.common.scores import LEVELS, crps
from sqr_oc import SQRRegressor, predict_total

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


def real_split(table: str, args: Namespace) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    X, y = datasets.load(table, args.data_dir)
    X = X.astype(dict.fromkeys(tuned.labels_in(X), "category"))
    X, X_test, y, _ = train_test_split(X, y, test_size=0.25, random_state=0)
    return X[:20_000], X_test, y[:20_000]


def show_ratios(title: str, rows: dict[str, dict[str, float]]) -> None:
    found = pd.DataFrame(rows)
    show(title, found.assign(mean=np.exp(np.log(found).mean(axis=1))))


def real(args: Namespace) -> None:
    rows: dict[str, dict[str, float]] = {table: {} for table in REAL}
    for table, row in rows.items():
        X, X_test, y = real_split(table, args)
        their_fit, boosters = timed(stopped_lightgbm, X, y, args.threads)
        theirs = sum(
            timed(partial(one.predict, num_threads=args.threads), X_test)[0] for one in boosters
        )
        for effort in ("auto", "fast"):
            fit, model = timed(SQRRegressor(effort=effort, random_state=0).fit, X, y)
            ours = timed(model.predict, X_test, LEVELS)[0]
            row |= {f"{effort} fit": their_fit / fit, f"{effort} predict": theirs / ours}
    show_ratios("LightGBM's time over ours", rows)


def costs(X: pd.DataFrame, X_test: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    model, fits = SQRRegressor(random_state=0), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            fits.append(timed(model.fit, X, y)[0])
    process = GaussianProcessRegressor(1.0 * Matern(nu=2.5) + WhiteKernel(), normalize_y=True)
    calls = [
        lambda: model.predict(X_test, LEVELS),
        lambda: model.predict_distribution(X_test).mean(),
        lambda: predict_total(model, X_test).ppf(0.9),
        lambda: SQRRegressor(random_state=0).fit(X[:100], y[:100]),
        lambda: process.fit(scale(pd.get_dummies(X[:100]).fillna(0).astype(float)), y[:100]),
    ]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        predict, mean, total, small, peer = (timed(call, repeats=3)[0] for call in calls)
    return {
        "a mean, in predictions": mean / predict,
        "a total's quantile, in predictions": total / predict,
        "a fit of 100 rows, in Gaussian processes": small / peer,
        "a fit on one thread, over two": fits[1] / fits[0],
    }


def interfaces(args: Namespace) -> None:
    show_ratios("Times", {table: costs(*real_split(table, args)) for table in REAL})
    torch.set_num_threads(args.threads)


def main() -> None:
    parts = {"large": large, "real": real, "interfaces": interfaces}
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
