"""Save the fixture of a new format version: `python -m tests.saved.make_fixture`.

A fixture that a release has made is never made again. It holds no scikit-learn estimator and no
frame, so it does not depend on those libraries' versions.
"""

from pathlib import Path

import joblib
import numpy as np

from sqr_oc import OrthonormalCertificateDetector, TransformedQuantileRegressor
from sqr_oc._estimators.base import FORMAT_VERSION
from tests.helpers import ESTIMATORS, answers, fit, numbers, quick


def table(n, seed):
    """An object array with gaps and a column of labels."""
    X, y = numbers(n, seed)
    X[::7, 1] = np.nan
    return np.c_[X[:, :2].astype(object), np.where(X[:, 2] > 0, "a", "b").astype(object)], y


def main():
    X, y = table(24, 0)
    models = {name: fit(name, X, y) for name in ESTIMATORS}
    models["level_input"] = fit("sqr", X, y, head="level_input")
    models["counts"] = TransformedQuantileRegressor(quick(), target_bounds=(1, 9)).fit(
        X, np.round(y / 4)
    )
    models["conformal"] = quick(target_bounds=(0, None)).fit(X, y).conformalize(*table(30, 1))
    models["adaptive"].update(*table(30, 1))
    for method in ["bottom", "trained", "nonlinear"]:
        models[method] = OrthonormalCertificateDetector(method=method, n_certificates=2).fit(X)
    rows, _ = table(8, 2)
    saved = {name: (model, rows, answers(model, rows)) for name, model in models.items()}

    X, y = table(40, 0)
    X[:, 2] = [f"shop {i}" for i in range(40)]
    shops = quick().fit(X, y)
    saved["many_categories"] = shops, X[:8], answers(shops, X[:8])
    with open(Path(__file__).with_name(f"format_{FORMAT_VERSION}.joblib"), "xb") as file:
        joblib.dump(saved, file, compress=("xz", 9))


if __name__ == "__main__":
    main()
