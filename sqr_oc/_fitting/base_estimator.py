"""A user's `base_estimator`, whose predictions are the centre from which the networks start."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from sqr_oc._data.dataset import Dataset
from sqr_oc._data.frames import take_rows
from sqr_oc._data.record import Record, as_input
from sqr_oc._data.scaling import soften
from sqr_oc._data.splits import Splits
from sqr_oc._persistence import saved_as
from sqr_oc._support.vectors import finite_numbers
from sqr_oc._targets.coding import TargetCoding

_FEWEST_ROWS = 10


@saved_as("base_estimator", keeps="rows")
@dataclass
class Base:
    """A fitted copy for each target, or the one frozen estimator for all."""

    estimators: list[Any]

    def centres(self, X: Any, targets: list[TargetCoding]) -> np.ndarray:
        """The predictions, `(n, m)`, on the scale of the coded targets."""
        X = as_input(X, self.estimators[0]) if isinstance(X, Record) else X
        found = np.column_stack([np.asarray(one.predict(X)) for one in self.estimators])
        if found.shape[1] != len(targets):
            raise ValueError(
                f"base_estimator predicts {found.shape[1]} value(s) a row, but y has "
                f"{len(targets)} target(s). Use a model of the centre of each."
            )
        found = finite_numbers(found, "What base_estimator predicts")
        return np.column_stack([*map(_coded, targets, found.T)])


def check_base(base: Any, options: dict[str, bool]) -> None:
    """Refuse what is no regressor, and the options that cannot be kept with one."""
    if base is None:
        return
    known = hasattr(base, "__sklearn_tags__")
    if not (hasattr(base, "fit") and hasattr(base, "predict")) or (known and is_classifier(base)):
        raise ValueError(f"base_estimator must be None or a regressor; got {base!r}.")
    for name, given in options.items():
        if given:
            raise ValueError(f"base_estimator cannot be combined with {name}. Drop one.")


def fit_base(
    template: Any, data: Dataset, targets: list[TargetCoding], splits: Splits
) -> tuple[Base | None, np.ndarray | None]:
    """The model of all training rows, and each row's centres from one that did not train on it."""
    if template is None:
        return None, None
    X, X_val, kept, Y, weights = data.X, data.X_val, data.kept, data.Y, data.weights
    n, frozen = len(kept), isinstance(template, FrozenEstimator)

    def fitted(rows: np.ndarray) -> Base:
        part = take_rows(X, kept[rows])
        return Base([_fit(template, part, y[rows], weights[rows]) for y in Y.T])

    final, centres = Base([template]) if frozen else fitted(np.arange(n)), np.zeros(Y.shape)
    for train, held in [(np.ones(n, bool), np.arange(n))] if frozen else splits.few_folds:
        # The earliest rows have none before them to learn from, and keep a centre of 0.
        if len(held := held[held < n]) and (frozen or train[:n].sum() >= min(_FEWEST_ROWS, n // 2)):
            model = final if frozen else fitted(np.flatnonzero(train[:n]))
            centres[held] = model.centres(take_rows(X, kept[held]), targets)
    if X_val is not None:
        centres[n:] = final.centres(X_val, targets)
    return final, centres


def _fit(template: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    model = last = clone(template)
    name = "sample_weight"
    if isinstance(model, Pipeline):
        last, name = model[-1], f"{model.steps[-1][0]}__{name}"
    weighted = np.ptp(weights) > 0 and has_fit_parameter(last, "sample_weight")
    model.fit(X, y, **({name: weights} if weighted else {}))
    return model


def _coded(target: TargetCoding, centres: np.ndarray) -> np.ndarray:
    """A discrete target's coding is a staircase, which would lose what lies between its values."""
    if target.by_likelihood:
        return soften((centres - target.ties.centre) / target.ties.scale)
    if len(target.ties.values) and target.span:
        centres = centres.clip(*target.span)
    return target.encode(centres).middle
