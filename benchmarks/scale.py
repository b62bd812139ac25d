"""How do time and memory grow with the table, and what do ten pieces cost against one fit?"""

import multiprocessing
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.common.generated import friedman, friedman_quantiles
from benchmarks.common.records import parser, show
from benchmarks.common.scores import LEVELS, crps, interval_scores
from sqr_oc import SQRRegressor

SHAPES = [(200_000, 20), (2_000_000, 20), (20_000, 2000)]


def quality(model: SQRRegressor) -> dict[str, float]:
    X, y = friedman(20_000, 1, model.n_features_in_)
    quantiles = model.predict(X, LEVELS)
    return {
        "CRPS over truth": crps(y, quantiles) / crps(y, friedman_quantiles(X, LEVELS)),
        "coverage": interval_scores(y, quantiles[:, 0], quantiles[:, -1])["coverage"],
    }


def whole(shape: tuple[int, int], threads: int) -> dict[str, float]:
    """Fit and predict in a process of its own, whose peak memory includes Python and torch."""
    torch.set_num_threads(threads)
    SQRRegressor(max_iter=1, effort="fast").fit(*friedman(100, 0))
    X, y = friedman(shape[0], 0, shape[1])
    start = time.perf_counter()
    model = SQRRegressor(random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    model.predict_interval(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"fit s": seconds, "input MB": X.nbytes / 1e6, "peak MB": peak, **quality(model)}


def growth() -> None:
    """Ten times as much of one thing. Memory is NumPy's peak, from a second fit."""

    def cost(n_rows: int = 50_000, n_columns: int = 20, n_labels: int = 0, by: str = "") -> dict:
        (X, y), rows = friedman(n_rows, 0, n_columns), np.arange(n_rows)
        X = np.c_[X, rows if by == "time" else rows % max(n_labels, 1)]
        model = SQRRegressor(
            categorical_features=[-1] if n_labels else None,
            time_column=-1 if by == "time" else None,
            random_state=0,
        )
        given = {"groups": rows // 20} if by == "groups" else {}
        start = time.perf_counter()
        model.fit(X, y, **given)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        model.set_params(max_iter=1, effort="fast", batch_size=2048).fit(X, y, **given)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return {"s": seconds, "MB": peak}

    plain, many = cost(), {"n_rows": 500_000}
    pairs = {
        "rows": (plain, cost(**many)),
        "columns": (plain, cost(n_columns=200)),
        "categories": (cost(n_labels=1000), cost(n_labels=10_000)),
        **{f"rows, with {by}": (cost(by=by), cost(**many, by=by)) for by in ["groups", "time"]},
    }
    table = {name: a | {f"{key} x": b[key] / a[key] for key in a} for name, (a, b) in pairs.items()}
    show("From 50,000 x 20, and the factors at ten times as many", pd.DataFrame(table).T)


def mapped() -> None:
    X, y = friedman(500_000, 0, 100)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "X.npy", X)
        X = np.load(path, mmap_mode="r")
        tracemalloc.start()
        SQRRegressor(random_state=0).fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(f"\nA memory-mapped X of {X.nbytes / 1e6:.0f} MB: NumPy's peak is {peak / 1e6:.0f} MB")


def pieces() -> None:
    rows = {}
    for n_rows in [5000, 20_000, 200_000]:
        (X, y), model = friedman(n_rows, 0), SQRRegressor(random_state=0)
        for piece in np.split(np.arange(n_rows), 10):
            model.partial_fit(X[piece], y[piece])
        rows[n_rows, "ten pieces"] = quality(model)
        rows[n_rows, "one fit"] = quality(model.fit(X, y))
    show("partial_fit", pd.DataFrame(rows).T)


def main() -> None:
    def sizes() -> None:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            found = {shape: pool.apply(whole, (shape, args.threads)) for shape in SHAPES}
        show("One fit", pd.DataFrame(found).T)

    parts = {"growth": growth, "sizes": sizes, "mapped": mapped, "pieces": pieces}
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    SQRRegressor(max_iter=1, effort="fast").fit(*friedman(100, 0))  # imports are not part of a fit
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
