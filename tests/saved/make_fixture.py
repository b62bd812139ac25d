"""Save the fixtures of a new format version: `python -m tests.saved.make_fixture`.

A fixture that a release has made is never made again. `format_N` holds no scikit-learn estimator
and no frame, so it does not depend on those libraries' versions. `format_N_wrapped` holds the
classes that are saved only beside another library's, or outside an estimator.
"""

from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

import sqr_oc
from sqr_oc import OrthonormalCertificateDetector as Detector
from sqr_oc import TransformedQuantileRegressor
from sqr_oc._estimators.base import FORMAT_VERSION
from sqr_oc.metrics import make_interval_scorer
from tests.helpers import ESTIMATORS, answers, fit, numbers, quick


def table(n, seed):
    """An object array with gaps and a column of labels."""
    X, y = numbers(n, seed)
    X[::7, 1] = np.nan
    return np.c_[X[:, :2].astype(object), np.where(X[:, 2] > 0, "a", "b").astype(object)], y


def read(law):
    """Every kind of answer that a distribution gives, side by side."""
    return np.c_[law.ppf([0.1, 0.5, 0.9]), law.mean(), law.std(), law.cdf(3), law.logpdf(3)]


def alone():
    X, y = table(24, 0)
    models = {name: fit(name, X, y) for name in ESTIMATORS}
    models["level_input"] = fit("sqr", X, y, head="level_input")
    models["counts"] = TransformedQuantileRegressor(quick(), target_bounds=(1, 9)).fit(
        X, np.round(y / 4)
    )
    models["conformal"] = quick(target_bounds=(0, None)).fit(X, y).conformalize(*table(30, 1))
    models["adaptive"].update(*table(30, 1))
    for method in ["bottom", "trained", "nonlinear"]:
        models[method] = Detector(method=method, n_certificates=2).fit(X)
    rows, _ = table(8, 2)
    saved = {name: (model, rows, answers(model, rows)) for name, model in models.items()}

    X, y = table(40, 0)
    X[:, 2] = [f"shop {i}" for i in range(40)]
    shops = quick().fit(X, y)
    return saved | {"many_categories": (shops, X[:8], answers(shops, X[:8]))}


def wrapped():
    (X, y), (fresh, y_fresh) = numbers(24), numbers(8, seed=2)
    # Training rows are among these because a detector scores them as if they were left out.
    rows = np.r_[fresh, X[:4]]
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh()).double()
    negative = FunctionTransformer(np.negative, np.negative)
    models = {
        "warped": TransformedQuantileRegressor(quick(), PowerTransformer(), (1, 30)).fit(X, y),
        "mirrored": TransformedQuantileRegressor(quick(), negative).fit(X, np.round(y / 4)),
        "passthrough": Detector("passthrough", normalize=True).fit(X),
        "pieces": Detector("passthrough").partial_fit(X[:12]).partial_fit(X[12:]),
        "transformer": Detector(StandardScaler()).fit(X),
        "module": Detector(module, layer=["0", "1"]).fit(X),
        "piped_regressor": Detector(make_pipeline(StandardScaler(), quick())).fit(X, y),
        "per_class": Detector("passthrough", per_class=True).fit(X, y > 12),
        "per_named_class": Detector(per_class=True).fit(X, np.where(y > 12, "high", "low")),
    }
    laws = {name: models[name].predict_distribution(rows) for name in ["warped", "mirrored"]}
    laws["log"] = TransformedQuantileRegressor(quick()).fit(X, y).predict_distribution(rows)
    search = GridSearchCV(quick(), {"max_iter": [1, 5]}, scoring=make_interval_scorer(0.5), cv=2)
    search.fit(X, y)
    return {
        "models": {name: (model, rows, answers(model, rows)) for name, model in models.items()},
        "distributions": {name: (law, read(law)) for name, law in laws.items()},
        "search": (search, fresh, y_fresh, search.score(fresh, y_fresh)),
        "intervals": sqr_oc.predict_interval(search, fresh, 0.8),
        "unfitted": [make() for make in ESTIMATORS.values()],
    }


if __name__ == "__main__":
    for suffix, make in [("", alone), ("_wrapped", wrapped)]:
        path = Path(__file__).with_name(f"format_{FORMAT_VERSION}{suffix}.joblib")
        if not path.exists():
            joblib.dump(make(), path, compress=("xz", 9))
