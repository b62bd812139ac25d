"""Choose, from a history, the season, the window and the past forecasts to learn from."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.isotonic import isotonic_regression

from sqr_oc._forecast.clock import DAY, Clock
from sqr_oc._forecast.features import Featurizer, periods_of
from sqr_oc._forecast.history import History
from sqr_oc._forecast.responses import Responses
from sqr_oc._forecast.smoothing import mean_of, slope_of
from sqr_oc._forecast.special_days import Holidays, SpecialDays
from sqr_oc._forecast.table import Layout
from sqr_oc._forecast.theta import ThetaFeatures
from sqr_oc._support.chunks import sample_rows

MOST_ROWS = 45_000
_FEWEST_LEADS = 4  # of an origin, where there are too many to take them all
_A_TARGET = 8  # forecasts of one value, beyond which more say little that is new
_FULL = 200  # steps of history, from which an origin is like any later one
_LONGEST_SEASON = 700
_FOLDS, _MOST_BLOCKS, _MANY_SERIES = 5, 20, 25
_LEAST_WIDTH = 40


class Pairs(NamedTuple):
    """Past forecasts: from the row `origins` of a history to its row `targets`."""

    origins: np.ndarray
    targets: np.ndarray
    leads: np.ndarray

    def take(self, index: np.ndarray) -> "Pairs":
        """Some of them."""
        return Pairs(*(part[index] for part in self))


def featurizer_for(
    history: History, layout: Layout, horizon: int, seasons: Any, holidays: Any
) -> Featurizer:
    """`seasons` and `holidays` are the forecaster's parameters."""
    clock, column = layout.clock, layout.columns[layout.time]
    kinds = [layout.columns[j].kind for j in layout.covariates]
    varying = [j for j, kind in enumerate(kinds) if kind == "number" and not is_fixed(history, j)]
    theta = _theta_for(history, clock, horizon, seasons, varying)
    zone = layout.zone if column.zone != layout.zone else None
    found = Featurizer(theta, clock, zone, [], None, None, None)
    found.responses = Responses.fit(found.cleaned(history)[0], varying, theta.season)
    if column.kind != "date":
        if holidays is not None:
            raise ValueError("holidays needs dates in time_column. Convert it, or drop holidays.")
        return found
    times = found.local_times(history.steps)
    found.periods = periods_of(clock, times) if theta.season > 1 else []
    found.holidays = None if holidays is None else Holidays.of(holidays, times)
    if clock.unit != "month" and clock.size <= DAY:
        local, places = found.cleaned(history)
        y = local.values[places]
        found.special_days = SpecialDays.fit(history.series, times, y, found.holidays)
    return found


def _theta_for(
    history: History, clock: Clock, horizon: int, given: Any, varying: list[int]
) -> ThetaFeatures:
    starts = np.r_[0, history.ends[:-1] + 1]
    length = np.quantile(history.steps[history.ends] - history.steps[starts] + 1, 0.75)
    cycles = [one for one in clock.seasons() if one <= min(length / 2, _LONGEST_SEASON)]
    if not isinstance(given, str):
        seasons = sorted({*np.ravel(given).tolist()})
    elif clock.unit == "number":
        seasons = _found_seasons(history, length)
    else:  # a year of days has too few turns for an index a day
        in_a_year = clock.seasons()[-1:] if len(clock.seasons()) > 1 else []
        seasons = [one for one in cycles if one not in in_a_year or one == cycles[0]] or [1]
    season, *longer = seasons
    cycles = sorted({*seasons, *(one for one in cycles if one > season)} - {1})
    longest = max(cycles or [1])
    width = max(
        least_width(horizon),
        *(min(8 * one, 4 * one + 100) for one in seasons),
        min(4 * longest, longest + 400),
    )
    whole = not (history.values % 1).any()
    return ThetaFeatures(int(width), season, cycles, varying, whole, longer)


def least_width(horizon: int) -> int:
    """The steps in a window without seasons."""
    return max(_LEAST_WIDTH, 4 * horizon)


def is_fixed(history: History, j: int) -> bool:
    """Whether covariate j has one value in each series."""
    cells = history.covariates[:, j]
    return np.array_equal(cells, cells[history.end_of(history.series)], equal_nan=True)


