"""How fast are fitting and predicting, as ratios to the peers in one run with the same threads?"""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from torch.profiler import profile

from benchmarks.common import datasets, peers
from benchmarks.common.generated import friedman, friedman_quantiles
from benchmarks.common.records import parser, show
from benchmarks.common.scores import LEVELS, crps
from sqr_oc import SQRRegressor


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


def ten(args: Namespace) -> None:
    rows = {}
    for table in datasets.TEN:
        frame, y = datasets.load(table, args.data_dir)
        X, _, y, _ = train_test_split(datasets.prepare(frame), y, test_size=0.1, random_state=0)
        rows[table] = {
            name: timed(getattr(peers, name), X, y, LEVELS, 0, args.threads)[0]
            for name in ["sqr_oc", "quantile_forest", "catboost"]
        }
    seconds = pd.DataFrame(rows).T
    seconds.loc["total"] = seconds.sum()
    seconds.loc["ours over it"] = seconds.sqr_oc["total"] / seconds.loc["total"]
    show("Seconds to fit the ten tables", seconds)


def efficiency(_: Namespace) -> None:
    """The share of the processor's float32 matrix-product rate that a fit reaches."""
    square = torch.rand(1024, 1024)
    peak = 2 * 1024**3 / timed(torch.mm, square, square, repeats=20)[0]
    # About 100 steps each, without the certificates: a longer profile takes minutes to read.
    for n_rows, epochs in [(10_000, 2), (50_000, 1)]:
        X, y = friedman(n_rows, 0)
        model = SQRRegressor(max_iter=epochs, random_state=0)
        with patch("sqr_oc._estimators.fitting.Familiarity"):
            seconds = timed(model.fit, X, y, repeats=3)[0]
            with profile(with_flops=True) as profiler:
                profiled = timed(model.fit, X, y)[0]
        events = profiler.key_averages()
        products = [event for event in events if event.key.endswith("mm")]
        inside = sum(event.self_cpu_time_total for event in products) / 1e6
        others = (
            sum(event.self_cpu_time_total for event in events if event.key.startswith("aten")) / 1e6
            - inside
        )
        print(
            f"\n{n_rows:,} rows: {sum(event.flops for event in products) / seconds / peak:.0%} of "
            f"{peak / 1e9:.0f} GFLOP/s. Of a profiled fit, "
            f"{inside / profiled:.0%} is matrix products, "
            f"{others / profiled:.0%} other torch kernels, and the rest Python and NumPy."
        )


def main() -> None:
    parts = {"large": large, "ten": ten, "efficiency": efficiency}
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
        SQRRegressor(max_iter=1).fit(*friedman(100, 0))  # imports are not part of a fit
        for part in args.parts:
            parts[part](args)


if __name__ == "__main__":
    main()
