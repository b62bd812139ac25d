"""How series that are never negative respond to their known columns, as demand does to heat.

The mean of y is multiplied by exp(g(x)), where g adds up a linear spline of each column. Of two
values a season apart, the later one's share of their sum then has the log odds g(x) - g(x'). That
holds whatever the level and the season are, so g is fitted by logistic regression on such pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from sqr_oc._forecast.history import History
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows

_PAIRS, _PAIRS_A_KNOT, _MOST_KNOTS, _MOST_COLUMNS, _MOST_PARTS = 20_000, 100, 8, 30, 6
_STEPS = 5  # of Newton's method
_NEEDED = 4.0  # the Wald statistic, for each coefficient, at which a column begins to count


class Spline(NamedTuple):
    """One column's part of g. It is flat beyond its knots, and 0 on average."""

    column: int
    knots: np.ndarray
    heights: np.ndarray
    variance: float  # over the rows


@saved_as("responses", keeps="aggregates")
@dataclass
class Responses:
    """Each part of a long season, such as four hours of a day, has its own g."""

    season: int
    parts: list[list[tuple[Any, ...]]]  # each a list of `Spline`s' fields

    @classmethod
    def fit(cls, history: History, varying: list[int], season: int) -> Self | None:
        """`varying` lists the covariates that are numbers and change within a series."""
        y = history.values
        if y.min() < 0 or not 0 < len(varying) <= _MOST_COLUMNS:
            return None
        before = history.find(history.series, history.steps - season)
        later = np.flatnonzero((before >= 0) & (y + y[before] > 0))
        later = later[sample_rows(len(later), _PAIRS, np.random.default_rng(0))]
        count = max(min(season // 4, len(later) // (_PAIRS_A_KNOT * _MOST_KNOTS), _MOST_PARTS), 1)
        parts = history.steps[later] % season * count // season
        pairs = ((later[parts == i], before[later[parts == i]]) for i in range(count))
        found = [[*map(tuple, _splines(history, varying, *one))] for one in pairs]
        return cls(season, found) if any(found) else None

    def factors(self, steps: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """exp(g) for each row, and the standard deviation of g that its missing cells leave."""
        parts = steps % self.season * len(self.parts) // self.season
        total, unknown = np.zeros((2, len(steps)))
        for i, splines in enumerate(self.parts):
            rows = np.flatnonzero(parts == i)
            for j, knots, heights, variance in splines:
                total[rows] += np.nan_to_num(np.interp(covariates[rows, j], knots, heights))
                unknown[rows] += variance * np.isnan(covariates[rows, j])
        return np.exp(total), np.sqrt(unknown)


def _splines(
    history: History, varying: list[int], later: np.ndarray, before: np.ndarray
) -> Iterator[Spline]:
    """Those of the columns that matter, from pairs of rows."""
    y, X = history.values, history.covariates
    count = int(np.clip(len(later) // _PAIRS_A_KNOT, 2, _MOST_KNOTS))
    knots = [_knots(X[later, j], count) for j in varying]
    owners = np.repeat(np.arange(len(knots)), [len(one) - 1 for one in knots])
    if not 0 < 10 * len(owners) <= len(later):
        return
    changes = [
        np.interp(X[later, j], pair, [0, 1]) - np.interp(X[before, j], pair, [0, 1])
        for j, own in zip(varying, knots, strict=True)
        for pair in pairwise(own)
    ]
    design = np.c_[np.nan_to_num(changes).T, np.ones(len(later))]
    totals, series = y[later] + y[before], history.series[later]
    weights = totals * np.bincount(series)[series] / np.bincount(series, totals)[series]
    rises, covariance = _logistic(design, y[later] / totals, weights)
    for i in np.unique(owners):
        own, j = np.flatnonzero(owners == i), varying[i]
        wald = rises[own] @ np.linalg.solve(covariance[np.ix_(own, own)], rises[own])
        if wald > _NEEDED * len(own):
            heights = np.cumsum([0, *rises[own]]) * (1 - _NEEDED * len(own) / wald)
            found = np.interp(X[later, j], knots[i], heights)
            yield Spline(j, knots[i], heights - np.nanmean(found), float(np.nanvar(found)))


def _knots(x: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced, since a response tends to curve in the tails. A flag has just two."""
    values = np.unique(x[~np.isnan(x)])
    if len(values) <= count:
        return values if len(values) else np.zeros(1)
    low, high = np.quantile(values, [0.002, 0.998])
    return np.linspace(low, high, count)


def _logistic(
    design: np.ndarray, shares: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quasi-likelihood estimate under a standard normal prior, and its covariance."""
    found, prior = np.zeros(design.shape[1]), np.eye(design.shape[1])
    for _ in range(_STEPS):
        expected = expit(design @ found)
        slopes = weights * expected * (1 - expected)
        dispersion = weights @ (shares - expected) ** 2 / slopes.sum() + 1e-12
        covariance = np.linalg.inv(design.T * slopes @ design / dispersion + prior)
        found += covariance @ (design.T @ (weights * (shares - expected)) / dispersion - found)
    return found, covariance
