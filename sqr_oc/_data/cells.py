"""Read one column of a frame or array as numbers, times or category codes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data import times
from sqr_oc._data.amounts import amount_of, refuse_disguised, unit_of
from sqr_oc._data.date_text import read_dates, spell_dates
from sqr_oc._data.labels import (
    NUMBER_TYPES,
    TRUTH_VALUES,
    is_blank,
    is_missing,
    label_of,
    sorted_labels,
)

# Text with no more distinct values than this is a category, whatever it looks like.
_FEW = 20
_LONGEST = 100_000
_YEAR = 365.2425 * 86_400


@dataclass
class RawColumn:
    """A column as it was given: floats, NumPy's times, or objects with None for a missing value."""

    name: str
    cells: np.ndarray
    declared_category: bool = False
    utc_zone: str | None = None  # if NumPy's dates are in UTC, the zone that they came in

    @classmethod
    def of_array(cls, position: int, values: np.ndarray) -> "RawColumn":
        """Wrap one column of an array."""
        if values.dtype.kind in "mM":
            return cls(str(position), values)
        exact = values.dtype.kind in "bf" or (values.dtype.kind in "iu" and _fits_floats(values))
        return cls(str(position), values.astype(float if exact else object))

    @classmethod
    def of_series(cls, series: nw.Series[Any]) -> "RawColumn":
        """Wrap one column of a frame."""
        name, dtype = repr(series.name), series.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            values = series.to_numpy()
            if values.dtype == object:  # decimals, or truth values with gaps
                values = series.cast(nw.Float64).to_numpy()
            if dtype not in (nw.Int64, nw.UInt64) or _fits_floats(values):
                return cls(name, values.astype(float, copy=False))
        elif dtype == nw.Datetime and getattr(dtype, "time_zone", None):
            utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            zone = times.zone_of(series.drop_nulls().head(1).to_list()) or "UTC"
            return cls(name, utc.to_numpy(), utc_zone=zone)
        elif dtype in (nw.Datetime, nw.Duration):
            return cls(name, series.to_numpy())
        cells = np.fromiter(series.to_list(), object, len(series))
        cells[series.is_null().to_numpy()] = None
        return cls(name, cells, dtype in (nw.Categorical, nw.Enum))

    @property
    def zone(self) -> str | None:
        """The time zone of a column of dates."""
        return times.zone_of(self.cells) if self.cells.dtype == object else self.utc_zone

    def first(self) -> Any:
        """The first cell that is not missing, or None."""
        return next((value for value in self.cells if not is_blank(value)), None)

    def time_kind(self) -> times.TimeKind | None:
        """The kind of time that the column holds, if any."""
        if self.cells.dtype != object:
            return times.kind_of(self.cells.dtype.type)
        return times.kind_of(type(self.first()))

    def with_dates_read(self) -> tuple["RawColumn", str | None]:
        """With dates in place of text that spells them, and their order of day, month and year."""
        if self.cells.dtype != object or not isinstance(self.first(), str):
            return self, None
        if not spell_dates(self._texts(), _FEW):
            return self, None
        return self._parsed(None)

    def seconds(
        self, kind: str, zone: str | None, order: str | None, near: float = np.nan
    ) -> np.ndarray:
        """Times of this kind as seconds: dates on the clock of `zone`, and `near` these seconds."""
        if self.cells.dtype != object and self.time_kind() == kind:
            seconds = times.array_seconds(self.cells)
            return times.on_clock(seconds, zone or self.utc_zone) if self.utc_zone else seconds
        cells = self.cells if kind == "duration" else self._parsed(order, near)[0].cells
        for value in cells:
            if times.kind_of(type(value)) != kind and not is_blank(value):
                raise ValueError(
                    f"Column {self.name} held {kind}s in fit, or at its top, but it has the cell "
                    f"{str(value)!r}. Convert that to a {kind}, or leave it empty."
                )
        return np.array([times.cell_seconds(value, zone) for value in cells])

    def _texts(self) -> list[str]:
        return [one for one in self._distinct() if isinstance(one, str) and one.strip()]

    def _parsed(self, order: str | None, near: float = np.nan) -> tuple["RawColumn", str | None]:
        if self.cells.dtype != object or not (texts := self._texts()):
            return self, order
        dates, order = read_dates(self.name, texts, order, 1970 + near / _YEAR)
        cells = (dates.get(cell) if isinstance(cell, str) else cell for cell in self.cells)
        return RawColumn(self.name, np.fromiter(cells, object, len(self.cells))), order

    def categories(self, wanted: bool | None = None) -> list[str] | None:
        """The sorted labels, or None for numbers. `wanted` is the user's word on which it is."""
        if self.cells.dtype != object and not wanted:
            return None
        values = [value for value in self._distinct() if not is_blank(value)]
        if wanted is False and all(number_of(value) is not None for value in values):
            return None
        if not (wanted or self.declared_category) and self._holds_numbers(values):
            return None
        return sorted_labels({label_of(value) for value in values})

    def check_lengths(self, labels: list[str]) -> None:
        """Refuse a label that is too long to keep."""
        if (longest := max(map(len, labels), default=0)) > _LONGEST:
            raise ValueError(
                f"Column {self.name} has a cell of {longest:,} characters, and the limit is "
                f"{_LONGEST:,}. Drop the column, or list it in text_features."
            )

    def numbers(self) -> np.ndarray:
        """The cells as floats."""
        if self.cells.dtype.kind == "f":
            return self.cells
        lookup = {
            value: number_of(TRUTH_VALUES.get(str(value).strip().lower(), value))
            for value in self._distinct()
        }
        for value, number in lookup.items():
            if number is None:
                raise ValueError(
                    f"Column {self.name} should hold numbers, but it has the cell {value!r}. "
                    "Correct the cell, or make it NaN."
                )
        return np.fromiter(map(lookup.__getitem__, self.cells), float, len(self.cells))

    def unit(self) -> str | None:
        """The one that every cell has beside its number, if any."""
        if self.cells.dtype != object or not isinstance(self.first(), str):
            return None
        values = [value for value in self._distinct() if not is_blank(value)]
        return unit_of(self.name, values) if all(isinstance(v, str) for v in values) else None

    def amounts(self, unit: str) -> np.ndarray:
        """The numbers in cells that have this unit."""

        def read(value: Any) -> float:
            if (found := np.nan if is_blank(value) else amount_of(str(value), unit)) is None:
                raise ValueError(
                    f"Column {self.name} held amounts such as {unit.format(12.5)!r} in fit, but it "
                    f"has the cell {label_of(value)!r}. Write that likewise, or leave it empty."
                )
            return found

        return self.codes(read)

    def codes(self, code_of: Callable[[Any], float]) -> np.ndarray:
        """Each cell's code."""
        lookup = {value: code_of(value) for value in self._distinct()}
        return np.fromiter(map(lookup.__getitem__, self.cells), float, len(self.cells))

    def _distinct(self) -> list[Any]:
        if self.cells.dtype != object:
            # Each NaN would be a key of its own.
            missing, self.cells = np.isnan(self.cells), np.fromiter(self.cells, object)
            self.cells[missing] = None
        for kind in set(map(type, self.cells)):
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
        words, many = [value for value in text if number_of(value) is None], len(values) > _FEW
        if not text and len(set(map(float, values))) < 0.9 * len(values):
            return False  # ids that differ only past a float's last digit
        if not words:
            return len(text) < len(values) or not self._are_codes(text, many)
        if many and len(words) > 3:
            refuse_disguised(self.name, [str(value) for value in values])
        timed = any(times.kind_of(type(word)) for word in words)
        if timed or (many and len(words) <= len(values) / 5) or len(text) < len(values) / 2:
            what = "dates or times among other cells:" if timed else "mostly numbers, but also"
            raise ValueError(
                f"Column {self.name} holds {what} {words[:3]}. Correct those cells or make them "
                "NaN. If these are labels, list the column in categorical_features, or give it a "
                "categorical dtype."
            )
        return False

    def _are_codes(self, text: list[Any], many: bool) -> bool:
        """Digits alone are labels, unless they are spread as amounts are.

        Amounts have many lengths and no leading 0. Some repeat, but too few to learn one by one.
        """
        digits = [word for value in text if (word := str(value).strip())]
        if not digits or not all(map(str.isdigit, digits)):
            return False
        if not many or any(word[0] == "0" != word for word in digits):
            return True
        counts = np.array(
            [count for cell, count in Counter(self.cells).items() if not is_missing(cell)]
        )
        lone = np.mean(counts == 1)
        return len(set(map(len, digits))) == 1 or lone == 1 or lone < 0.25


def number_of(value: Any) -> float | None:
    """A cell as a float, or None if it is no number. A blank is missing."""
    if is_blank(value):
        return np.nan
    try:
        return None if isinstance(value, np.datetime64 | np.timedelta64) else float(value)
    except (TypeError, ValueError):
        return None


def _fits_floats(integers: np.ndarray) -> bool:
    return not (np.abs(integers.astype(float)) >= 2**53).any()
