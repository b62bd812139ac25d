"""Observations of many series, and the windows of them that end at an origin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._data.labels import is_missing
from sqr_oc._persistence import saved_as
from sqr_oc._support.vectors import finite_numbers, one_target


@saved_as("history", keeps="rows")
@dataclass
class History:
    """A row an observation, sorted by series and then by step. An *origin* is a row's number."""

    series: np.ndarray
    steps: np.ndarray
    values: np.ndarray
    covariates: np.ndarray

    @classmethod
    def of(cls, *columns: np.ndarray) -> Self:
        """From the four fields, in any order of rows. A missing value is a missing step."""
        series, steps, values, _ = columns
        order = np.lexsort([steps, series])
        return cls(*(column[order[~np.isnan(values[order])]] for column in columns))

    def __len__(self) -> int:
        return len(self.series)

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        """The four fields."""
        return self.series, self.steps, self.values, self.covariates

    @cached_property
    def ends(self) -> np.ndarray:
        """Each series' last row."""
        return np.flatnonzero(np.diff(self.series, append=-1))

    def start_of(self, rows: np.ndarray) -> np.ndarray:
        """The first step of each of these rows' series."""
        return self.steps[self.series.searchsorted(self.series[rows])]

    def end_of(self, series: np.ndarray) -> np.ndarray:
        """The last row of each of these series, or -1 if it has none."""
        found = self.series.searchsorted(series, "right") - 1
        return np.where(self.series[found] == series, found, -1)

    def latest(self, width: int) -> Self:
        """Each series' last `width` steps."""
        kept = self.steps > self.steps[self.end_of(self.series)] - width
        return type(self)(*(column[kept] for column in self.columns))

    def find(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The row of each series and step, which broadcast, or -1."""
        found = self._keys.searchsorted(self._key(series, steps)).clip(max=len(self) - 1)
        return np.where((self.series[found] == series) & (self.steps[found] == steps), found, -1)

    def windows(self, origins: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The values `(n, width)` and covariates up to each origin, with NaN at a missing step."""
        steps = self.steps[origins, None] + np.arange(1 - width, 1)
        rows = self.find(self.series[origins, None], steps)
        covariates = np.where(rows[..., None] < 0, np.nan, self.covariates[rows])
        return np.where(rows < 0, np.nan, self.values[rows]), covariates

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._key(self.series, self.steps)

    @cached_property
    def _span(self) -> int:
        return int(np.ptp(self.steps)) + 1

    def _key(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return series * self._span + steps


def read_series(y: Any, n_rows: int) -> np.ndarray:
    """y as a vector of floats, with NaN for a missing value."""
    y = one_target(y, n_rows)
    missing = np.array([*map(is_missing, y)], bool) if y.dtype == object else y != y
    numbers = finite_numbers(np.where(missing, np.zeros(1, y.dtype), y), "y")
    return np.where(missing, np.nan, numbers)
