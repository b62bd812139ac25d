"""How well do certificates tell shifted rows of real tables from fresh ones?"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import OrthonormalCertificateDetector, SQRRegressor

SUITES = {
    "reported": ("concrete", "power", "wine", "energy", "boston", "california_housing"),
    "tuning": ("bike_sharing", "kin8nm", "computers", "hitters", "diabetes", "net_assets"),
}
SHIFTS = ("top", "middle", "cluster", "permuted", "cell")
MAX_ROWS = 3000

Score = Callable[[np.ndarray], np.ndarray]


def nearest_neighbour(X: np.ndarray) -> Score:
    neighbours = NearestNeighbors(n_neighbors=1).fit(X)
    return lambda rows: -neighbours.kneighbors(rows)[0][:, 0]


def fit(method: str, X: np.ndarray, y: np.ndarray, seed: int) -> Score:
    """A score that is higher on familiar rows. The peers get standardised columns."""
    if method == "detector":
        return OrthonormalCertificateDetector(random_state=seed).fit(X).score_samples
    if method == "regressor":
        # Its certificates do not depend on its weights, so one epoch is enough.
        return SQRRegressor(max_iter=1, effort="fast", random_state=seed).fit(X, y).score_samples
    scale = StandardScaler().fit(X).transform
    score = {
        "1-NN": nearest_neighbour,
        "LOF": lambda X: LocalOutlierFactor(novelty=True).fit(X).score_samples,
        "IsolationForest": lambda X: IsolationForest(random_state=seed).fit(X).score_samples,
    }[method](scale(X))
    return lambda rows: score(scale(rows))


def corrupt(X: np.ndarray, shift: str, rng: np.random.Generator) -> np.ndarray:
    if shift == "permuted":
        return rng.permuted(X, axis=0)
    # A zero times 1,000 is no corruption, so each row's cell is one of its others.
    cells = np.argmax(rng.random(X.shape) * (X != 0), axis=1)
    return X * np.where(np.arange(X.shape[1]) == cells[:, None], 1000, 1)


def held_out(X: np.ndarray, shift: str, rng: np.random.Generator) -> np.ndarray:
    """The rows that a shift keeps from training."""
    if shift == "cluster":
        clusters = KMeans(5, n_init=3, random_state=0).fit_predict(
            StandardScaler().fit_transform(X)
        )
        return clusters == rng.choice(np.flatnonzero(np.bincount(clusters) >= 20))
    distinct = np.array([len(np.unique(column)) for column in X.T])
    column = X[:, rng.choice(np.flatnonzero(distinct >= min(20, distinct.max())))]
    low, high = np.quantile(column, [0.85, 1] if shift == "top" else [0.4, 0.6])
    return (low <= column) & (column <= high)


def sample(data_dir: Path, table: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    frame, y = datasets.load(table, data_dir)
    rows = rng.permutation(len(y))[:MAX_ROWS]
    return datasets.prepare(frame)[rows], y[rows]


def shifted(data_dir: Path, table: str, shift: str, seed: int, method: str) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    X, y = sample(data_dir, table, rng)
    corrupting = shift in ("permuted", "cell")
    out = np.zeros(len(X), bool) if corrupting else held_out(X, shift, rng)
    fresh, train = np.split(np.flatnonzero(~out), [np.sum(~out) // 4])
    unfamiliar = corrupt(X[fresh], shift, rng) if corrupting else X[out]
    scores = fit(method, X[train], y[train], seed)(np.r_[X[fresh], unfamiliar])
    return {"auc": roc_auc_score(np.arange(len(scores)) < len(fresh), scores)}


def planted(data_dir: Path, table: str, shift: str, seed: int, method: str) -> dict[str, float]:
    """5% of the training rows are corrupted, and each method flags 5% of those same rows."""
    rng = np.random.default_rng(seed)
    X, _ = sample(data_dir, table, rng)
    bad = np.arange(len(X)) < len(X) // 20
    X[bad] = corrupt(X, shift, rng)[bad]
    if method == "LOF":
        model = LocalOutlierFactor(contamination=0.05)
        labels = model.fit_predict(StandardScaler().fit_transform(X))
        scores = model.negative_outlier_factor_
    else:
        detector = OrthonormalCertificateDetector(random_state=seed)
        labels, scores = detector.fit_predict(X), detector.score_samples(X)
    return {"auc": roc_auc_score(~bad, scores), "found": np.mean(labels[bad] == -1)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--suite", choices=SUITES, default="reported")
    options.add_argument(
        "--methods", nargs="+", default=["detector", "regressor", "1-NN", "LOF", "IsolationForest"]
    )
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    shifts, plants = (Records(args.results / f"{name}.jsonl") for name in ("shifts", "planted"))
    for table in SUITES[args.suite]:
        for shift in SHIFTS:
            for seed in range(3):
                key = {"table": table, "shift": shift, "seed": seed}
                for method in args.methods:
                    shifts.run(partial(shifted, args.data_dir), **key, method=method)
                for method in ["detector", "LOF"] if shift in ("permuted", "cell") else []:
                    plants.run(partial(planted, args.data_dir), **key, method=method)
    show("ROC AUC", shifts.frame().pivot_table("auc", "method", "shift", margins=True, sort=False))
    show(
        "Planted rows",
        plants.frame().pivot_table(["auc", "found"], "method", "shift", margins=True),
    )


if __name__ == "__main__":
    main()
