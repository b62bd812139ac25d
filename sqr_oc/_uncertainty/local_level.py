"""Drift in time, as a random effect: a later row gets the forecast of a wandering level.

Past its last training time the model holds still. Each training row is therefore compared with
what it would get at that time, and those errors are the level's history.

f can also learn the level by heart through any feature that changes slowly, as in a spurious
regression. Their straight effects are therefore put back into the history, and estimated again
beside the level, which can explain them away.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from sqr_oc._data.clusters import cluster_means, within_share
from sqr_oc._data.roles import moves_on
from sqr_oc._defaults import DRIFT_MARGIN, LEVEL_MARGIN
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.masking import blurred
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.protocol import Effect, Reading, Term
from sqr_oc._uncertainty.structural import MEMORIES, Series

_ROWS, _PERIODS, _LEADS, _MOST_FEATURES = 3000, 96, 24, 300
_ROWS_A_PERIOD = 20
# Times are in units of the training span. A trend is followed this far, and its variance grows on.
_FOLLOWED, _FURTHEST = 2.0, 20.0
_SLOW = 0.1  # a slow feature has under this share of its variance within periods


@saved_as("local_level", keeps="aggregates")
@dataclass
class LocalLevel(Term):
    """A table of forecasts, between which a row's lead is interpolated."""

    column: int
    followers: list[int]  # the column, and those that only move on with it, such as a year
    end: float
    leads: np.ndarray  # from 0
    forecasts: np.ndarray  # (leads, outputs + 1): the means, and the standard deviation
    slow: np.ndarray  # features
    corrections: np.ndarray  # (slow, outputs): to the slopes that f gives them
    # The share of the variance that only rows near in time have in common, and how near.
    passing: float
    memory: float

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        j, columns = context.time, context.rows.encoder.columns
        if context.earlier_terms:
            earlier = context.earlier(cls)
            return earlier and earlier.carried(context)
        if j is None or columns[j].direction:
            return None
        index = sample_rows(len(context.rows), _ROWS, context.rng)
        cells, end = np.asarray(context.rows.cells[index], float), _latest(context, j)
        if (span := float(end - cells[:, j].min())) <= 0:
            return None
        order, times = np.argsort(cells[:, j]), (cells[:, j] - end) / span
        free = (k for k in context.numbers if k != j and not columns[k].direction)
        followers = [j, *(k for k in free if moves_on(cells[order, k], times[order]))]
        last = np.r_[end, cells[order[-1], followers[1:]]]
        values = np.stack(np.broadcast_arrays(cells[:, followers], last))
        own, held = context.probe_with_terms(index, followers, values)
        periods = _periods(times, _PERIODS)
        fitted = context.fitted_values(index)
        fitted += own - context.scale.centres(fitted)
        residuals = context.residuals(fitted, context.rows.targets().take(index))[0]
        residuals = residuals.clip(*np.quantile(residuals, [0.005, 0.995], axis=0))
        history = _History(index, times, periods, held, own - held + residuals)
        series, slow, origin, slopes = history.series(context, followers)

        leads = np.geomspace(max(np.median(np.diff(np.unique(times))), 1e-3), _FURTHEST, _LEADS)
        coefficients, epistemic = series.coefficients()
        means = series.forecast(leads.clip(max=_FOLLOWED))[0] - origin @ (coefficients - slopes)
        variances = LEVEL_MARGIN * (series.forecast(leads)[1] + epistemic)
        variances += _drift_apart(times, periods, own - held, leads)
        passing = series.passing + 1e-300
        term = cls(
            j,
            followers,
            float(end),
            span * np.r_[0, leads],
            np.r_[np.zeros((1, means.shape[1] + 1)), np.c_[means, np.sqrt(variances)]],
            slow,
            coefficients - slopes,
            float(min(passing.sum() / (np.interp(0.1, leads, variances) + 1e-300), 1)),
            float(span * np.exp(np.average(np.log(MEMORIES), weights=passing))),
        )
        if context.is_held_out and context.splits.dependence.times is not None:
            # Calibration will not see how far f is from the level within the training span. That
            # lies between what its training rows show and what later rows do.
            later = _condition_on_level(context, j)
            missed = np.square(cluster_means(periods, residuals)[periods]).mean()
            least = np.sqrt(max(missed, (2 * missed + later) / 3))
            term.forecasts[:, -1] = np.maximum(term.forecasts[:, -1], least)
        return term

    def carried(self, context: Context) -> Self:
        """The model has followed the level to the latest time."""
        return replace(self, end=float(np.fmax(self.end, _latest(context, self.column))))

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        """An unknown time counts as halfway through the table."""
        leads = rows.raw[:, self.column] - self.end
        leads = np.where(np.isnan(leads), self.leads[len(self.leads) // 2], leads)
        if not ((leads > 0).any() or self.forecasts[0].any()):
            return effect
        found = self._at(leads)
        shift, later = found[:, :-1], np.clip(leads / self.leads[1], 0, 1)[:, None]
        if len(self.slow):
            shift = shift + later * (rows.features[:, self.slow] @ self.corrections)
        return effect.plus(shift, epistemic=np.square(found[:, -1:]))

    def _at(self, leads: Any) -> Any:
        leads = leads.clip(0, self.leads[-1])
        piece = np.searchsorted(self.leads[1:-1], leads, "right")
        share = (leads - take(self.leads, piece)) / take(np.diff(self.leads), piece)
        rises = take(np.diff(self.forecasts, axis=0), piece)
        return take(self.forecasts, piece) + share[:, None] * rises


def _latest(context: Context, column: int) -> float:
    own = np.unique(context.copies, return_index=True)[1]
    return float(np.fmax.reduce(blurred(context.rows.cells[own, column])))


def _condition_on_level(context: Context, column: int) -> float:
    """Take the level out of held-out rows that are later, and return its mean square."""
    sizes = [len(split.held) for split in context.splits.held_out]
    parts = np.split(context.cells[:, column], np.cumsum(sizes)[:-1])
    periods = [
        i * _PERIODS + _periods(times, len(times) // _ROWS_A_PERIOD)
        for i, times in enumerate(parts)
    ]
    which = np.unique(np.concatenate(periods), return_inverse=True)[1]
    level = cluster_means(which, context.errors()[0])[which]
    context.effect = context.effect.plus(level)
    return float(np.square(level).mean())


def _periods(times: np.ndarray, count: int) -> np.ndarray:
    """Each row's, among at most so many with equal numbers of rows."""
    count = min(count, _PERIODS)
    cuts = (
        np.quantile(times, np.arange(1, count) / count, method="inverted_cdf") if count > 1 else []
    )
    return np.unique(np.searchsorted(cuts, times), return_inverse=True)[1]


class _History(NamedTuple):
    """Some training rows, what they would get at the last time, and their errors against that."""

    rows: np.ndarray
    times: np.ndarray
    periods: np.ndarray
    held: np.ndarray
    errors: np.ndarray

    def series(self, context: Context, followers: list[int]) -> tuple[Series, Any, Any, Any]:
        """It comes with the slow features, their last values, and the slopes that f gives them."""
        index, times, periods, held, errors = self
        encoder, weights = context.rows.encoder, context.weights[index]
        live = ~encoder.idle & (~np.isin(encoder.owners, followers) | (encoder.kinds == "cycle"))
        used = np.flatnonzero(live)[:_MOST_FEATURES]
        X = context.features(index)[:, used]
        is_slow = (
            (within_share(X, periods) < _SLOW) & ~context.constrained[used] & (X.std(axis=0) > 0)
        )
        is_slow &= periods.max() + 1 < len(index) / 3  # or every feature would seem slow
        centred = X - X.mean(axis=0)
        slopes = np.linalg.solve(
            centred.T @ centred + 1e-3 * len(X) * np.eye(len(used)), centred.T @ held
        )[is_slow]

        regressors = cluster_means(periods, X[:, is_slow], weights)
        origin, sizes = regressors[-1], np.bincount(periods, weights)
        series = Series(
            cluster_means(periods, times[:, None], weights)[:, 0],
            cluster_means(periods, errors, weights) + (regressors - origin) @ slopes,
            sizes.mean() / sizes,
            regressors - origin,
            np.unique(encoder.gates[used[is_slow]], return_inverse=True)[1],
        )
        return series, used[is_slow], origin, slopes


def _drift_apart(
    times: np.ndarray, periods: np.ndarray, moves: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """The variance by which rows part from the common level: their variogram, back from the end."""
    recent = times >= np.median(times)
    squares = np.square(moves - cluster_means(periods, moves)[periods])[recent].mean(axis=1)
    squares = squares.clip(max=np.quantile(squares, 0.99))
    nugget, rate = nnls(np.c_[np.ones(len(squares)), -times[recent]], squares)[0]
    return nugget + DRIFT_MARGIN * rate * leads
