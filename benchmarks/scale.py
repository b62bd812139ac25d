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
    SQRRegressor(max_iter=1).fit(*friedman(100, 0))
    X, y = friedman(shape[0], 0, shape[1])
    start = time.perf_counter()
    model = SQRRegressor(random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    model.predict_interval(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"fit s": seconds, "input MB": X.nbytes / 1e6, "peak MB": peak, **quality(model)}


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
    threads = parser(__doc__).parse_args().threads
    torch.set_num_threads(threads)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        show("One fit", pd.DataFrame({s: pool.apply(whole, (s, threads)) for s in SHAPES}).T)
    mapped()
    pieces()


if __name__ == "__main__":
    main()
