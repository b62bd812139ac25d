"""Number the times that occur: whole numbers, fixed spans, opening hours, business days, months."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from sqr_oc._persistence import saved_as

HOUR, DAY, WEEK = 3600, 86_400, 604_800
_MONTH = 30.44 * DAY
# A month's first business day is at most this many days from its start.
_SLACK = 3
# A gap is the step if it is the shortest of those with this share of the commonest one's count.
_COMMON = 0.1
_FEWEST_WEEKDAYS = 10  # without a weekend, to show that weekends are left out
_BY_CHANCE = 1e-4  # a time of the week is closed if its rows were no likelier to be all missing


@saved_as("clock", keeps="labels")
@dataclass
class Clock:
    """Step k is at `phase + k * size` ticks. A tick is the cell itself, or the named unit."""

    unit: Literal["number", "second", "business day", "month"]
    size: float
    phase: float
    day: int = 1  # of the month, where 31 is its last
    roll: Any = None  # "forward" or "backward", if that day gives way to a business day
    slots: np.ndarray | None = None  # if only some steps of a week occur, which ones

    @classmethod
    def of(cls, times: np.ndarray, follows: np.ndarray, dated: bool) -> "Clock":
        """From sorted times, and flags of those that follow an earlier one of their series."""
        gap = _usual_gap(times, follows)
        clock = cls("second" if dated else "number", 1, 0)
        if dated and abs(gap - max(round(gap / _MONTH), 1) * _MONTH) <= (_SLACK + 1) * DAY:
            day, left = places_in_month(times)
            monthly = cls("month", 1, 0, 31 if np.median(left) < 1 else int(np.median(day)))
            four_weekly = np.mean(np.diff(times)[follows[1:]] == 4 * WEEK) > 0.9
            clock = monthly if monthly._ticks(times)[1].mean() > 0.9 and not four_weekly else clock
        elif dated and gap == DAY and len(np.unique(times)) >= _FEWEST_WEEKDAYS:
            clock = cls("business day", 1, 0) if np.is_busday(_days(times)).all() else clock
        ticks = clock._ticks(times)[0]
        size = _usual_gap(ticks, follows)
        phases, counts = np.unique(ticks % size, return_counts=True)
        clock = cls(clock.unit, size, float(phases[counts.argmax()]), clock.day)
        if clock.unit == "month":
            steps, days = clock.steps(times)[0], times // DAY * DAY
            rolled = (replace(clock, roll=roll) for roll in (None, "backward", "forward"))
            return max(rolled, key=lambda one: np.sum(one.times(steps) == days))
        return clock._with_slots(times, follows) if clock.unit == "second" else clock

    def steps(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each time's step, and whether it falls on one."""
        ticks, on_tick = self._ticks(times)
        steps = (ticks - self.phase) / self.size
        on_tick, steps = on_tick & (np.abs(steps - steps.round()) < 1e-6), steps.round().astype(int)
        if self.slots is None:
            return steps, on_tick
        weeks, slots = np.divmod(steps, round(WEEK / self.size))
        steps = weeks * len(self.slots) + self.slots.searchsorted(slots)
        return steps, on_tick & np.isin(slots, self.slots)

    def times(self, steps: np.ndarray) -> np.ndarray:
        """The inverse of `steps`."""
        if self.slots is not None:
            weeks, places = np.divmod(steps, len(self.slots))
            steps = weeks * round(WEEK / self.size) + self.slots[places]
        ticks = self.phase + steps * self.size
        if self.unit == "business day":
            return np.busday_offset(np.datetime64(0, "D"), ticks.astype(int)).astype(float) * DAY
        if self.unit == "month":
            months = ticks.astype(int).astype("M8[M]")
            days = np.minimum(months.astype("M8[D]") + self.day, (months + 1).astype("M8[D]")) - 1
            return (np.busday_offset(days, 0, self.roll) if self.roll else days).astype(float) * DAY
        return ticks

    def seasons(self) -> list[int]:
        """The lengths in steps of the calendar's cycles, shortest first."""
        cycles = {"second": (DAY, WEEK, 52 * WEEK), "business day": (5, 260), "month": (12,)}
        cycles["second"] = (HOUR, DAY) if self.size < 60 else cycles["second"]
        if self.slots is not None:
            a_day = np.unique((self.phase + self.slots * self.size) // DAY, return_counts=True)[1]
            found = {
                int(a_day[0]) if not np.ptp(a_day) else 1,
                len(self.slots),
                52 * len(self.slots),
            }
            return sorted(found - {1})
        lengths = [cycle / self.size for cycle in cycles.get(self.unit, ())]
        return [int(length) for length in lengths if length >= 2 and length % 1 == 0]

    def describe(self) -> str:
        """The step in words."""
        size, unit = self.size, str(self.unit)
        if unit == "second":
            spans = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60}
            unit = next((name for name, span in spans.items() if size % span == 0), unit)
            size /= spans.get(unit, 1)
        step = f"{size:g}" if unit == "number" else f"{size:g} {unit}{'s' * (size != 1)}"
        return step if self.slots is None else f"{step}, {len(self.slots)} times a week"

    def _with_slots(self, times: np.ndarray, follows: np.ndarray) -> "Clock":
        """This clock with the times of the week that occur, if chance cannot explain the others."""
        size = DAY if self.size < WEEK and not self.size % DAY else self.size
        grid = Clock("second", size, self.phase % size)
        (steps, even), a_week = grid.steps(times), WEEK / size
        if a_week % 1 or not 1 < a_week <= 10_080 or not even.all():
            return self
        # Until two weeks have passed, every day is taken to be alike.
        period = round(a_week if np.ptp(times) >= 13 * DAY or size == DAY else DAY / size)
        if a_week % period or np.ptp(steps) < 1.5 * period:
            return self
        used = np.unique(steps % period)
        found = replace(grid, slots=np.flatnonzero(np.isin(np.arange(a_week) % period, used)))
        length = np.diff(found.steps(times)[0])[follows[1:]].sum()
        missed = 1 - (follows.sum() + 0.01) / (length + 0.02)
        closed = len(used) < period and missed ** (length / len(used)) * period < _BY_CHANCE
        return found if closed else self

    def _ticks(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.unit == "business day":
            days = _days(times)
            return np.busday_count("1970-01-01", days).astype(float), np.is_busday(days)
        if self.unit == "month":
            day, left = places_in_month(times)
            near = np.abs(day - np.minimum(self.day, day + left)) <= _SLACK
            return _days(times).astype("M8[M]").astype(float), near
        return times, np.ones(len(times), bool)


def _usual_gap(ticks: np.ndarray, follows: np.ndarray) -> float:
    gaps = np.diff(ticks)[follows[1:]]
    gaps, counts = np.unique(gaps[gaps > 0].round(6), return_counts=True)
    return float(gaps[counts >= _COMMON * counts.max()][0])


def _days(times: np.ndarray) -> np.ndarray:
    return (times // DAY).astype(int).astype("M8[D]")


def places_in_month(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The day of the month, and the days that are left of it."""
    days = _days(times)
    months = days.astype("M8[M]")
    return (days - months).astype(int) + 1, (months + 1 - days).astype(int) - 1
