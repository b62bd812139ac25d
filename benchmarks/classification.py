"""How good are the classifier's probabilities on real tables, by the Brier score?"""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import datasets
from benchmarks.common.records import Records, parser, show
from sqr_oc import SQRClassifier

TABLES = {"credit_data": "Status", "mlc_churn": "churn", "attrition": "Attrition"}
METHODS = {
    "sqr_oc": SQRClassifier(random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(early_stopping=True, random_state=0),
}


def measure(table: str, method: str) -> dict[str, float]:
    frame = datasets.r_table("modeldata", table)
    _, y = np.unique(frame.pop(TABLES[table]), return_inverse=True)
    folds = KFold(5, shuffle=True, random_state=0)
    found = cross_val_predict(
        METHODS[method], datasets.prepare(frame), y, cv=folds, method="predict_proba"
    )
    return {"brier": brier_score_loss(y, found[:, 1])}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    records = Records(args.results / "classification.jsonl")
    for table in TABLES:
        for method in METHODS:
            records.run(measure, table=table, method=method)
    brier = records.frame().pivot_table("brier", "table", "method")
    brier["ratio"] = brier.sqr_oc / brier[["logistic", "boosting"]].min(axis=1)
    brier.loc["mean"] = brier.mean()
    show("Brier score, and ours over the better peer's", brier)


if __name__ == "__main__":
    main()
