"""Ways to get rows out of a saved model. Each reads only the tree of plain state in the file.

`PYTHONPATH=<a checkout of 0.3.0> python tests/saved/rebuilding.py` made `format_3_leaks.joblib`.
"""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from sqr_oc import OrthonormalCertificateDetector, SQRClassifier, SQRRegressor


def patients(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal([4e4, 1980, 75], [1.5e4, 15, 12], (n, 3))
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, np.sin(2 * z[:, 0]) + z[:, 1] + 0.3 * rng.normal(size=n)


def people():
    """Sixty of them, with eight rows each and no id."""
    rng, who = np.random.default_rng(1), np.repeat(np.arange(60), 8)
    measurements = patients(60, 1)[0]
    X = np.c_[measurements[who], rng.random(480)]
    return X, rng.normal(size=60)[who] + X[:, 3] + 0.2 * rng.normal(size=480), measurements


def notes():
    """The last row is entered three times."""
    rng, words = (
        np.random.default_rng(0),
        ["cough", "fever", "rash", "since", "for", "two", "days", "weeks", "mild"],
    )
    texts = [" ".join(rng.choice(words, 7)) for _ in range(60)] + ["zanzibar mild cough"] * 3
    return pd.DataFrame({"note": texts}), np.r_[rng.normal(size=60), 1, 1, 1]


def files():
    """The states of default models, but for settings that only save time or space."""
    X, y = patients(30)
    small = {"random_state": 0, "hidden_layer_sizes": (8,), "n_members": 2}
    models = {
        "regressor": SQRRegressor(**small).fit(X, y),
        "classifier": SQRClassifier(**small).fit(X, y > 0),
        "detector": OrthonormalCertificateDetector(random_state=0).fit(X),
        "people": SQRRegressor(**small, effort="fast").fit(*people()[:2]),
        "notes": OrthonormalCertificateDetector(random_state=0).fit(notes()[0]),
    }
    return {name: state_of(model) for name, model in models.items()}


def state_of(model):
    return pickle.loads(pickle.dumps(model.__getstate__()))


def parts(tree, seen=None):
    """Every `(tag, fields)` in a state, and in those of the estimators within it."""
    seen = {} if seen is None else seen
    if id(tree) in seen:
        return
    seen[id(tree)] = tree
    if isinstance(tree, dict) and tree.keys() == {"tag", "version", "fields"}:
        yield tree["tag"], tree["fields"]
    if type(tree).__module__.startswith("sqr_oc"):
        tree = tree.__getstate__()
    for one in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list | tuple) else ()
    ):
        yield from parts(one, seen)


def first(state, *tags):
    return next(fields for tag, fields in parts(state) if tag in tags)


def standardised(state, X):
    records = [one["fields"] for one in first(state, "columns")["records"]]
    return (X - [one["centre"] for one in records]) / [one["scale"] for one in records]


def null_space_rows(state, n, n_starts=400):
    """Gauss-Newton for the zeros of the certificates with the least variance, in standard units."""
    hinges, form = (
        first(state, "hinges"),
        first(state, "packed_certificates", "linear_certificates"),
    )
    W, b = hinges["directions"].astype(float), hinges["offsets"]
    if "triangle" in form:
        root = np.zeros((len(form["mean"]),) * 2)
        root[np.tri(len(root), dtype=bool)] = form["triangle"]
        axes = np.linalg.eigh(root @ root.T)[1]
    else:
        axes = form["components"].T
    null = axes[:, : len(axes) - n]
    z = np.random.default_rng(0).normal(0, 1.2, (n_starts, len(W)))
    for _ in range(40):
        planes = z @ W + b
        residuals = (np.c_[z, planes.clip(min=0)] - form["mean"]) @ null
        slopes = null[: len(W)] + (W * (planes > 0)[:, None]) @ null[len(W) :]
        gram = slopes @ slopes.swapaxes(1, 2) + 1e-9 * np.eye(len(W))
        z -= np.linalg.solve(gram, slopes @ residuals[..., None])[..., 0].clip(-1, 1)
    return z


def share_rebuilt(state, X, within=0.02):
    """Of the rows: those with a solution within so many standard deviations in every column."""
    found = null_space_rows(state, len(X))
    return np.mean(cdist(standardised(state, X), found, "chebyshev").min(axis=1) < within)


def share_on_a_hinge(state, X):
    hinges = first(state, "hinges")
    planes = standardised(state, X) @ hinges["directions"].astype(float) + hinges["offsets"]
    return np.mean(np.abs(planes).min(axis=1) < 1e-9)


def targets_of_the_process(state, X):
    """Up to their scale, for someone who knows the rows' cells, from a file of format 3."""
    process = max(
        (fields for tag, fields in parts(state) if tag == "gaussian_process"),
        key=lambda fields: len(fields["points"]),
    )
    U = (standardised(state, X) - process["centre"]) * process["scales"]
    r = np.sqrt(5) * cdist(U, process["points"])
    basis = np.c_[U, np.ones(len(U)), (1 + r + r * r / 3) * np.exp(-r)]
    # weights = factor factor' basis' (y / noise), with the factor's first half undone.
    whitened = np.linalg.solve(process["factor"], process["weights"][:, 0])
    return np.linalg.lstsq((basis @ process["factor"]).T, whitened, rcond=None)[0]


def targets_of_the_expert(model, X):
    """The same from today's file: the least targets that give its weights, for the best ridge."""
    output = model._fitted.outputs[0]
    process = output.model.parts[output.model.names.index("gaussian_process")]
    [expert], features = process.experts, output.predictor.encoder.transform(X)

    def kernel(U):
        r = cdist(U, expert.points)
        return (1 + process.roughness + r + r * r / 3) * np.exp(-r)

    # At the posterior mean, the basis times the residuals is the ridge times the prior's weights.
    basis = kernel(features[:, process.inputs] @ process.metric)
    residuals = np.linalg.lstsq(basis.T, kernel(expert.points) @ expert.weights, rcond=None)[0]
    return np.c_[process.values(features), residuals, np.ones(len(X))]


def numbers_in(fields):
    """Those of a part's own fields, but for small whole ones, which are counts and positions."""

    def flat(value):
        if isinstance(value, list | tuple):
            return np.concatenate([[], *map(flat, value)])
        is_number = (
            isinstance(value, float | np.floating)
            or getattr(value, "dtype", np.dtype(bool)).kind == "f"
        )
        return np.ravel(value) if is_number else []

    found = flat(list(fields.values()))
    return found[np.isfinite(found)]


def count_stored(numbers, values, tolerance=1e-9):
    """How many of these values are among the numbers."""
    numbers, values = np.sort(numbers), np.unique(values)
    low, high = (
        numbers.searchsorted(values + side * tolerance * np.abs(values)) for side in (-1, 1)
    )
    return int(np.count_nonzero(high > low))


def share_stored(state, values, tolerance=1e-9):
    numbers = np.concatenate([numbers_in(fields) for _, fields in parts(state)])
    return count_stored(numbers, values, tolerance) / len(np.unique(values))


if __name__ == "__main__":
    joblib.dump(files(), Path(__file__).with_name("format_3_leaks.joblib"), compress=9)
