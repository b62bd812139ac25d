"""How good are the means of counts over unequal exposures, by the Poisson deviance?"""

import warnings

import numpy as np
import torch
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import scale

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRRegressor

TRAFFIC = ["spirits", "unemp", "income", "beertax", "drinkage", "dry", "youngdrivers", "miles"]
# table: the count, the exposure, and the other columns if not all
TABLES = {
    "MASS/Insurance": ("Claims", "Holders", None),
    "AER/ShipAccidents": ("incidents", "service", None),
    "AER/Fatalities": ("fatal", "pop", TRAFFIC),
    "survival/colon": ("status", "time", ["rx", "sex", "age", "obstruct", "nodes", "extent"]),
}


def ours(X, y, exposure, train):
    X = X.assign(exposure=exposure)
    model = SQRRegressor(exposure_column="exposure", random_state=0).fit(X.iloc[train], y[train])
    return model.predict_distribution(X).mean()


def glm(X, y, exposure, train):
    rows, grid = scale(datasets.prepare(X)), {"alpha": np.geomspace(1e-4, 1, 5)}
    unit = y[train].sum() / exposure[train].sum()
    search = GridSearchCV(
        PoissonRegressor(max_iter=500), grid, cv=KFold(4, shuffle=True, random_state=0)
    )
    search.fit(rows[train], (y / exposure / unit)[train], sample_weight=exposure[train])
    return search.predict(rows) * exposure * unit


def measure(table: str, method: str) -> dict[str, float]:
    count, exposure, columns = TABLES[table]
    frame = datasets.r_table(*table.split("/")).query(f"{exposure} > 0")
    frame = frame.query("etype == 2") if "etype" in frame else frame  # one row a patient
    X, y = (
        frame[columns] if columns else frame.drop(columns=[count, exposure]),
        frame[count].to_numpy(float),
    )
    means = np.empty(len(y))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        means[test] = {"sqr_oc": ours, "glm": glm}[method](X, y, frame[exposure].to_numpy(), train)[
            test
        ]
    return {"deviance": mean_poisson_deviance(y, means), "total": means.sum() / y.sum()}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "exposure.jsonl")
    for table in TABLES:
        for method in ("sqr_oc", "glm"):
            records.run(measure, table=table, method=method)
    show("Over five folds", records.frame().pivot_table(["deviance", "total"], "table", "method"))


if __name__ == "__main__":
    main()
