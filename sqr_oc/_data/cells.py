"""Read one column of a frame or array as numbers or as category labels."""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

_NUMBER_TYPES = (Real, Decimal, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}")
# Text with no more distinct values than this is a category, whatever it looks like.
_FEW = 20


@dataclass
class RawColumn:
    """A column as it was given: floats with NaN for a gap, or objects with None for a gap."""

    name: str
    cells: np.ndarray
    declared_category: bool = False

    @classmethod
    def of_array(cls, position: int, values: np.ndarray) -> "RawColumn":
        """Wrap one column of an array."""
        if values.dtype.kind in "mM":
            raise _time_error(str(position))
        return cls(str(position), values.astype(float if values.dtype.kind in "biuf" else object))

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> "RawColumn":
        """Wrap one column of a frame."""
        name, dtype = repr(series.name), series.dtype
        if dtype.is_temporal():
            raise _time_error(name)
        if dtype.is_numeric() or dtype == nw.Boolean:
            return cls(name, series.cast(nw.Float64).to_numpy())
        cells = np.fromiter(series.to_list(), object, len(series))
        cells[series.is_null().to_numpy()] = None
        return cls(name, cells, dtype in (nw.Categorical, nw.Enum))

    def categories(self) -> np.ndarray | None:
        """The sorted labels if this is a column of categories, or None if it holds numbers."""
        if self.cells.dtype != object:
            return None
        values = [value for value in self._distinct() if not is_gap(value)]
        if not self.declared_category and self._holds_numbers(values):
            return None
        return np.array(sorted({_label(value) for value in values}), dtype=str)

    def numbers(self) -> np.ndarray:
        """The cells as floats."""
        if self.cells.dtype != object:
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
        self.cells = self.cells.astype(object, copy=False)
        values = self._distinct()
        labels = np.array([_label(value) for value in values], dtype=str)
        first, last = (np.searchsorted(categories, labels, side) for side in ("left", "right"))
        codes = np.where(last > first, first, -1.0)
        codes[[is_gap(value) for value in values]] = np.nan
        lookup = dict(zip(values, codes.tolist(), strict=True))
        return np.fromiter(map(lookup.__getitem__, self.cells), float, len(self.cells))

    def _distinct(self) -> list[Any]:
        for kind in set(map(type, self.cells)):
            # pandas' periods derive from none of Python's types of time.
            is_time = issubclass(kind, _TIME_TYPES) or hasattr(kind, "to_timestamp")
            if is_time and not self.declared_category:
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
        text = [value for value in values if not isinstance(value, _NUMBER_TYPES)]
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
        "target, such as the hour, the weekday or the days since a start, or drop it."
    )


def is_gap(value: Any) -> bool:
    """Whether a Python object stands for a missing value."""
    if isinstance(value, _NUMBER_TYPES):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def _number(value: Any) -> float | None:
    try:
        return np.nan if is_gap(value) else float(value)
    except (TypeError, ValueError):
        return None


def _label(value: Any) -> str:
    """One label for 3 and 3.0, because a gap turns a column of integers into floats."""
    if isinstance(value, _NUMBER_TYPES) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    return str(value)
