"""Spread tied values over their intervals, so that a smooth model can learn them.

Unless the draws have about the right mass on each interval, their density jumps at its ends. A
smooth model rounds those corners off, which biases the chance of a zero, and with it the mean. So
the draws follow a logistic distribution whose location and scale are fitted to the intervals.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from sqr_oc._data.scaling import centre_and_scale
from sqr_oc._support.chunks import sample_rows

_LOGISTIC = 1 / np.log(4)  # the scale at which its mean absolute value is 1
_PRIOR = 20.0  # the precision of each coefficient, for a standard deviation of about 0.2
_MOST_ROWS, _MOST_STEPS = 10_000, 50  # a few hundredths of a fit's time
# For the sake of the arithmetic: the farthest feature, log scale and end, and the least width.
_FEATURE, _LOG_SCALE, _END, _WIDTH = 4.0, 3.0, 50.0, 1e-3


def dequantised(
    X: np.ndarray, low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """A draw from `low` to `high` for each row of X. An end is of order 1, or infinite."""
    if (low == high).all():
        return low
    X, rows = np.nan_to_num(X), sample_rows(len(X), _MOST_ROWS, np.random.default_rng(0))
    centres, scales = np.transpose([*map(centre_and_scale, X[rows].T)])
    X = (X - centres) / np.where(scales > 0, scales, np.inf)
    X = np.c_[np.ones(len(X)), X.clip(-_FEATURE, _FEATURE)]
    upper = high[rows].clip(-_END, _END)
    lower = np.minimum(low[rows].clip(-2 * _END, _END), upper - _WIDTH)
    fitted = minimize(
        _loss,
        np.zeros(2 * X.shape[1]),
        (X[rows], lower, upper),
        "L-BFGS-B",
        jac=True,
        options={"maxiter": _MOST_STEPS},
    )
    location, scale = _logistic(fitted.x, X)
    # In the lower tail, the distribution function keeps its digits.
    scale = np.where(low > location, -scale, scale)
    at_low, at_high = log_expit((np.array([low, high]) - location) / scale)
    log_level = np.logaddexp(at_low + np.log1p(-uniforms), at_high + np.log(uniforms))
    return (location + scale * (log_level - np.log(-np.expm1(log_level)))).clip(low, high)


def _logistic(coefficients: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's location and scale."""
    location, log_scale = coefficients.reshape(2, -1) @ X.T
    return location, _LOGISTIC * np.exp(log_scale.clip(-_LOG_SCALE, _LOG_SCALE))


def _loss(
    coefficients: np.ndarray, X: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[float, np.ndarray]:
    """The negative log posterior over the number of rows, and its gradient."""
    location, scale = _logistic(coefficients, X)
    a, b = (low - location) / scale, (high - location) / scale
    gap = -np.expm1(a - b)
    log_likelihood = np.sum(log_expit(b) + log_expit(-a) + np.log(gap))
    by_a, by_b = 1 - 1 / gap - expit(a), 1 / gap - expit(b)
    gradient = (np.array([(by_a + by_b) / scale, by_a * a + by_b * b]) @ X).ravel()
    penalty = _PRIOR * coefficients
    return (penalty @ coefficients / 2 - log_likelihood) / len(X), (gradient + penalty) / len(X)
