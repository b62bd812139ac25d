"""Small models and generated tables that the tests share."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from sqr_oc import (
    AdaptiveIntervalRegressor,
    GaussianRegressor,
    OrthonormalCertificateDetector,
    SQRClassifier,
    SQRRegressor,
    TransformedQuantileRegressor,
)

ROOT = Path(__file__).parents[1]
QUICK = {
    "hidden_layer_sizes": (16, 16),
    "effort": "fast",
    "n_members": 2,
    "max_iter": 10,
    "batch_size": 100,
}


def quick(kind=SQRRegressor, **settings):
    return kind(**QUICK | {"random_state": 0} | settings)


REGRESSORS = {
    "sqr": quick,
    "gaussian": lambda **s: quick(GaussianRegressor, **s),
    "transformed": lambda **s: TransformedQuantileRegressor(quick(**s)),
    "adaptive": lambda **s: AdaptiveIntervalRegressor(quick(**s)),
}
SUPERVISED = REGRESSORS | {"classifier": lambda **s: quick(SQRClassifier, **s)}
ESTIMATORS = SUPERVISED | {
    "detector": lambda **s: OrthonormalCertificateDetector(**{"random_state": 0} | s),
    "detector_on_regressor": lambda **s: OrthonormalCertificateDetector(quick(**s), random_state=0),
}


def every_member_kept():
    """A context, or a decorator, under which a blend keeps the members that do not help."""
    never = {"_CHANCE": -1e3, "EARLY_REJECTION_ROWS": np.inf, "_pruned": lambda stack, _: stack}
    return patch.multiple("sqr_oc._ensemble.stacking", **never)


def numbers(n, seed=0):
    """Four columns, two of them related, and a positive target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    X[:, 3] = X[:, 2] + 0.3 * X[:, 3]
    return X, 12 + 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=n)


def mixed(n, seed=0):
    """A frame with every kind of column, each of which moves the target."""
    rng = np.random.default_rng(seed)
    size, rooms, garden = rng.normal(size=n), rng.integers(1, 5, n), rng.random(n) < 0.5
    town, grade = rng.integers(3, size=n), rng.integers(2, size=n)
    gap = rng.random(n) < 0.2
    frame = pd.DataFrame(
        {
            "size": size,
            "town": np.array(["Ayr", "Bath", "Cork"])[town],
            "grade": pd.Categorical(np.array([7, 3])[grade]),
            "garden": garden,
            "rooms": pd.array(np.where(gap, None, rooms), dtype="Int64"),
            "note": pd.array(np.where(rng.random(n) < 0.1, None, "plain"), dtype="string"),
        },
        index=np.arange(n)[::-1] * 2,
    )
    y = 10 + size + 2 * (town == 1) + grade + garden + np.where(gap, 3, rooms / 2)
    return frame, y + 0.2 * rng.normal(size=n)


def rules(n, seed=0):
    """A price list: exact steps, which suit trees."""
    rng = np.random.default_rng(seed)
    X = 2 * rng.integers(48, size=(n, 4)).astype(float)
    y = 2 * (X[:, 0] // 17) + 6 * (X[:, 1] > 33) * (1 + (X[:, 2] > 70)) + 3 * (X[:, 3] % 50 > 20)
    return X, 10 + y + 0.05 * rng.normal(size=n)


def target_for(name, y):
    return (y > 12).astype(int) if name == "classifier" else y


def fit(name, X, y, **settings):
    return ESTIMATORS[name](**settings).fit(X, target_for(name, y))


def answers(model, X):
    """Every numeric answer that the model gives, side by side."""
    parts = [model.score_samples(X), model.p_values(X)]
    if hasattr(model, "predict_proba"):
        parts.append(model.predict_proba(X))
    if hasattr(model, "predict_distribution"):
        distribution = model.predict_distribution(X)
        parts += [distribution.ppf([0.1, 0.5, 0.9]), distribution.mean()]
    return np.column_stack(parts)


def run_python(code, *arguments):
    """Run code in a new process, and give what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout
