"""How sharp and how well calibrated are the defaults on real tables, beside the peers?"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.common import datasets, peers
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import LEVELS, crps, interval_scores

REFERENCE = ["quantile_forest", "catboost", "lightgbm", "ngboost"]
METHODS = {name: getattr(peers, name) for name in [*REFERENCE, "mapie"]} | {
    "sqr_oc": peers.sqr_oc,
    "sqr_oc_single": partial(peers.sqr_oc, n_members=1),
}
SMALL = 2000


def measure(data_dir: Path, threads: int, table: str, method: str, seed: int) -> dict[str, float]:
    frame, y = datasets.load(table, data_dir)
    X = frame if method.endswith("_raw") else datasets.prepare(frame)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.1, random_state=seed)
    quantiles = METHODS[method.removesuffix("_raw")](X, y, LEVELS, seed, threads)(X_test)
    return {
        "crps": crps(y_test, quantiles) if quantiles.shape[1] == len(LEVELS) else np.nan,
        "crossing": np.mean((np.diff(quantiles) < 0).any(axis=1)),
        **interval_scores(y_test, quantiles.min(axis=1), quantiles.max(axis=1)),
    }


def report(runs: pd.DataFrame) -> None:
    means = runs.groupby(["method", "table"], sort=False).mean()
    summary = means[["coverage", "crossing"]].groupby("method", sort=False).mean()
    for score in ["crps", "interval"]:
        by_table = means[score].unstack("method")
        ratios = by_table.div(by_table[REFERENCE].min(axis=1), axis=0)
        summary[f"{score} ratio"] = np.exp(np.log(ratios).mean())
        show(f"{score} over the best peer's", ratios)
    show("Coverage at 95%", runs.pivot_table("coverage", "table", "method"))
    show("Over all tables", summary)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--suite", choices=datasets.SUITES, default="ten")
    options.add_argument(
        "--methods",
        nargs="+",
        default=list(METHODS),
        help="add _raw to ours for the unprepared frame",
    )
    options.add_argument("--seeds", type=int, default=5, help="for the small tables")
    args = options.parse_args()
    records = Records(args.results / "tables.jsonl")
    run = partial(measure, args.data_dir, args.threads)
    for table in datasets.SUITES[args.suite]:
        small = len(datasets.load(table, args.data_dir)[1]) < SMALL
        for method in args.methods:
            for seed in range(args.seeds if small else 1):
                records.run(run, table=table, method=method, seed=seed)
    report(records.frame())


if __name__ == "__main__":
    main()
