"""Is every kind of answer right, where the truth is known?

Each figure is the model's over the truth's, unless its name says otherwise. `missed_0.99` is how
often the 99% interval misses, over 1%.
"""

import warnings
from itertools import product

import torch

from benchmarks.common.records import Records, parser, show
from benchmarks.common.truths import TRUTHS, judge, mean_is_right
from sqr_oc import SQRRegressor, TransformedQuantileRegressor
from sqr_oc.exceptions import CalibrationWarning

POSITIVE = ("very_skewed", "heavy_above", "bounded")


def measure(truth: str, n: int, uneven: bool, log: bool, seed: int) -> dict[str, float]:
    model = SQRRegressor(random_state=seed)
    found = judge(TransformedQuantileRegressor(model) if log else model, truth, n, uneven, seed)
    return found | {"mean_is_right": mean_is_right(found)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rows", type=int, nargs="+", default=[200, 2000, 20_000])
    options.add_argument("--truths", nargs="+", default=list(TRUTHS))
    options.add_argument("--seeds", type=int, default=1)
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore", CalibrationWarning)
    records = Records(args.results / "truths.jsonl")
    for n, truth, uneven, seed in product(args.rows, args.truths, (False, True), range(args.seeds)):
        for log in (False, True) if truth in POSITIVE else (False,):
            records.run(measure, truth=truth, n=n, uneven=uneven, log=log, seed=seed)
    frame = records.frame().drop(columns="seed")
    show("By cell", frame.groupby(["n", "truth", "log", "uneven"]).mean())
    frame = frame.drop(columns=["truth", "log", "uneven"])
    show("Median of the cells", frame.groupby("n").median())
    show("Share of the cells whose mean is right", frame.groupby("n")["mean_is_right"].mean())


if __name__ == "__main__":
    main()
