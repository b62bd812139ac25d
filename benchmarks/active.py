"""Does labelling the least familiar rows teach a model more than labelling random ones?"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import LEVELS, crps
from sqr_oc import OrthonormalCertificateDetector, SQRRegressor

TABLES = ("concrete", "power", "energy", "kin8nm", "california_housing", "computers")
FIRST, BATCH, ROUNDS, POOL = 60, 20, 7, 2000


def measure(data_dir: Path, table: str, seed: int, choice: str) -> dict[str, float]:
    X, y = datasets.load(table, data_dir)
    test, pool = np.split(np.random.default_rng(seed).permutation(len(y)), [min(len(y) // 4, POOL)])
    known, pool = pool[:FIRST], pool[FIRST:POOL]
    for _ in range(ROUNDS):
        if choice == "unfamiliar":
            detector = OrthonormalCertificateDetector(random_state=seed).fit(X.iloc[known])
            pool = pool[np.argsort(detector.score_samples(X.iloc[pool]))]
        known, pool = np.r_[known, pool[:BATCH]], pool[BATCH:]
    model = SQRRegressor(effort="fast", random_state=seed).fit(X.iloc[known], y[known])
    return {"crps": crps(y[test], model.predict(X.iloc[test], LEVELS))}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "active.jsonl")
    for table in TABLES:
        for seed in range(3):
            for choice in ["random", "unfamiliar"]:
                records.run(partial(measure, args.data_dir), table=table, seed=seed, choice=choice)
    means = records.frame().pivot_table("crps", "table", "choice")
    show("CRPS at 200 labels, over random choice's", means["unfamiliar"] / means["random"])


if __name__ == "__main__":
    main()
