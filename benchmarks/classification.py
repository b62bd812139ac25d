"""How good are the classifier's probabilities, and how small its sets, on real tables?"""

import warnings

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRClassifier

LEVEL = 0.9
TABLES = {
    "modeldata/credit_data": "Status",
    "modeldata/attrition": "Attrition",
    "ISLR/Default": "default",
    "carData/Womenlf": "partic",
    "carData/WVS": "poverty",
    "AER/BankWages": "job",
    "Ecdat/Fishing": "mode",
    "ISLR/Wage": "education",
}
RESTATED = ["price", "catch"]  # in Fishing, those of the chosen mode


def ours(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = SQRClassifier(random_state=0).fit(X.iloc[train], y[train])
    return model.predict_proba(X), model.predict_set(X, LEVEL)


def logistic(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, None]:
    rows = datasets.prepare(X)
    model = LogisticRegressionCV(Cs=5, max_iter=300, scoring="neg_log_loss")
    return make_pipeline(StandardScaler(), model).fit(rows[train], y[train]).predict_proba(
        rows
    ), None


def catboost(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stopped on a fifth of the rows and refitted on all. MAPIE makes its sets, on five folds."""
    from catboost import CatBoostClassifier
    from mapie.classification import CrossConformalClassifier

    rows, (held, rest) = datasets.prepare(X), np.split(train, [len(train) // 5])
    settings = {"learning_rate": 0.06, "depth": 5, "thread_count": 1, "verbose": 0}
    settings |= {"allow_writing_files": False}
    trial = CatBoostClassifier(early_stopping_rounds=50, **settings)
    trial.fit(rows[rest], y[rest], eval_set=(rows[held], y[held]))
    model = CatBoostClassifier(trial.tree_count_, **settings)
    mapie = CrossConformalClassifier(model, LEVEL, "lac", cv=5, random_state=0)
    sets = mapie.fit_conformalize(rows[train], y[train]).predict_set(rows)[1][:, :, 0]
    return model.fit(rows[train], y[train]).predict_proba(rows), sets


METHODS = {"sqr_oc": ours, "logistic": logistic, "catboost": catboost}


def measure(table: str, method: str) -> dict[str, float]:
    X = datasets.r_table(*table.split("/")).drop(columns=RESTATED, errors="ignore")
    _, y = np.unique(X.pop(TABLES[table]), return_inverse=True)
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=0)
    chances, sets = METHODS[method](X, y, train)
    found = {"loss": log_loss(y[test], chances[test])}
    if sets is None:
        return found
    return found | {"coverage": sets[test, y[test]].mean(), "size": sets[test].sum(axis=1).mean()}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "classes.jsonl")
    for table in TABLES:
        for method in METHODS:
            records.run(measure, table=table, method=method)
    for score in ("loss", "coverage", "size"):
        show(score, records.frame().pivot_table(score, "table", "method", sort=False))


if __name__ == "__main__":
    main()