def past_forecasts(history: History, horizon: int, rng: np.random.Generator) -> Pairs:
    """A sample that leans to late origins, whose windows are most like a new forecast's."""
    rows = np.arange(len(history))
    first, last = history.series.searchsorted(history.series), history.end_of(history.series)
    origins = rows[rows < last]
    ages, lengths = (rows - first + 1)[origins], (last - first + 1)[origins]
    fullness = np.minimum(ages / np.minimum(lengths, _FULL), 1)
    count = max(int(len(origins) - 0.2 * np.sum(fullness < 1)), 50)
    most = min(MOST_ROWS, max(_A_TARGET * len(origins), MOST_ROWS // 4))
    n_leads = min(horizon, max(_FEWEST_LEADS, most // max(len(origins), 1)))
    weights = fullness**3 * np.where(lengths > _FULL, 0.3 + ages / lengths, 1)
    chosen = np.argsort(rng.exponential(size=len(origins)) / weights)[: min(most // n_leads, count)]
    origins = np.sort(origins[chosen])[:, None]
    leads = 1 + rng.random((len(origins), horizon)).argsort(axis=1)[:, :n_leads]
    targets = history.find(history.series[origins], history.steps[origins] + leads)
    seen = targets >= 0
    return Pairs(np.broadcast_to(origins, seen.shape)[seen], targets[seen], leads[seen])


def held_out(history: History, pairs: Pairs, horizon: int) -> tuple[np.ndarray, Any]:
    """The regressor's `groups` and `cv`. Errors go together within a period and within a series.

    Whole periods are held out, and given enough series, whole series too.
    """
    steps = history.steps[pairs.targets]
    count = np.clip(np.ptp(steps) // (2 * horizon), _FOLDS, _MOST_BLOCKS)
    blocks = np.quantile(steps, np.arange(1, count) / count).searchsorted(steps)
    series = np.unique(history.series[pairs.targets], return_inverse=True)[1]
    if series.max() + 1 >= _MANY_SERIES:
        own = [(series % _FOLDS == i, blocks % _FOLDS == i) for i in range(_FOLDS)]
        cv = [(np.flatnonzero(~(a | b)), np.flatnonzero(a & b)) for a, b in own]
        return series, cv if all(len(train) and len(held) for train, held in cv) else None
    if len(np.unique(blocks)) >= _FOLDS:
        return blocks, None
    return np.unique(pairs.targets, return_inverse=True)[1] % _MOST_BLOCKS, None


def spreads_by_lead(errors: np.ndarray, leads: np.ndarray, horizon: int) -> np.ndarray:
    """The typical size of an error at each lead. It never falls, and past the data it walks."""
    sizes = np.abs(errors).clip(max=np.quantile(np.abs(errors), 0.98)) + 1e-9
    counts = np.bincount(leads)
    shown = np.flatnonzero(counts)
    means = np.bincount(leads, sizes)[shown] / counts[shown]
    rising = isotonic_regression(means, sample_weight=counts[shown])
    wanted = np.arange(1, horizon + 1)
    return np.interp(wanted, shown, rising) * np.sqrt(np.maximum(wanted / shown[-1], 1))


def _found_seasons(history: History, length: float) -> list[int]:
    """The shortest lag at which the autocorrelation has a clear peak, or 1, and any higher peak."""
    longest = int(min(length / 2.5, _LONGEST_SEASON))
    if longest < 2:
        return [1]
    ends = history.ends[sample_rows(len(history.ends), 500, np.random.default_rng(0))]
    y, _ = history.windows(ends, int(min(length, 5 * _LONGEST_SEASON)))
    y = y - slope_of(y, np.inf)[:, None] * np.arange(y.shape[1])
    y = y - mean_of(y)[:, None]
    count, y = np.isfinite(y).sum(), np.nan_to_num(y / np.sqrt(mean_of(y * y) + 1e-300)[:, None])
    power = (np.abs(np.fft.rfft(y, 2 * y.shape[1])) ** 2).sum(axis=0)
    acf = np.fft.irfft(power)[: longest + 2] / count
    # A peak's height is over the lowest point before it, so a slow decay has none.
    heights = np.minimum(acf, acf - np.minimum.accumulate(acf))[1:-1]
    heights *= (acf[1:-1] >= acf[:-2]) & (acf[1:-1] >= acf[2:])
    if heights.max() < max(0.03, 3.5 / np.sqrt(count)):
        return [1]
    season = 1 + int(np.argmax(heights >= 0.7 * heights.max()))
    # With one season the peaks at its multiples fade. One that rises again is a second season.
    peaks = acf[season:-1:season]
    rises = peaks - np.minimum.accumulate(peaks)
    if rises.max() < max(0.05, 5 / np.sqrt(count)):
        return [season]
    return [season, season * (1 + int(np.argmax(rises >= 0.7 * rises.max())))]
