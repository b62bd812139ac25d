"""The paper's Table 1: coverage, and width over the range of y, on eight tables."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from benchmarks.rivals import networks, trees
from sqr_oc import SQRRegressor

RIVALS = dict.fromkeys(["ConditionalGaussian", "Dropout", "QualityDriven"], networks.candidates)
RIVALS |= dict.fromkeys(["GradientBoosting", "QuantileForest"], trees.candidates)
# The SQR column of Tagasovska and Lopez-Paz (2019), in the order of `datasets.PAPER`.
PRINTED = {
    "coverage 0.95": [0.94, 0.93, 0.93, 0.93, 0.95, 0.94, 0.92, 0.93],
    "width 0.95": [0.31, 0.18, 0.45, 0.06, 0.12, 0.08, 0.36, 0.23],
}


def rival(method: str, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
    """The narrowest setting that covers at least 92.5% of validation rows, or the nearest to it."""
    scale, mean, std = StandardScaler().fit(X).transform, y.mean(), y.std()
    X, X_val, y, y_val = train_test_split(
        scale(X), (y - mean) / std, test_size=1 / 9, random_state=seed
    )
    found = RIVALS[method](method, X, y, np.r_[X_val, scale(X_test)], 0.95, seed)
    low, high = found[:, : len(y_val)].transpose(2, 0, 1)
    shortfall = np.maximum(0.925 - np.mean((low <= y_val) & (y_val <= high), axis=1), 0)
    best = np.lexsort([(high - low).mean(axis=1), shortfall])[0]
    return mean + std * found[best, len(y_val) :]


def measure(data_dir: Path, table: str, method: str, seed: int) -> dict[str, float]:
    frame, y = datasets.load(table, data_dir)
    span = np.ptp(y)
    X, X_test, y, y_test = train_test_split(frame.to_numpy(), y, test_size=0.1, random_state=seed)
    if method == "sqr_oc":
        distribution = SQRRegressor(random_state=seed).fit(X, y).predict_distribution(X_test)
        intervals = {level: distribution.interval(level) for level in (0.9, 0.95, 0.99)}
    else:
        intervals = {0.95: rival(method, X, y, X_test, seed)}
    scores = {}
    for level, (low, high) in ((level, ends.T) for level, ends in intervals.items()):
        # Standardising rounds y, which must not make a rival miss a tied value.
        inside = (low - 1e-9 * span <= y_test) & (y_test <= high + 1e-9 * span)
        scores |= {f"coverage {level}": inside.mean(), f"width {level}": np.mean(high - low) / span}
    return scores


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", default=["sqr_oc", *RIVALS])
    options.add_argument("--tables", nargs="+", default=datasets.PAPER)
    options.add_argument("--seeds", type=int, default=20, help="the rivals get at most 5")
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    records = Records(args.results / "table1.jsonl")
    for seed in range(args.seeds):
        for table in args.tables:
            for method in args.methods if seed < 5 else {"sqr_oc"} & set(args.methods):
                records.run(partial(measure, args.data_dir), table=table, method=method, seed=seed)
    printed = pd.DataFrame({"table": datasets.PAPER, "method": "paper's SQR", **PRINTED})
    runs = pd.concat([records.frame().drop(columns="seed"), printed])
    for score in runs.columns[2:]:
        show(score, runs.pivot_table(score, "table", "method", sort=False))


if __name__ == "__main__":
    main()
