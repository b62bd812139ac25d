"""Targets, weights and levels as checked float vectors."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d


def one_target(y: Any, n_rows: int | None = None, name: str = "y") -> np.ndarray:
    """y as a vector of any dtype, with one entry a row."""
    return targets_of(y, n_rows, name, n_targets=1)


def targets_of(
    y: Any, n_rows: int | None = None, name: str = "y", n_targets: int | None = None
) -> np.ndarray:
    """y in any dtype: `(n,)` for one target, and `(n, m)` for several."""
    if y is None:
        raise ValueError(f"This method requires {name} to be passed, but the target y is None.")
    y = _unmasked(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    if n_targets == 1 and y.ndim != 1:
        raise ValueError(
            f"{name} must be one target with shape (n,), but its shape is {y.shape}. "
            "For several targets, fit SQRRegressor on all of them, or one model each."
        )
    if y.ndim not in (1, 2) or 0 in y.shape[1:] or n_targets not in (None, [*y.shape, 1][1]):
        wanted = f"(n, {n_targets})" if n_targets else "(n,), or (n, m) for m targets"
        raise ValueError(f"{name} must have shape {wanted}, but its shape is {y.shape}.")
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(y)} values for {n_rows} rows."
        )
    return y


def finite_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """An array as float64, with no NaN and no infinity."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: pass real numbers as {name}.")
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or times. Convert it to a number, such as seconds.")
    try:
        values = (values.astype(object) if values.dtype.kind == "U" else values).astype(
            float, copy=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers, none missing (NaN): {error}. Correct or drop those rows. "
            "Numbers that were read as text need read_csv(decimal=..., thousands=...), or their "
            "symbols removed."
        ) from error
    bad = np.nonzero(~np.isfinite(np.atleast_1d(values)))[0]
    if len(bad):
        raise ValueError(
            f"{name} has {len(bad)} NaN or infinite (inf) value(s), the first at position "
            f"{bad[0]}. Correct or drop those rows."
        )
    return values


def read_target(y: Any, n_rows: int | None = None, name: str = "y") -> np.ndarray:
    """y as a vector of finite floats."""
    return finite_numbers(one_target(y, n_rows, name), name)


def read_censored(censored: Any, shape: tuple[int, ...], name: str = "censored") -> np.ndarray:
    """Flags `(n, m)`, for targets of this shape."""
    flags = np.zeros(shape, bool) if censored is None else _unmasked(censored)
    if flags.shape not in (shape, (*shape, 1)) or not set(flags.ravel().tolist()) <= {0, 1}:
        raise ValueError(
            f"{name} must be True or False for each value of y, in shape {shape}: True where y is "
            f"only known to be larger. Got shape {flags.shape}, starting {flags.ravel()[:5]}."
        )
    return flags.astype(bool).reshape(shape[0], -1)


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """One weight a row, none negative and not all zero."""
    weights = _unmasked(1.0 if sample_weight is None else sample_weight)
    if weights.shape not in [(), (n_rows,)]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but it needs {(n_rows,)}.")
    weights = np.broadcast_to(finite_numbers(weights, "sample_weight"), n_rows)
    if (weights < 0).any():
        raise ValueError("sample_weight has negative values. Use 0 to leave a row out.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


def read_levels(quantiles: ArrayLike) -> np.ndarray:
    """One level or a sequence of them, as an array with zero or one dimension."""
    levels = np.asarray(quantiles)
    if not (
        levels.dtype.kind in "iuf"
        and levels.ndim <= 1
        and levels.size
        and levels.min() > 0
        and levels.max() < 1
    ):
        raise ValueError(
            "quantiles must be a level, or a list of levels, strictly between 0 and 1, such as "
            f"[0.05, 0.5, 0.95]; got {quantiles!r}. "
            "For the mean, use predict_distribution(X).mean()."
        )
    return levels.astype(float)


def interval_levels(confidence_level: float) -> np.ndarray:
    """The levels at the two ends of a central interval."""
    if not isinstance(confidence_level, Real) or not 0 < confidence_level < 1:
        raise ValueError(
            "confidence_level must be a number strictly between 0 and 1, such as 0.95 for 95%; "
            f"got {confidence_level!r}."
        )
    tail = (1 - float(confidence_level)) / 2
    # Rounding makes 0.9 give the very floats that a user writes as 0.05 and 0.95.
    return np.array([round(tail, 15), round(1 - tail, 15)] if tail > 1e-9 else [tail, 1 - tail])


def read_bounds(target_bounds: Any) -> tuple[float, float]:
    """The lowest and highest possible target, infinite where there is no bound."""
    try:
        low, high = (None, None) if target_bounds is None else target_bounds
        low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise ValueError(
            "target_bounds must be None or a pair (low, high) with low < high, such as (0, None); "
            f"got {target_bounds!r}."
        )
    return low, high


def check_within(y: np.ndarray, bounds: tuple[float, float], name: str = "y") -> None:
    """Refuse targets that the bounds call impossible."""
    outside = np.count_nonzero((y < bounds[0]) | (y > bounds[1]))
    if outside:
        raise ValueError(
            f"{name} has {outside} value(s) outside target_bounds={bounds}: it runs from "
            f"{y.min():g} to {y.max():g}. Widen the bounds, or correct those rows. Inside "
            "scikit-learn's TransformedTargetRegressor, the bounds meet the transformed y: use "
            "TransformedQuantileRegressor(target_bounds=...)."
        )


def _unmasked(values: Any) -> np.ndarray:
    """An array with NaN for each masked entry, whose fill value would else pass for data."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
