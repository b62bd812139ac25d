"""The features of a forecast: a classical forecast of the cleaned series, lags and the calendar."""

from dataclasses import dataclass, replace

import numpy as np

from sqr_oc._data.times import on_clock
from sqr_oc._forecast.clock import DAY, HOUR, WEEK, Clock
from sqr_oc._forecast.history import History
from sqr_oc._forecast.outliers import at_latest_level, spikes
from sqr_oc._forecast.responses import Responses
from sqr_oc._forecast.smoothing import by_phase, count_of, mean_of
from sqr_oc._forecast.special_days import Holidays, SpecialDays
from sqr_oc._forecast.theta import Features, ThetaFeatures, by_windows
from sqr_oc._persistence import saved_as


@saved_as("calendar_featurizer", keeps="nothing")
@dataclass
class Featurizer:
    """Known columns, special days and outliers leave a window before its base is read."""

    theta: ThetaFeatures
    clock: Clock
    zone: str | None  # if the clock counts in UTC, the zone whose hours the seasons follow
    periods: list[float]  # in seconds, of the calendar's cycles that the history goes through
    holidays: Holidays | None
    special_days: SpecialDays | None
    responses: Responses | None

    @property
    def width(self) -> int:
        """That of a window."""
        return self.theta.width

    def local_times(self, steps: np.ndarray) -> np.ndarray:
        """Seconds since 1970 on the local clock."""
        times = self.clock.times(steps)
        return on_clock(times, self.zone) if self.zone else times

    def transform(
        self,
        history: History,
        origins: np.ndarray,
        leads: np.ndarray,
        covariates: np.ndarray,
        *,
        seen: bool = False,
    ) -> Features:
        """For rows that lie `leads` steps after their origins. X starts with the covariates.

        If the rows were `seen` in fit, a special day's effect is that of its other occurrences.
        """
        series, steps = history.series[origins], history.steps[origins] + leads
        local, places = self.cleaned(history)
        times = self.local_times(steps)
        local_steps = self._local_steps(steps, times)
        leads = np.maximum(local_steps - local.steps[places[origins]], 1)
        X, base, scale = by_windows(
            self._of_windows, local, self.width, places[origins], leads, covariates
        )
        angles = 2 * np.pi * times[:, None] / self.periods
        parts = [X, np.sin(angles), np.cos(angles)]
        if self.holidays:
            parts.append(self.holidays.counts(times, self.local_times(steps + 1)))
        unit = np.where(scale > 0, scale, 1.0)
        if self.responses:
            factors, unknown = self.responses.factors(local_steps, covariates)
            parts.append(np.arcsinh(base * (factors - 1) / unit))
            base = base * factors
            scale = np.hypot(scale * np.sqrt(factors), base * unknown)
        if self.special_days:
            usual, (base, spread) = base, self.special_days.added(base, series, times, seen)
            parts += [np.arcsinh((base - usual) / unit), np.arcsinh(spread / unit)]
        return Features(np.column_stack(parts), base, scale)

    def _local_steps(self, steps: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where the clocks go forward these skip an hour, and where they go back, repeat one."""
        if not self.zone or HOUR % self.clock.size:
            return steps
        return steps + ((times - self.clock.times(steps)) // self.clock.size).astype(int)

    def cleaned(self, history: History) -> tuple[History, np.ndarray]:
        """The history on the local clock and without known effects, and each row's place in it."""
        times, values = self.local_times(history.steps), history.values
        steps = self._local_steps(history.steps, times)
        if self.responses:
            values = values / self.responses.factors(steps, history.covariates)[0]
        if self.special_days:
            values = self.special_days.removed(values, history.series, times)
        local = replace(history, steps=steps, values=values)
        order = np.lexsort([local.steps, local.series])
        return History(*(column[order] for column in local.columns)), np.argsort(order)

    def _of_windows(
        self, y: np.ndarray, past: np.ndarray, i: np.ndarray, h: np.ndarray, ahead: np.ndarray
    ) -> Features:
        theta, lags = self.theta, sorted({1, self.theta.season, *self.theta.longer})
        y[count_of(y) == 0, -1] = 0
        last, y = y[i, -1], np.where(spikes(y, theta.season, theta.whole), np.nan, y)
        y = at_latest_level(y, theta.season, theta.whole)
        X, base, scale = theta.of_windows(y, past, i, h, ahead)
        moves = [np.nan_to_num(last - base)]  # which shows a spike that may yet be a new level
        for season in lags[1:]:
            moves += [np.nan_to_num(one - base) for one in _running_medians(y, season, i, h)]
        moves = [np.arcsinh(one / np.where(scale > 0, scale, 1.0)) for one in moves]
        # A known column's effect may be non-linear, so its values count as well as their changes.
        known = past[..., theta.varying]
        usual = mean_of(known[:, -max(theta.season, 4) :])[i]
        lagged = (known[i, (h - 1) % lag - lag] for lag in lags)
        earlier = [usual, *(np.where(np.isnan(one), usual, one) for one in lagged)]
        X = np.column_stack([X, *moves, *earlier])
        return Features(X, base, scale)


def _running_medians(y: np.ndarray, season: int, i: np.ndarray, h: np.ndarray) -> list[np.ndarray]:
    """Those of the same phase's last three values and last five, which one bad day cannot move."""
    lags, found = by_phase(y[:, -5 * season :], season)[i, :, (h - 1) % season], []
    for ordered in (np.sort(lags[:, :3]), np.sort(lags)):
        count = count_of(ordered)[:, None]
        found.append(np.take_along_axis(ordered, np.c_[count - 1, count] // 2, 1).mean(axis=1))
    return found


def periods_of(clock: Clock, times: np.ndarray) -> list[float]:
    """The day, the week and the year, where the steps are shorter and the times span two."""
    if clock.unit in ("number", "month"):
        return []
    step = clock.size * (DAY if clock.unit == "business day" else 1)
    return [one for one in (DAY, WEEK, 365.2425 * DAY) if 2 * step <= one <= np.ptp(times) / 2]
