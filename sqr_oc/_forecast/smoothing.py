"""Classical forecasts of many windows at once. A window is a row, with NaN at a missing step."""

from itertools import product
from typing import NamedTuple

import numpy as np

# A season counts for this share of the one after it.
_DISCOUNT = 0.8
ALPHAS = np.array([1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.02])
# Holt's two smoothing constants, and the damping of his trend.
_HOLT = np.array([*product((1.0, 0.7, 0.4, 0.15), (0.03, 0.15, 0.4))]).T
DAMPING = 0.92


class Smoothed(NamedTuple):
    """The last states of several smoothers, `(n, smoothers)`."""

    levels: np.ndarray
    trends: np.ndarray
    shares: np.ndarray  # each smoother's, by its likelihood
    error: np.ndarray  # (n,): their mean absolute error one step ahead

    def blended(self, states: np.ndarray) -> np.ndarray:
        """The average of some states by the shares."""
        return (self.shares * states).sum(axis=1)


def mean_of(values: np.ndarray, weights: np.ndarray | float = 1.0, axis: int = 1) -> np.ndarray:
    """The weighted mean of what is not NaN, or 0 if all is."""
    weights = weights * ~np.isnan(values)
    return (np.nan_to_num(values) * weights).sum(axis) / np.maximum(weights.sum(axis), 1e-300)


def count_of(values: np.ndarray, axis: int = 1) -> np.ndarray:
    """How many are not NaN."""
    return (~np.isnan(values)).sum(axis)


def by_phase(windows: np.ndarray, period: int) -> np.ndarray:
    """`(n, cycles, period)`, the latest cycle first. Phase 0 is that of the next step."""
    padded = np.pad(windows, [(0, 0), (-windows.shape[1] % period, 0)], constant_values=np.nan)
    return padded.reshape(len(windows), -1, period)[:, ::-1]


def seasonal_indices(windows: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean departure `(n, period)` from a centred moving average, and its signal's share.

    The indices are shrunk by that share, as James and Stein's estimator is.
    """
    if period == 1:
        return np.zeros((len(windows), 1)), np.zeros(len(windows))
    centred = windows - mean_of(windows)[:, None]
    cycles = by_phase(centred - _moving_average(centred, period), period)
    weights = _DISCOUNT ** np.arange(cycles.shape[1])[:, None] * ~np.isnan(cycles)
    indices, counts = mean_of(cycles, weights), count_of(cycles)
    spare = (counts - 1).clip(min=0).sum(axis=1)
    noise = np.nansum((cycles - indices[:, None]) ** 2, axis=(1, 2)) / np.maximum(spare, 1)
    noise *= np.mean((weights**2).sum(axis=1) / np.maximum(weights.sum(axis=1) ** 2, 1e-300), 1)
    indices -= indices.mean(axis=1, keepdims=True)
    signal = (1 - noise / (indices.var(axis=1) + 1e-300)).clip(0, 1)
    signal = np.where(spare >= 2, signal, 0.5 * (counts > 0).all(axis=1))
    return indices * signal[:, None], signal


def slope_of(windows: np.ndarray, memory: float) -> np.ndarray:
    """The least-squares slope, with weights that fall by 1 / e over `memory` steps."""
    ages = np.where(np.isnan(windows), np.nan, np.arange(windows.shape[1])[::-1])
    weights = np.exp(-np.nan_to_num(ages) / memory)
    x, y = (part - mean_of(part, weights)[:, None] for part in (-ages, windows))
    return mean_of(x * y, weights) / (mean_of(x * x, weights) + 1e-3)


def exponential_smoothing(windows: np.ndarray, drift: np.ndarray) -> Smoothed:
    """Simple exponential smoothing at each of `ALPHAS`, around a known drift."""
    return _smoothed(windows, drift, ALPHAS, 0 * ALPHAS, 1.0)


def damped_trend(windows: np.ndarray, drift: np.ndarray) -> Smoothed:
    """Holt's method with a damped trend (Gardner and McKenzie, 1985), from this first trend."""
    return _smoothed(windows, drift, _HOLT[0], _HOLT[1], DAMPING)


def _smoothed(
    windows: np.ndarray, drift: np.ndarray, alphas: np.ndarray, betas: np.ndarray, damping: float
) -> Smoothed:
    levels, trends, losses, seen = np.zeros((4, len(windows), len(alphas)))
    trends += drift[:, None]
    for values in windows.T[np.isfinite(windows).any(axis=0).argmax() :, :, None]:
        known = ~np.isnan(values)
        trends *= np.where(seen > 0, damping, 1)
        levels += np.where(seen > 0, trends, 0)
        errors = np.where(known, values - levels, 0)
        losses += np.abs(errors) * (seen > 0)
        trends += alphas * betas * errors * (seen > 0)
        seen += known
        # The first values are averaged, so that a slow smoother does not cling to the very first.
        levels += np.maximum(alphas, 1 / np.maximum(seen, 1)) * errors
    losses = (losses + 1e-300) / np.maximum(seen - 1, 1)
    # Half of a Laplace likelihood's weight, which hedges between smoothers that fit alike.
    shares = (losses.min(axis=1, keepdims=True) / losses) ** (seen / 2)
    shares /= shares.sum(axis=1, keepdims=True)
    return Smoothed(levels, trends, shares, (shares * losses).sum(axis=1))


def _moving_average(windows: np.ndarray, period: int) -> np.ndarray:
    """Centred, and NaN where it would reach past either end of the series."""
    half, known = period // 2, ~np.isnan(windows)

    def total(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, [(0, 0), (half + 1, half)])
        sums = np.cumsum(padded, axis=1)
        ends = (padded[:, 1 : -2 * half] + padded[:, 2 * half + 1 :]) * (1 - period % 2) / 2
        return sums[:, 2 * half + 1 :] - sums[:, : -2 * half - 1] - ends

    inside = total(np.maximum.accumulate(known, axis=1) * 1.0) > period - 0.25
    return np.where(inside, total(np.nan_to_num(windows)) / total(known * 1.0).clip(0.5), np.nan)
