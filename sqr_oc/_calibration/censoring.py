"""Estimates from targets of which some are only known to be larger than they appear."""

import warnings
from typing import Any

import numpy as np
from scipy.special import ndtr

from sqr_oc.distributions import JointDistribution, PredictiveDistribution
from sqr_oc.exceptions import CalibrationWarning

_TIMES, _LEAST_FOLLOWED = 50, 0.1


def survival(
    y: np.ndarray, ended: np.ndarray, weights: np.ndarray, at: np.ndarray, *, first: bool = True
) -> np.ndarray:
    """Kaplan and Meier's chance of lasting beyond each of `at`.

    Of rows with one value, those that `ended` leave `first`, or else last.
    """
    values, which = np.unique(y, return_inverse=True)
    leaving, ending = np.bincount(which, weights), np.bincount(which, weights * ended)
    at_risk = leaving[::-1].cumsum()[::-1] - (0 if first else leaving - ending)
    curve = np.cumprod(1 - (ending / np.maximum(at_risk, 1e-300)).clip(max=1))
    return np.r_[1, curve][values.searchsorted(at, "right")]


def followed(
    y: np.ndarray, censored: np.ndarray, weights: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """The chance that a row is not censored before each of `at`."""
    return survival(y, censored, weights, np.nextafter(at, -np.inf), first=False)


def misses(
    y: np.ndarray, intervals: np.ndarray, censored: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The shares of targets below and above their intervals, by where each lies in its own."""
    lower, upper = intervals.T
    with np.errstate(invalid="ignore", divide="ignore"):
        places = np.nan_to_num((y - lower) / (upper - lower), nan=0.5)
    places[(y > upper) | (censored & (y == upper))] = 2
    not_below, above = survival(places, ~censored, weights, np.array([-1e-300, 1]))
    return float(1 - not_below), float(above)


def usual_times(y: np.ndarray, censored: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Evenly spaced over the middle 90% of y, as far as a tenth of the rows are followed."""
    shown = y[(weights > 0) & (followed(y, censored, weights, y) >= _LEAST_FOLLOWED)]
    first, last = np.quantile(shown, [0.05, 0.95])
    return np.linspace(first, last, _TIMES)


def brier_scores(
    y: np.ndarray,
    law: PredictiveDistribution,
    censored: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
) -> tuple[float, float]:
    """The mean over `times` of the Brier score, and the same for the Kaplan-Meier curve.

    Each known outcome is weighted by the inverse of its chance of being known (Graf et al., 1999).
    """
    to_times, to_rows = (followed(y, censored, weights, at) for at in (times, y))
    if not to_times.all():
        raise ValueError(
            f"No row was followed to the time {times[to_times == 0].min():g}: the last was "
            f"censored at {y[weights > 0].max():g}. Pass earlier times."
        )
    total, pooled = np.zeros(2), 1 - survival(y, ~censored, weights, times)
    for time, chance, constant in zip(times, to_times, pooled, strict=True):
        ended = ~censored & (y <= time)
        known = np.where(ended, 1 / np.maximum(to_rows, 1e-300), (y >= time) / chance)
        predicted = ndtr(law._probits(time, "right"))
        total += [weights * known @ (one - 1.0 * ended) ** 2 for one in (predicted, constant)]
    ours, plain = total / (len(times) * weights.sum())
    return float(ours), float(plain)


def marginals(law: Any) -> tuple[PredictiveDistribution, ...]:
    """Each target's distribution."""
    return law._targets if isinstance(law, JointDistribution) else (law,)


def warn_if_censored(law: Any) -> None:
    """For a score that was given no flags, of a model that learned from censored rows."""
    if any(one._evidence.shown is not None for one in marginals(law)):
        warnings.warn(
            "fit had censored rows, and this score takes every y for exact, so a good model looks "
            "bad. Pass censored: all False if none is. In a search, that needs metadata routing "
            "switched on, and make_brier_scorer or no scoring.",
            CalibrationWarning,
            stacklevel=3,
        )
