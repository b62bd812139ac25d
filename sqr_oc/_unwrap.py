"""Predictions from a model inside wrappers that do not forward our methods."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._estimators.detector import OrthonormalCertificateDetector
from sqr_oc._estimators.nesting import Nest
from sqr_oc._estimators.wrapping import innermost
from sqr_oc._inputs.table import is_frame
from sqr_oc._inputs.vectors import interval_levels
from sqr_oc.distributions import PredictiveDistribution

Model = TypeVar("Model")

_COLUMNS = {"prediction": float, "lower": float, "upper": float, "p_value": float, "familiar": bool}


def predict_distribution(model: Any, X: Any) -> PredictiveDistribution:
    """The distribution of y for each row, in the units of the y that `model` was fitted on.

    `model` is one of this package's regressors, inside any nesting of `Pipeline`,
    `TransformedTargetRegressor`, `FrozenEstimator` and searches such as `GridSearchCV`.
    """
    return Nest.open(model).distribution(X)


def predict_interval(model: Any, X: Any, confidence_level: float = 0.95) -> np.ndarray:
    """The closed central interval of each row, `(n, 2)`, through any wrappers.

    A detector on a regressor gives `(-inf, inf)` where it abstains.
    """
    nest = Nest.open(model)
    if isinstance(nest.core, OrthonormalCertificateDetector) and not nest.target_transformers:
        return nest.call("predict_interval", X, confidence_level)
    return nest.distribution(X).interval(confidence_level)


def conformalize(model: Model, X: Any, y: ArrayLike) -> Model:
    """Calibrate the regressor inside `model` on fresh rows, in place, and return `model`."""
    Nest.open(model).conformalize(X, y)
    return model


def predict_frame(model: Any, X: Any, confidence_level: float = 0.95) -> Any:
    """`prediction` (the median), `lower`, `upper`, `p_value` and `familiar` for each row.

    The result is X's kind of frame, on its index: pandas, polars, or Dask, which stays lazy.
    An array gives a pandas frame. A detector on a regressor abstains as in `predict_interval`.
    """
    levels, nest = interval_levels(confidence_level), Nest.open(model)
    if hasattr(X, "map_partitions"):
        compute = partial(_predict_partition, model, confidence_level=confidence_level)
        return X.map_partitions(compute, meta=_COLUMNS)

    distribution, p_values, familiar = distribution_and_familiarity(model, X)
    quantiles = distribution.ppf([0.5, *levels])
    if isinstance(nest.core, OrthonormalCertificateDetector):
        quantiles[~familiar, 1:] = -np.inf, np.inf
    return _frame_like(X, dict(zip(_COLUMNS, (*quantiles.T, p_values, familiar), strict=True)))


def regressor_distribution(nest: Nest, X: Any) -> PredictiveDistribution:
    """The nest's distribution, or that of the regressor inside its detector."""
    if isinstance(nest.core, OrthonormalCertificateDetector) and hasattr(
        nest.core, "predict_interval"
    ):
        return predict_distribution(nest.core.featurizer_, nest.prepare(X))
    return nest.distribution(X)


def distribution_and_familiarity(
    model: Any, X: Any
) -> tuple[PredictiveDistribution, np.ndarray, np.ndarray]:
    """The regressor's distribution, each row's p-value, and whether the row is familiar."""
    nest = Nest.open(model)
    # The steps of a Pipeline can cost more than the model, so they run once for both answers.
    rows = nest.prepare(X)
    distribution = regressor_distribution(replace(nest, steps=[]), rows)
    certified = innermost(nest.core)
    p_values = certified.call("p_values", rows)
    return distribution, p_values, p_values > certified.core.false_alarm_rate


def _predict_partition(model: Any, X: Any, confidence_level: float) -> Any:
    if len(X) == 0:
        return _frame_like(X, {name: np.empty(0, kind) for name, kind in _COLUMNS.items()})
    return predict_frame(model, X, confidence_level)


def _frame_like(X: Any, columns: dict[str, np.ndarray]) -> Any:
    if is_frame(X) and not hasattr(X, "iloc"):
        return type(X)(columns)
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(
            "predict_frame needs pandas for an array. Install it, or use predict_interval."
        ) from error
    return pd.DataFrame(columns, index=X.index if hasattr(X, "iloc") else None)
