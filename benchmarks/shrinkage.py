"""What are the two constants by which the default calibration shrinks a member's errors?

`understatement` is the members' variance on fresh rows over that on held-out rows. `removed` is
the share of a member's squared error that averaging removes on fresh rows.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.model_selection import train_test_split

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRRegressor


def measure(data_dir: Path, table: str) -> dict[str, float]:
    X, fresh, y, y_fresh = train_test_split(*datasets.load(table, data_dir), random_state=0)
    model = SQRRegressor(effort="fast", n_members=5, random_state=0).fit(X[:5000], y[:5000])
    fitted, [output] = model._fitted, model._fitted.outputs

    def medians(rows: object) -> np.ndarray:
        values = output.model.member_values(fitted.encoder.transform(model._cells(rows)))
        return values[..., values.shape[-1] // 2]

    # Five members hold out each training row once.
    held, new = medians(X[:5000]), medians(fresh)
    errors = (new - output.target.encode(y_fresh).middle) ** 2
    spread = new.var(axis=0).mean()
    return {"understatement": spread / held.var(axis=0).mean(), "removed": spread / errors.mean()}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    records = Records(args.results / "shrinkage.jsonl")
    for table in datasets.TEN:
        records.run(partial(measure, args.data_dir), table=table)
    show("By table", records.frame().set_index("table"))


if __name__ == "__main__":
    main()
