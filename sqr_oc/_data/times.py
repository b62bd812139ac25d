"""Dates, durations and times of day as seconds. A date counts from 1970 on its local clock."""

import datetime
import re
from collections.abc import Iterable
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np

from sqr_oc._data.labels import is_blank

_HOUR, _DAY = 3600, 86_400
_PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
# A cycle gets smooth waves, and an indicator for each of its natural parts.
_WAVES = {"day": 3, "week": 1, "year": 2}
_PARTS = {"day": 24, "week": 7, "year": 0}
_LEAST_TURNS = 1.5

TimeKind = Literal["date", "duration", "time"]
_EPOCH = datetime.datetime(1970, 1, 1)


def kind_of(cell_type: type) -> TimeKind | None:
    """Which kind of time a cell of this type holds, if any."""
    if issubclass(cell_type, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cell_type, datetime.time):
        return "time"
    # pandas' periods derive from none of Python's types of time.
    dated = issubclass(cell_type, datetime.date | np.datetime64) or hasattr(cell_type, "start_time")
    return "date" if dated else None


def zone_of(cells: Iterable[Any]) -> str | None:
    """The name of these dates' zone. If it has none, their least offset from UTC stands for it."""
    offsets = set()
    for cell in cells:
        if isinstance(cell, datetime.datetime) and cell.tzinfo:
            if name := _name_of(cell.tzinfo):
                return name
            offsets.add(cell.utcoffset() or datetime.timedelta())
    return str(datetime.timezone(min(offsets))) if offsets else None


def _name_of(zone: datetime.tzinfo) -> str | None:
    """zoneinfo and pytz have it as an attribute, and dateutil as the end of a file's path."""
    if path := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(\w[-+\w/]*)'\)", repr(zone)):
        return path[1]
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def on_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Seconds in UTC as the clock of a zone showed them."""
    # Clocks change only at a quarter of an hour.
    starts, which = np.unique(np.nan_to_num(seconds) // 900 * 900, return_inverse=True)
    clock, epoch = _zone(zone), _EPOCH.replace(tzinfo=datetime.UTC)
    moments = ((epoch + datetime.timedelta(seconds=start)).astimezone(clock) for start in starts)
    offsets = np.array([moment.utcoffset() for moment in moments], "timedelta64[s]")
    return seconds + offsets.astype(float)[which]


def array_seconds(times: np.ndarray) -> np.ndarray:
    """For NumPy's own dates or durations."""
    times = times.astype("datetime64[us]" if times.dtype.kind == "M" else "timedelta64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def cell_seconds(value: Any, zone: str | None) -> float:
    """For one cell of any kind of time."""
    if is_blank(value):
        return np.nan
    if isinstance(value, np.generic):
        return array_seconds(np.array([value])).item()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value.replace(tzinfo=None))
    value = getattr(value, "start_time", value)
    if not isinstance(value, datetime.datetime):
        return (value - _EPOCH.date()).total_seconds()
    if value.tzinfo and zone:
        value = value.astimezone(_zone(zone))
    return (value.replace(tzinfo=None) - _EPOCH).total_seconds()


def cell_of(seconds: float, kind: str) -> Any:
    """The cell that has these seconds."""
    if np.isnan(seconds):
        return None
    elapsed = datetime.timedelta(seconds=float(seconds))
    if kind == "duration":
        return elapsed
    return _EPOCH + elapsed if kind == "date" else (_EPOCH + elapsed).time()


def _zone(name: str) -> datetime.tzinfo | None:
    offset = name.removeprefix("UTC")
    if offset.startswith(("+", "-")):
        return datetime.datetime.strptime(offset, "%z").tzinfo
    return ZoneInfo(name)


def cycles_in(seconds: np.ndarray) -> list[str]:
    """The cycles that these dates go through more than once, and are fine enough to show."""
    distinct = np.unique(seconds[~np.isnan(seconds)])
    if len(distinct) < 2:
        return []
    step, span = np.median(np.diff(distinct)), distinct[-1] - distinct[0]
    return [
        cycle
        for cycle, period in _PERIODS.items()
        if span >= _LEAST_TURNS * period and step <= 0.6 * period
    ]


def shape(cycle: str | float) -> tuple[float, int, int]:
    """A cycle's period, waves and parts. A number stands for one wave of that period."""
    if isinstance(cycle, str):
        return _PERIODS[cycle], _WAVES[cycle], _PARTS[cycle]
    return cycle, 1, 0
