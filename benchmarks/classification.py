"""How good are the classifier's probabilities on real tables, by the log loss?"""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRClassifier

TABLES = {
    "modeldata/mlc_churn": "churn",
    "modeldata/credit_data": "Status",
    "modeldata/attrition": "Attrition",
    "ISLR/Default": "default",
    "ISLR/Caravan": "Purchase",
}


def ours(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    return SQRClassifier(random_state=0).fit(X.iloc[train], y[train]).predict_proba(X)


def logistic(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    rows, model = (
        datasets.prepare(X),
        LogisticRegressionCV(Cs=5, max_iter=300, scoring="neg_log_loss"),
    )
    return make_pipeline(StandardScaler(), model).fit(rows[train], y[train]).predict_proba(rows)


def catboost(X: pd.DataFrame, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """On its own categories, stopped on a fifth of the rows and refitted on all."""
    from catboost import CatBoostClassifier

    text = list(X.select_dtypes(exclude="number").columns)
    X, rows = X.astype(dict.fromkeys(text, str)), np.random.default_rng(0).permutation(train)
    held, rest = np.split(rows, [len(rows) // 5])
    settings = {"cat_features": text, "learning_rate": 0.04, "max_ctr_complexity": 1}
    settings |= {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    trial = CatBoostClassifier(early_stopping_rounds=50, **settings)
    trial.fit(X.iloc[rest], y[rest], eval_set=(X.iloc[held], y[held]))
    model = CatBoostClassifier(trial.tree_count_, **settings)
    return model.fit(X.iloc[train], y[train]).predict_proba(X)


METHODS = {"sqr_oc": ours, "logistic": logistic, "catboost": catboost}


def measure(table: str, method: str) -> dict[str, float]:
    X = datasets.r_table(*table.split("/"))
    _, y = np.unique(X.pop(TABLES[table]), return_inverse=True)
    found = np.empty((len(y), 2))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        found[test] = METHODS[method](X, y, train)[test]
    return {"loss": log_loss(y, found), "rate": found[:, 1].mean() / y.mean()}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    records = Records(args.results / "log_loss.jsonl")
    for table in TABLES:
        for method in METHODS:
            records.run(measure, table=table, method=method)
    loss = records.frame().pivot_table("loss", "table", "method")
    show("Log loss", loss.assign(ratio=loss["sqr_oc"] / loss["catboost"]))
    show("Predicted over observed rate", records.frame().pivot_table("rate", "table", "method"))


if __name__ == "__main__":
    main()
