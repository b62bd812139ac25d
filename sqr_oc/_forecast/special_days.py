"""Days on which series leave their weekly pattern: fixed dates, days of the month and holidays.

Each day has a key under each rule of the calendar, such as "25 December" or "the fourth Thursday of
November". A key has an effect if its days departed alike from the same weekdays around them.
"""

import datetime
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from dateutil.easter import easter

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.times import cell_of
from sqr_oc._forecast.clock import DAY, places_in_month
from sqr_oc._forecast.smoothing import count_of, mean_of
from sqr_oc._persistence import saved_as

_YEARS_AHEAD = 30  # for which a country's holidays are stored
_WEEKS = np.array([-3, -2, -1, 1, 2, 3])  # whose same weekday sets what is usual for a day
_SHUT = 0.3  # a day with less than this share of its usual value says nothing of the level
_KEYS, _DAYS = 2**16, 2**22  # more than any rule's keys, and than twice the days from 1970


@saved_as("holidays", keeps="nothing")
@dataclass
class Holidays:
    """Sorted days since 1970, and the number of each one's name."""

    days: np.ndarray
    names: np.ndarray
    closed: bool = False  # whether the table had no row on any of them

    @classmethod
    def of(cls, given: Any, times: np.ndarray) -> Self:
        """From a country's code, such as "US" or "GB-SCT", or a collection of dates."""
        first, last = (cell_of(end, "date").year for end in (times.min(), times.max()))
        given = _of_country(given) if isinstance(given, str) else deepcopy(given)
        if isinstance(given, Mapping):
            for year in range(first, last + _YEARS_AHEAD):  # the `holidays` package fills in lazily
                given.get(datetime.date(year, 1, 1))
        raw = RawColumn("holidays", np.fromiter(given, object)).with_dates_read()[0]
        if raw.time_kind() != "date":
            raise ValueError(
                "holidays must be a country's code, such as 'US', or a collection of dates; got "
                f"{raw.first()!r} among them."
            )
        days = raw.seconds("date", None, None) // DAY
        names = [*map(str, given.values())] if isinstance(given, Mapping) else [""] * len(days)
        days, first_of = np.unique(np.nan_to_num(days, nan=-_DAYS), return_index=True)
        within = days[(times.min() <= days * DAY) & (days * DAY <= times.max())]
        closed = len(within) >= 3 and not np.isin(times // DAY, within).any()
        return cls(days.astype(int), np.unique(names, return_inverse=True)[1][first_of], closed)

    def counts(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """`(n, 3)`: the holidays within each step, and within it moved by a day each way."""
        first = starts // DAY
        last = np.where(ends - starts > 4 * DAY, ends // DAY, first + 1)
        shifts = np.array([0, 1, -1])
        return np.subtract(
            *(self.days.searchsorted(end[:, None] + shifts) for end in (last, first))
        )

    def keys(self, days: np.ndarray) -> np.ndarray:
        """3 * name for a holiday, plus 1 for the day before one and 2 for the day after; or -1."""
        found = np.full(len(days), -1)
        for kind, shift in ((2, -1), (1, 1), (0, 0)):
            places = self.days.searchsorted(days + shift).clip(max=len(self.days) - 1)
            found = np.where(
                self.days[places] == days + shift, 3 * self.names[places] + kind, found
            )
        return found


def _of_country(code: str) -> Any:
    try:
        import holidays
    except ImportError as error:
        raise ImportError(
            f"holidays={code!r} needs the holidays package: pip install 'sqr_oc[holidays]'. Or "
            "pass the dates themselves."
        ) from error
    country, _, region = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError as error:
        raise ValueError(
            f"holidays={code!r} is no country or region that the holidays package knows. Give an "
            "ISO 3166 code, such as 'US' or 'GB-SCT', or a collection of dates."
        ) from error


@saved_as("special_days", keeps="aggregates")
@dataclass
class SpecialDays:
    """A sum of effects. Each belongs to a key under a rule, in all series or in one."""

    relative: bool  # whether they are shares of the usual value, as they are if y is never negative
    holidays: Holidays | None
    names: np.ndarray  # sorted, as from `_names`
    effects: np.ndarray  # (names, 2): the effect, and its variance from one occurrence to the next
    # For the days of the fit: sorted `_cells`, and what a day's own value adds to its effects.
    seen: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def fit(
        cls, series: np.ndarray, times: np.ndarray, y: np.ndarray, holidays: Holidays | None
    ) -> Self | None:
        """By backfitting: first the effects that all series share, and then each one's own."""
        cells, which = np.unique(_cells(series, times), return_inverse=True)
        counts, relative = np.bincount(which), bool(y.min() >= 0)
        means = np.where(counts >= 0.7 * np.median(counts), np.bincount(which, y) / counts, np.nan)
        departures, weights = _departures(cells, means, relative)
        series, days = np.divmod(cells, _DAYS)
        days, own = days - _DAYS // 2, np.zeros(len(cells))
        found: list[tuple[np.ndarray, np.ndarray]] = []
        if relative and np.ptp(series):
            shared, which = np.unique(days, return_inverse=True)
            total = np.bincount(which, weights)
            mean = np.bincount(which, weights * departures) / (total + 1e-300)
            total = _precisions(mean, total, 0 * shared)
            fitted, inside, found = _backfitted(0 * shared - 1, shared, mean, total, holidays)
            departures, own = departures - fitted[which], inside[which]
        _, inside, more = _backfitted(series, days, departures, weights, holidays)
        names, effects = map(np.concatenate, zip(*found, *more, strict=True))
        if not len(names):
            return None
        order = np.argsort(names)
        return cls(relative, holidays, names[order], effects[order], (cells, own + inside))

    def added(
        self, usual: np.ndarray, series: np.ndarray, times: np.ndarray, seen: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values with their days' effects, and how far such days have differed."""
        effects, variances = self._at(series, times)
        if seen and self.seen:
            effects -= self.seen[1][self.seen[0].searchsorted(_cells(series, times))]
        unit = np.abs(usual) if self.relative else 1
        return usual + unit * effects.clip(
            min=-1 if self.relative else -np.inf
        ), unit * variances**0.5

    def removed(self, y: np.ndarray, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The values as they would have been on ordinary days, or NaN where none can tell."""
        effects = self._at(series, times)[0]
        return (
            y / np.where(1 + effects > _SHUT, 1 + effects, np.nan) if self.relative else y - effects
        )

    def _at(self, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        days, which = np.unique(times // DAY, return_inverse=True)
        total = np.zeros((len(series), 2))
        for rule, keys in enumerate(_keys(days.astype(int), self.holidays)):
            for owner in (-1, series):
                names = _names(owner, rule, keys[which])
                places = self.names.searchsorted(names).clip(max=len(self.names) - 1)
                total += self.effects[places] * (self.names[places] == names)[:, None]
        return total.T


def _cells(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    return series * _DAYS + (times // DAY).astype(int) + _DAYS // 2


def _names(owner: np.ndarray | int, rule: int, keys: np.ndarray) -> np.ndarray:
    """A number for each series (or -1 for all), rule and key."""
    return ((owner + 1) * 16 + rule) * _KEYS + keys + 1


def _keys(days: np.ndarray, holidays: Holidays | None) -> list[np.ndarray]:
    """Each day's key under each rule, or -1 where the rule says nothing of it."""
    dates = days.astype("M8[D]")
    (day, left), weekday = places_in_month(days * DAY), (days + 3) % 7
    month, weekend = dates.astype("M8[M]").astype(int) % 12, weekday > 4
    years, which = np.unique(dates.astype("M8[Y]").astype(int) + 1970, return_inverse=True)
    since = (dates - np.array([easter(year) for year in years.tolist()], "M8[D]")[which]).astype(
        int
    )
    found = [day, np.where(left < 3, left, -1)]
    if holidays:
        named = holidays.keys(days)
        found += [np.where(named < 0, -1, named % 3 * 2 + weekend), named]
    return [
        *found,
        month * 32 + day,
        (month * 32 + day) * 2 + weekend,
        (month * 7 + weekday) * 5 + (day - 1) // 7,
        np.where(left < 7, month * 7 + weekday, -1),
        np.where(np.abs(since) < 4, since + 4, -1),
    ]


def _departures(cells: np.ndarray, y: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each day's from a trimmed mean of the same weekdays around it, and its precision."""
    wanted = cells[:, None] + 7 * _WEEKS
    places = cells.searchsorted(wanted).clip(max=len(cells) - 1)
    around = np.sort(np.where(cells[places] == wanted, y[places], np.nan))
    count, ranks = count_of(around)[:, None], np.arange(len(_WEEKS))
    usual = mean_of(around, (ranks > 0) & (ranks < count - 1))
    known = (count[:, 0] >= 3) & ~np.isnan(y) & ((usual > 0) | (not relative))
    series = np.unique(cells // _DAYS, return_inverse=True)[1]
    unit = np.where(known & relative, usual, 1)
    found, sizes = np.where(known, (y - usual) / unit, 0), known * unit**2
    # Trimming biases what is usual, if y is skewed.
    bias = np.bincount(series, sizes * found.clip(-1, 3)) / (np.bincount(series, sizes) + 1e-300)
    found -= bias[series] * relative
    return found, _precisions(found, sizes, series)


def _precisions(values: np.ndarray, weights: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The weights, scaled in each series to be the precisions of its ordinary values."""
    squares, counts = weights * values**2, np.bincount(series, weights > 0) + 1e-300
    variances = np.full(len(counts), np.inf)
    for _ in range(4):
        variances = np.bincount(series, np.minimum(squares, 9 * variances[series])) / counts
    least = 1e-12 * np.bincount(series, weights) / counts + 1e-300
    return weights / np.maximum(variances, least)[series]


def _backfitted(
    owners: np.ndarray, days: np.ndarray, y: np.ndarray, weights: np.ndarray, holidays: Any
) -> tuple[np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The fitted values, what each row's own y adds to them, and each rule's names and effects."""
    distinct, which = np.unique(days, return_inverse=True)
    rules = [
        (*np.unique(_names(owners, i, keys[which]), return_inverse=True), keys[which] >= 0)
        for i, keys in enumerate(_keys(distinct, holidays))
    ]
    fitted, own, found = np.zeros((len(rules), len(y))), np.zeros((len(rules), len(y))), {}
    for _ in range(2):
        for i, (names, key, applies) in enumerate(rules):
            rest, w = y - fitted.sum(axis=0) + fitted[i], weights * applies
            total, count = np.bincount(key, w) + 1e-300, np.bincount(key, w > 0)
            mean, shares = np.bincount(key, w * rest) / total, w / total[key]
            errors = rest - mean[key]
            variance = np.bincount(key, (shares * errors) ** 2) * count / np.maximum(count - 1, 1)
            # Firm thresholding of a t statistic, which must be higher the more keys are tried.
            needed = 2 + np.log(len(np.unique(names % _KEYS)))
            trust = np.clip(mean**2 / np.maximum(variance, 1 / total) / needed - 1, 0, 1)
            trust *= count > 1
            fitted[i] = (trust * mean)[key]
            own[i] = trust[key] * errors * shares / np.maximum(1 - shares, 0.01)
            found[i] = names[trust > 0], np.c_[trust * mean, trust * variance * count][trust > 0]
    return fitted.sum(axis=0), own.sum(axis=0), [*found.values()]
