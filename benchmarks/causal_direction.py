"""How often does `causal_direction` name the cause, with the columns swapped at random?"""

from functools import partial
from itertools import islice

import numpy as np
import torch

from benchmarks.common import pairs
from benchmarks.common.field_pairs import field_pairs
from benchmarks.common.records import Records, parser, show
from sqr_oc.causal import causal_direction


def measure(pair: pairs.Pair, family: str, number: int) -> dict[str, float]:
    cause, effect, weight = pair
    swap = np.random.default_rng(number).random() < 0.5
    score = causal_direction(*((effect, cause) if swap else (cause, effect)), number).score
    return {"right": float(score < 0 if swap else score > 0), "weight": weight}


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--tuning", "--generated", action="store_true", help="use the generated and field pairs"
    )
    options.add_argument("--pairs", type=int, default=100, help="from each synthetic family")
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    records = Records(args.results / "causal_direction.jsonl")
    if args.tuning:
        families = {name: pairs.generated(name) for name in pairs.GENERATED}
        families["field"] = field_pairs()
    else:
        families = {name: pairs.published(name, args.data_dir) for name in pairs.PUBLISHED}
    for family, found in families.items():
        for number, pair in enumerate(islice(found, None if family == "tuebingen" else args.pairs)):
            records.run(partial(measure, pair), family=family, number=number)
    runs = records.frame().eval("right = right * weight").groupby("family", sort=False)
    show("Weighted accuracy", runs.right.sum() / runs.weight.sum())


if __name__ == "__main__":
    main()
