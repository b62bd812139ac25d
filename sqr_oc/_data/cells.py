"""Read one column of a frame or array as numbers, times or category codes."""

import datetime
import re
from dataclasses import dataclass
from typing import Any, Literal
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.labels import NUMBER_TYPES, TIME_TYPES, is_gap, label_of

_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}")
# Text with no more distinct values than this is a category, whatever it looks like.
_FEW = 20


@dataclass
class RawColumn:
    """A column as it was given: floats with NaN for a gap, or objects with None for a gap."""

    name: str
    cells: np.ndarray
    declared_category: bool = False
    series: nw.Series[Any] | None = None  # kept for dates, whose zone is known only there

    @classmethod
    def of_array(cls, position: int, values: np.ndarray) -> "RawColumn":
        """Wrap one column of an array."""
        if values.dtype.kind in "mM":
            return cls(str(position), values)
        return cls(str(position), values.astype(float if values.dtype.kind in "biuf" else object))

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> "RawColumn":
        """Wrap one column of a frame."""
        name, dtype = repr(series.name), series.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            return cls(name, series.cast(nw.Float64).to_numpy())
        if dtype == nw.Datetime:
            return cls(name, _local(series, None), series=series)
        cells = np.fromiter(series.to_list(), object, len(series))
        cells[series.is_null().to_numpy()] = None
        return cls(name, cells, dtype in (nw.Categorical, nw.Enum))

    @property
    def zone(self) -> str | None:
        """The time zone of a column of dates."""
        return getattr(getattr(self.series, "dtype", None), "time_zone", None)

    def time_kind(self) -> Literal["number", "date", "duration"]:
        """How to read the time column."""
        if self.cells.dtype != object:
            return (
                "date"
                if self.cells.dtype.kind == "M"
                else "duration"
                if self.cells.dtype.kind == "m"
                else "number"
            )
        first = next((value for value in self.cells if not is_gap(value)), 0)
        if isinstance(first, datetime.timedelta | np.timedelta64):
            return "duration"
        if _is_time(type(first)):
            return "date"
        if _number(first) is None:
            raise ValueError(
                f"time_column {self.name} holds text, such as {first!r}, whose order in time is "
                "unknown. Convert it to dates, as with pandas.to_datetime, or to numbers."
            )
        return "number"

    def seconds(self, kind: str, zone: str | None) -> np.ndarray:
        """Durations, or dates on the clock of `zone`, as seconds."""
        if self.time_kind() != kind and not all(map(is_gap, self.cells)):
            raise ValueError(
                f"Column {self.name} held {kind}s in fit. Pass it as {kind}s here too."
            )
        cells = self.cells if self.series is None else _local(self.series, zone)
        if cells.dtype.kind not in "mM":
            cells = np.array([_plain_time(value, zone) for value in cells], object)
        times = cells.astype("datetime64[us]" if kind == "date" else "timedelta64[us]")
        return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)

    def categories(self) -> np.ndarray | None:
        """The sorted labels if this is a column of categories, or None if it holds numbers."""
        if self._is_numeric():
            return None
        values = [value for value in self._distinct() if not is_gap(value)]
        if not self.declared_category and self._holds_numbers(values):
            return None
        return np.array(sorted({label_of(value) for value in values}), dtype=str)

    def numbers(self) -> np.ndarray:
        """The cells as floats."""
        if self._is_numeric():
            return self.cells
        lookup = {value: _number(value) for value in self._distinct()}
        for value, number in lookup.items():
            if number is None:
                raise ValueError(
                    f"Column {self.name} should hold numbers, but it has the cell {value!r}. "
                    "Correct the cell, or make it NaN."
                )
        return np.fromiter(map(lookup.__getitem__, self.cells), float, len(self.cells))

    def codes(self, categories: np.ndarray) -> np.ndarray:
        """Each cell's position in `categories`: -1 if it is not there, and NaN for a gap."""
        if self._is_numeric():
            self.cells = self.cells.astype(object)
        values = self._distinct()
        labels = np.array([label_of(value) for value in values], dtype=str)
        first, last = (np.searchsorted(categories, labels, side) for side in ("left", "right"))
        codes = np.where(last > first, first, -1.0)
        codes[[is_gap(value) for value in values]] = np.nan
        lookup = dict(zip(values, codes.tolist(), strict=True))
        return np.fromiter(map(lookup.__getitem__, self.cells), float, len(self.cells))

    def _is_numeric(self) -> bool:
        if self.cells.dtype.kind in "mM":
            raise _time_error(self.name)
        return self.cells.dtype != object

    def _distinct(self) -> list[Any]:
        for kind in set(map(type, self.cells)):
            if _is_time(kind) and not self.declared_category:
                raise _time_error(self.name)
            if issubclass(kind, complex):
                raise ValueError(
                    f"Complex data not supported: split column {self.name} into its parts."
                )
            if kind.__hash__ is None:
                raise TypeError(
                    f"Column {self.name} has a cell of type {kind.__name__}, but each cell of the "
                    "argument must be a string or a real number. Expand or drop the column."
                )
        return list(dict.fromkeys(self.cells))

    def _holds_numbers(self, values: list[Any]) -> bool:
        """Tell numbers from labels, and refuse numbers or dates that were read as text."""
        text = [value for value in values if not isinstance(value, NUMBER_TYPES)]
        if not text:
            return True
        words = [value for value in text if _number(value) is None]
        if not words:
            # Digits alone, such as postcodes, are labels. Decimals are measurements.
            return len(text) < len(values) or not all(str(value).isdigit() for value in text)
        many = len(values) > _FEW
        if many and all(_DATE_TEXT.match(str(word)) for word in words[:100]):
            raise _time_error(self.name)
        if (many and len(words) <= len(values) / 5) or len(text) < len(values) / 2:
            raise ValueError(
                f"Column {self.name} holds mostly numbers, but also {words[:3]}. Correct those "
                "cells or make them NaN. If these are labels, give the column a categorical dtype."
            )
        return False


def _time_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name} holds dates or times. Replace it with the numbers that matter for the "
        "target, such as the hour, the weekday or the days since a start, or drop it. If new rows "
        "will come later, name it as time_column."
    )


def _is_time(kind: type) -> bool:
    # pandas' periods derive from none of Python's types of time.
    return issubclass(kind, TIME_TYPES) or hasattr(kind, "to_timestamp")


def _local(series: nw.Series[Any], zone: str | None) -> np.ndarray:
    """A series of dates as the clock showed them: in `zone`, if both have one."""
    if getattr(series.dtype, "time_zone", None):
        series = (series.dt.convert_time_zone(zone) if zone else series).dt.replace_time_zone(None)
    return series.to_numpy()


def _plain_time(value: Any, zone: str | None) -> Any:
    if is_gap(value):
        return None
    if hasattr(value, "to_timestamp"):
        return value.to_timestamp()
    if getattr(value, "tzinfo", None):
        return (value.astimezone(ZoneInfo(zone)) if zone else value).replace(tzinfo=None)
    return value


def _number(value: Any) -> float | None:
    try:
        return np.nan if is_gap(value) else float(value)
    except (TypeError, ValueError):
        return None
