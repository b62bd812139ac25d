"""The arguments of a regressor's or a classifier's `fit`, read and checked before any training."""

from typing import Any, NamedTuple

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.dependence import Dependence, read_dependence
from sqr_oc._data.frames import as_table, drop_unweighted
from sqr_oc._estimators import networks
from sqr_oc._estimators.fitted import Fitted
from sqr_oc._support.vectors import one_target, read_weights


class Table(NamedTuple):
    """The rows of positive weight, and after them any validation rows."""

    columns: Columns
    cells: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    dependence: Dependence


def resumed_from(estimator: Any, piece: bool, groups: Any) -> Fitted | None:
    """The fit that training resumes from, if any."""
    fitted = getattr(estimator, "_fitted", None) if piece or estimator.warm_start else None
    if (
        (piece and estimator.cv is not None)
        or ((piece or fitted) and estimator.time_column is not None)
        or (fitted and fitted.progress.refitted)
    ):
        raise ValueError(
            "partial_fit cannot be combined with time_column or cv, nor warm_start with splits "
            "that look forward: the model would be judged on rows that it has trained on. Call fit "
            "on all the rows, or follow new ones with AdaptiveIntervalRegressor."
        )
    if fitted is None:
        return None
    for name, value in networks.architecture(estimator).items():
        if value != fitted.progress.architecture[name]:
            raise ValueError(
                f"{name} changed since the last fit, so training cannot resume. "
                "Set it back, or call fit with warm_start=False."
            )
    if fitted.progress.grouped != (groups is not None):
        raise ValueError(
            "Training cannot resume with groups in some calls and not in others. Pass groups "
            "every time, or start again."
        )
    return fitted


def read_table(
    estimator: Any,
    start: Fitted | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
) -> Table:
    """Read the rows by the columns of `start`, or else learn the columns from them."""
    X = as_table(X)
    kept = read_weights(sample_weight, len(X)) > 0
    X, y, weights = drop_unweighted(X, one_target(y, len(X)), sample_weight)
    y = estimator._read_target(y, "y")
    if len(y) < 2 and not start:
        raise ValueError("Fitting needs at least 2 rows of positive weight; got 1 sample.")
    columns = start.encoder.columns if start else estimator._learn_columns(X, estimator.time_column)
    cells, n_given = estimator._read_cells(X, columns), 0
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if X_val is not None:
        n_given = len(given := estimator._read_cells(X_val, columns))
        y_val = estimator._read_target(one_target(y_val, n_given, "y_val"), "y_val")
        cells, y, weights = np.r_[cells, given], np.r_[y, y_val], np.r_[weights, [1] * n_given]
    elif estimator.calibrate and estimator.validation_fraction == 0 and estimator.cv is None:
        raise ValueError(
            "validation_fraction=0 leaves no rows to calibrate on. Raise it, pass X_val "
            "and y_val, or set calibrate=False."
        )
    dependence = read_dependence(
        columns, cells, y, kept, groups=groups, cv=estimator.cv, n_given=n_given, adding=bool(start)
    )
    return Table(columns, cells, y, weights, dependence)
