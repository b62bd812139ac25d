"""How soon does expected improvement find the best of a pool of experiments?"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import scale

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRRegressor

TABLES = ("concrete", "kin8nm", "boston")
FIRST, BATCH, ROUNDS, POOL = 15, 4, 5, 1000


def ours(X: np.ndarray, y: np.ndarray, pool: np.ndarray) -> np.ndarray:
    law = SQRRegressor(random_state=0).fit(X, y).predict_distribution(pool)
    return law.expect(lambda value: np.maximum(value - y.max(), 0))


def gaussian_process(X: np.ndarray, y: np.ndarray, pool: np.ndarray) -> np.ndarray:
    smooth = kernels.Matern(np.full(X.shape[1], 3.0), (0.3, 100), nu=2.5)
    kernel = kernels.ConstantKernel() * smooth + kernels.WhiteKernel(0.1, (1e-3, 2))
    mean, std = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y).predict(pool, True)
    z = (mean - y.max()) / std
    return std * (z * norm.cdf(z) + norm.pdf(z))


# The pool is shuffled, so equal gains choose at random.
METHODS = {
    "sqr_oc": ours,
    "gaussian_process": gaussian_process,
    "random": lambda X, y, pool: 0 * pool[:, 0],
}


def measure(data_dir: Path, table: str, seed: int, method: str) -> dict[str, float]:
    frame, y = datasets.load(table, data_dir)
    X, rows = scale(datasets.prepare(frame)), np.random.default_rng(seed).permutation(len(y))[:POOL]
    known, pool = rows[:FIRST], rows[FIRST:]
    for _ in range(ROUNDS):
        pool = pool[np.argsort(-METHODS[method](X[known], y[known], X[pool]), kind="stable")]
        known, pool = np.r_[known, pool[:BATCH]], pool[BATCH:]
    return {"regret": (y[rows].max() - y[known].max()) / y.std()}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "experiments.jsonl")
    for table in TABLES:
        for seed in range(4):
            for method in METHODS:
                records.run(partial(measure, args.data_dir), table=table, seed=seed, method=method)
    found = records.frame().pivot_table("regret", "table", "method")
    show("How far the best found is from the best, in standard deviations", found)


if __name__ == "__main__":
    main()
