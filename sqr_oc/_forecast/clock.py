"""Number the steps of a time column: whole numbers, fixed spans, business days or months."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from sqr_oc._persistence import saved_as

HOUR, DAY, WEEK = 3600, 86_400, 604_800
_MONTH = 30.44 * DAY
# A month's first business day is at most this many days from its start.
_SLACK = 3
# A gap is the step if it is the shortest of those with this share of the commonest one's count.
_COMMON = 0.1
_FEWEST_WEEKDAYS = 10  # without a weekend, to show that weekends are left out


@saved_as("clock", keeps="labels")
@dataclass
class Clock:
    """Step k is at `phase + k * size` ticks. A tick is the cell itself, or the named unit."""

    unit: Literal["number", "second", "business day", "month"]
    size: float
    phase: float
    day: int = 1  # of the month, where 31 is its last

    @classmethod
    def of(cls, times: np.ndarray, follows: np.ndarray, dated: bool) -> Self:
        """From sorted times, and flags of those that follow an earlier one of their series."""
        gap = _usual_gap(times, follows)
        clock = cls("second" if dated else "number", 1, 0)
        if dated and abs(gap - max(round(gap / _MONTH), 1) * _MONTH) <= (_SLACK + 1) * DAY:
            day, left = _places_in_month(times)
            monthly = cls("month", 1, 0, 31 if np.median(left) < 1 else int(np.median(day)))
            four_weekly = np.mean(np.diff(times)[follows[1:]] == 4 * WEEK) > 0.9
            clock = monthly if monthly._ticks(times)[1].mean() > 0.9 and not four_weekly else clock
        elif dated and gap == DAY and len(np.unique(times)) >= _FEWEST_WEEKDAYS:
            clock = cls("business day", 1, 0) if np.is_busday(_days(times)).all() else clock
        ticks = clock._ticks(times)[0]
        size = _usual_gap(ticks, follows)
        phases, counts = np.unique(ticks % size, return_counts=True)
        return cls(clock.unit, size, float(phases[counts.argmax()]), clock.day)

    def steps(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each time's step, and whether it falls on one."""
        ticks, on_tick = self._ticks(times)
        steps = (ticks - self.phase) / self.size
        return steps.round().astype(int), on_tick & (np.abs(steps - steps.round()) < 1e-6)

    def times(self, steps: np.ndarray) -> np.ndarray:
        """The inverse of `steps`."""
        ticks = self.phase + steps * self.size
        if self.unit == "business day":
            return np.busday_offset(np.datetime64(0, "D"), ticks.astype(int)).astype(float) * DAY
        if self.unit == "month":
            months = ticks.astype(int).astype("M8[M]")
            days = np.minimum(months.astype("M8[D]") + self.day, (months + 1).astype("M8[D]")) - 1
            return days.astype(float) * DAY
        return ticks

    def seasons(self) -> list[int]:
        """The lengths in steps of the calendar's cycles, shortest first."""
        cycles = {"second": (DAY, WEEK, 52 * WEEK), "business day": (5, 260), "month": (12,)}
        cycles["second"] = (HOUR, DAY) if self.size < 60 else cycles["second"]
        lengths = [cycle / self.size for cycle in cycles.get(self.unit, ())]
        return [int(length) for length in lengths if length >= 2 and length % 1 == 0]

    def describe(self) -> str:
        """The step in words."""
        size, unit = self.size, str(self.unit)
        if unit == "second":
            spans = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60}
            unit = next((name for name, span in spans.items() if size % span == 0), unit)
            size /= spans.get(unit, 1)
        return f"{size:g}" if unit == "number" else f"{size:g} {unit}{'s' * (size != 1)}"

    def _ticks(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.unit == "business day":
            days = _days(times)
            return np.busday_count("1970-01-01", days).astype(float), np.is_busday(days)
        if self.unit == "month":
            day, left = _places_in_month(times)
            near = np.abs(day - np.minimum(self.day, day + left)) <= _SLACK
            return _days(times).astype("M8[M]").astype(float), near
        return times, np.ones(len(times), bool)


def _usual_gap(ticks: np.ndarray, follows: np.ndarray) -> float:
    gaps = np.diff(ticks)[follows[1:]]
    gaps, counts = np.unique(gaps[gaps > 0].round(6), return_counts=True)
    return float(gaps[counts >= _COMMON * counts.max()][0])


def _days(times: np.ndarray) -> np.ndarray:
    return (times // DAY).astype(int).astype("M8[D]")


def _places_in_month(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The day of the month, and the days that are left of it."""
    days = _days(times)
    months = days.astype("M8[M]")
    return (days - months).astype(int) + 1, (months + 1 - days).astype(int) - 1
