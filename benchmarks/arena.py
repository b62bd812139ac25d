"""Where does the mean's RMSE stand on TabArena's leaderboard (Erickson et al., 2025)?

The tables and their first splits are rebuilt from TabArena's recipe. Its results are read from
`--leaderboard`, a CSV file with the columns table, method and rmse.
"""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRRegressor

# How often TabArena's curators shuffled each table, with pandas' seed 42.
SHUFFLES = dict.fromkeys(["airfoil", "concrete", "wine"], 2)
SHUFFLES |= dict.fromkeys(["insurance", "houses", "protein", "diamonds"], 1)
METHODS = {
    "auto": {},
    "auto, store_rows": {"store_rows": True},
    "best, store_rows": {"effort": "best", "store_rows": True},
}


def load(table: str, data_dir: Path) -> tuple[pd.DataFrame, np.ndarray]:
    if table == "houses":
        X, y = datasets.load("california_housing", data_dir)
        return X.drop(columns="ocean_proximity"), np.log(y)
    if table in ("concrete", "diamonds"):
        return datasets.load(table, data_dir)
    if table == "protein":
        frame = pd.DataFrame(np.loadtxt(data_dir / "uci" / "protein.txt")).add_prefix("x")
    else:
        frame = pd.read_csv(data_dir / "arena" / f"{table}.csv.gz")
    y = frame.pop("quality" if table == "wine" else frame.columns[-1])
    return frame, y.to_numpy(float)


def java_draws(bounds: range) -> Iterator[int]:
    """`new java.util.Random(0).nextInt(bound)` for each bound, as its documentation defines it."""
    multiplier = seed = 25214903917

    def next_31_bits() -> int:
        nonlocal seed
        seed = (seed * multiplier + 0xB) & (1 << 48) - 1
        return seed >> 48 - 31

    for bound in bounds:
        if bound & -bound == bound:
            yield bound * next_31_bits() >> 31
        else:
            limit = (1 << 31) // bound * bound
            yield next(bits for bits in iter(next_31_bits, None) if bits < limit) % bound


def first_fold(table: str, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the training rows and the test rows in OpenML's first of three folds."""
    rows = pd.Series(range(n))
    for _ in range(SHUFFLES[table]):
        rows = rows.sample(frac=1, random_state=42)
    order = rows.to_numpy(copy=True)
    for last, other in zip(range(n - 1, 0, -1), java_draws(range(n, 1, -1)), strict=True):
        order[[last, other]] = order[[other, last]]
    test, *others = np.array_split(order, 3)
    return np.concatenate(others), test


def measure(data_dir: Path, table: str, method: str) -> dict[str, float]:
    X, y = load(table, data_dir)
    train, test = first_fold(table, len(y))
    start = time.process_time()
    model = SQRRegressor(random_state=0, **METHODS[method]).fit(X.iloc[train], y[train])
    errors = model.predict_distribution(X.iloc[test]).mean() - y[test]
    return {"rmse": np.sqrt(np.mean(errors**2)), "seconds": time.process_time() - start}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--leaderboard", type=Path, default=Path("data/arena/leaderboard.csv"))
    options.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = options.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    published = pd.read_csv(args.leaderboard).pivot_table("rmse", "table", "method")
    records = Records(args.results / "arena.jsonl")
    for method in args.methods:
        for table in SHUFFLES:
            records.run(partial(measure, args.data_dir), table=table, method=method)
    runs, published = records.frame(), published.loc[list(SHUFFLES)]
    leader = published[np.log(published).mean().idxmin()]
    ours, theirs = (
        found.div(leader, axis=0)
        for found in (runs.pivot_table("rmse", "table", "method"), published)
    )
    means, others = (np.exp(np.log(ratios).mean()) for ratios in (ours, theirs))
    show(f"RMSE over that of {leader.name}", ours)
    places = 1 + others.sort_values().searchsorted(means)
    seconds = runs.groupby("method")["seconds"].sum()
    summary = pd.DataFrame({"ratio": means, "place": places, "seconds": seconds})
    show(f"Among {len(others)} published methods", summary)
    show("The best of those", others.nsmallest(16))


if __name__ == "__main__":
    main()
