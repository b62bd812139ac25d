"""Dates, durations and times of day as seconds. A date counts from 1970 on its local clock."""

import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.labels import is_missing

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


def local(series: nw.Series[Any], zone: str | None) -> np.ndarray:
    """A series of dates as the clock showed them: in `zone`, if both have one."""
    if getattr(series.dtype, "time_zone", None):
        series = (series.dt.convert_time_zone(zone) if zone else series).dt.replace_time_zone(None)
    return series.to_numpy()


def array_seconds(times: np.ndarray) -> np.ndarray:
    """For NumPy's own dates or durations."""
    times = times.astype("datetime64[us]" if times.dtype.kind == "M" else "timedelta64[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def cell_seconds(value: Any, zone: str | None) -> float:
    """For one cell of any kind of time."""
    if is_missing(value):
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
