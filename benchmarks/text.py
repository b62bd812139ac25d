"""What is a column of free text worth, beside dropping it, and beside TF-IDF with CatBoost?"""

import warnings

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict, train_test_split

from benchmarks.common import datasets, tuned
from benchmarks.common.records import Records, parser, show
from benchmarks.common.scores import crps
from benchmarks.tuned import ours

# table: the target, the text, and the other columns
TABLES = {
    "openintro/mariokart": ("total_pr", "title", ["duration", "cond", "ship_pr"]),
    "dslabs/movielens": ("year", "title", ["rating"]),
    "causaldata/scorecard": ("earnings_med", "inst_name", ["state_abbr", "year"]),
}


def catboost(X, y, X_test, text):
    """The text gives a ridge regression's out-of-fold prediction."""
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2)
    old, new = grams.fit_transform(X[text].fillna("")), grams.transform(X_test[text].fillna(""))
    ridge = RidgeCV((0.3, 1, 3, 10), cv=3)
    X = X.assign(**{text: cross_val_predict(ridge, old, y)})
    return tuned.catboost(X, y, X_test.assign(**{text: ridge.fit(old, y).predict(new)}))


METHODS = {
    "sqr_oc": lambda X, y, X_test, _: ours(X, y, X_test),
    "without": lambda X, y, X_test, text: ours(X.drop(columns=text), y, X_test.drop(columns=text)),
    "catboost": catboost,
}


def measure(table: str, method: str) -> dict[str, float]:
    target, text, others = TABLES[table]
    frame = datasets.r_table(*table.split("/")).dropna(subset=target).drop_duplicates(text)
    X, y = frame[[text, *others]], frame[target].to_numpy(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    found = METHODS[method](X[:4000], y[:4000], X_test, text)
    return {"crps": crps(y_test, found)}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    warnings.simplefilter("ignore")
    records = Records(args.results / "text.jsonl")
    for table in TABLES:
        for method in METHODS:
            records.run(measure, table=table, method=method)
    found = records.frame().pivot_table("crps", "table", "method")
    show("CRPS over CatBoost's", found.div(found["catboost"], axis=0))


if __name__ == "__main__":
    main()
