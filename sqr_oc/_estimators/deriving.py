"""The features that come from X itself, and not from its cells: a base estimator's, and text's."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sqr_oc._data.dataset import Dataset
from sqr_oc._estimators.base_estimator import Base, fit_base
from sqr_oc._estimators.plan import Plan
from sqr_oc._features.text import TextModel, predicted_ranks, text_vectors


class Derived(NamedTuple):
    """The fitted parts, and what each row gets from their like, fitted without it."""

    base: Base | None
    texts: list[TextModel]
    values: np.ndarray | None


def derive(plan: Plan) -> Derived:
    """A batch of `partial_fit` leaves the text models as they are, or starts them unsupervised."""
    data, texts = plan.data, []
    base, centres = fit_base(plan.config.base_estimator, data, plan.targets, plan.splits)
    parts = [] if centres is None else [centres]
    for i, X in enumerate(_vectors(data)):
        model = plan.start.texts[i] if plan.start else TextModel.unsupervised(X, len(plan.targets))
        if plan.batch:
            features = model.features(X)
        else:
            model, features = model.cross_fit(X, plan.coded.middle, data.weights, plan.splits)
        texts.append(model)
        parts.append(features)
    return Derived(base, texts, np.hstack(parts) if parts else None)


def with_texts_read(data: Dataset) -> np.ndarray:
    """The training cells, after what each text says of the targets before they are coded."""
    rows = data.training
    found = [predicted_ranks(X[rows], data.Y[rows]) for X in _vectors(data)]
    return np.hstack([*found, data.cells[rows]]) if found else data.cells[rows]


def _vectors(data: Dataset) -> list[sparse.csr_array]:
    vectors = [one[data.kept] for one in text_vectors(data.X, data.columns)]
    if data.X_val is None:
        return vectors
    pairs = zip(vectors, text_vectors(data.X_val, data.columns), strict=True)
    return [sparse.csr_array(sparse.vstack(pair)) for pair in pairs]
