"""The features that come from X itself, and not from its cells: a base estimator's, and text's."""

from typing import NamedTuple

import numpy as np

from sqr_oc._estimators.base_estimator import Base, fit_base
from sqr_oc._estimators.plan import Plan
from sqr_oc._features.text import TextModel, vectors_of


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
    for i, X in enumerate(vectors_of(data)):
        model = plan.start.texts[i] if plan.start else TextModel.unsupervised(X, len(plan.targets))
        if plan.batch:
            features = model.features(X)
        else:
            model, features = model.cross_fit(X, plan.coded.middle, data.weights, plan.splits)
        texts.append(model)
        parts.append(features)
    return Derived(base, texts, np.hstack(parts) if parts else None)
