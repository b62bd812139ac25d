"""Scores of predictions against true values. Each is a mean over rows, weighted if asked."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.vectors import interval_levels, read_levels, read_target, read_weights
from sqr_oc.distributions import PredictiveDistribution

_CRPS_PROBITS = np.linspace(-5, 5, 401)


def coverage(
    y: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of y inside its closed interval. `intervals` has shape `(n, 2)`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from sqr_oc.metrics import coverage
    >>> coverage([1, 5], [[0, 2], [0, 2]])
    0.5
    """
    lower, upper = _ends(intervals)
    y = read_target(y, len(lower))
    return _mean((lower <= y) & (y <= upper), sample_weight)


def mean_width(intervals: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean of upper minus lower.

    Returns
    -------
    float
        In the units of y.

    Examples
    --------
    >>> from sqr_oc.metrics import mean_width
    >>> mean_width([[0, 2], [0, 4]])
    3.0
    """
    lower, upper = _ends(intervals)
    return _mean(upper - lower, sample_weight)


def interval_score(
    y: ArrayLike,
    intervals: ArrayLike,
    confidence_level: float = 0.95,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Winkler's score: the width plus 2 / (1 - confidence_level) times a miss.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sqr_oc.metrics import interval_score
    >>> interval_score([3], [[0, 2]], confidence_level=0.5)
    6.0
    """
    lower, upper = _ends(intervals)
    y = read_target(y, len(lower))
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return _mean(upper - lower + miss / interval_levels(confidence_level)[0], sample_weight)


def pinball_loss(
    y: ArrayLike,
    predicted: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean pinball loss of `predicted = model.predict(X, quantiles)`.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sqr_oc.metrics import pinball_loss
    >>> pinball_loss([3], [1], quantiles=0.25)
    0.5
    """
    levels, y, predicted = read_levels(quantiles), read_target(y), np.asarray(predicted, float)
    if predicted.shape != (len(y), *levels.shape) or np.isnan(predicted).any():
        raise ValueError(
            f"predicted needs shape {(len(y), *levels.shape)}, and no NaN; got {predicted.shape}."
        )
    return _mean(_pinball(y, predicted.reshape(len(y), -1), levels).mean(axis=1), sample_weight)


def crps(
    y: ArrayLike, distribution: PredictiveDistribution, *, sample_weight: ArrayLike | None = None
) -> float:
    """The continuous ranked probability score, in the units of y.

    It is twice the pinball loss, integrated over all levels.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import crps
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> round(crps(y, model.predict_distribution(X)), 1)
    0.5
    """
    y, chain = _paired(y, distribution), distribution._chain
    z = _CRPS_PROBITS
    mass = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()

    def by_row(rows: slice) -> np.ndarray:
        return 2 * _pinball(y[rows], chain.select(rows).forward(z[None]), ndtr(z)) @ mass

    return _mean(by_chunks(by_row, len(y), len(z)), sample_weight)


def calibration_curve(
    y: ArrayLike,
    distribution: PredictiveDistribution,
    quantiles: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The levels (by default 0.05, 0.10, ..., 0.95) and the share of y under each quantile.

    Rows that tie with the quantile count as under it only as far as the level needs.

    Returns
    -------
    (levels, observed)
        Two arrays of shape `(k,)`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import calibration_curve
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> calibration_curve(y, model.predict_distribution(X), [0.1, 0.9])[1].round(1)
    array([0.1, 0.9])
    """
    y = _paired(y, distribution)[:, None]
    levels = np.arange(1, 20) / 20 if quantiles is None else np.atleast_1d(read_levels(quantiles))
    predicted, weights = (
        distribution._at_probits(ndtri(levels)[None]),
        read_weights(sample_weight, len(y)),
    )
    under, at_most = (np.average(side, 0, weights) for side in (y < predicted, y <= predicted))
    return levels, levels.clip(under, at_most)


def calibration_error(
    y: ArrayLike,
    distribution: PredictiveDistribution,
    quantiles: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean distance of `calibration_curve` from the diagonal.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import calibration_error
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> calibration_error(y, model.predict_distribution(X)) < 0.05
    True
    """
    levels, observed = calibration_curve(y, distribution, quantiles, sample_weight=sample_weight)
    return float(np.abs(observed - levels).mean())


def _pinball(y: np.ndarray, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    error = y[:, None] - predicted
    return error * (levels - (error < 0))


def _paired(y: ArrayLike, distribution: PredictiveDistribution) -> np.ndarray:
    if not isinstance(distribution, PredictiveDistribution):
        raise TypeError(
            f"Expected the result of predict_distribution; got {type(distribution).__name__}. "
            "For an array of quantiles, use pinball_loss."
        )
    return read_target(y, len(distribution))


def _ends(intervals: ArrayLike) -> np.ndarray:
    intervals = np.asarray(intervals, float)
    if intervals.ndim != 2 or intervals.shape[1] != 2 or len(intervals) == 0:
        raise ValueError(f"intervals must have shape (n, 2); got {intervals.shape}.")
    if not (intervals[:, 0] <= intervals[:, 1]).all():
        raise ValueError("Some intervals have NaN, or lower above upper. Pass (lower, upper) rows.")
    return intervals.T


def _mean(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    weights = read_weights(sample_weight, len(values))
    return float(np.average(values[weights > 0], weights=weights[weights > 0]))
