"""Tell the rows of groups that training had from those of new ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.labels import FEWEST_ROWS, as_labels
from sqr_oc._data.matching import KnownValues
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import position_in, take

# A column describes a group if at most this share of its variance lies within groups.
_WITHIN, _MOST_TRAITS, _MOST_COLUMNS = 0.15, 6, 100
_COARSE = 0.1  # of a trait's standard deviation: the step to which a group's mean is rounded


@saved_as("group_keys")
@dataclass
class GroupKeys:
    """A row is known if it has a group's value in `column`, and is like that group in its traits.

    Traits tell apart two groups that share a measurement by chance.
    """

    column: int
    known: KnownValues
    are_names: bool  # whether the values are categories or serial numbers, and no measurement
    has_missing: bool  # if so, a row without a value is in no group, known or new
    traits: np.ndarray  # columns
    means: np.ndarray  # (groups + 1, traits)
    tolerances: np.ndarray  # in the same shape

    @classmethod
    def of(cls, columns: Columns, cells: np.ndarray, j: int, fewest: int) -> Self | None:
        """The groups of column j that have the `fewest` rows, and more than one."""
        own = as_labels(np.asarray(cells[:, j], float))
        values, counts = np.unique(own[_present(columns, j, own)], return_counts=True)
        if not len(values := values[counts >= max(fewest, 2)]):
            return None
        which = position_in(values, own)
        rows, found = np.flatnonzero(which < len(values)), []
        which, counts = which[rows], np.bincount(which[rows], minlength=len(values) + 1)
        whole = np.array_equal(values, values.round())
        names = bool(columns[j].kind == "category" or (whole and np.ptp(values) < 2 * len(values)))
        for k, column in enumerate([] if names else columns.records[:_MOST_COLUMNS]):
            if k != j and column.scale and not (column.has_missing or column.direction):
                trait = _trait(np.asarray(cells[:, k], float)[rows], which, counts)
                found += [(trait[0], k, *trait[1:])] if trait else []
        found = sorted(found, key=lambda trait: trait[0])[:_MOST_TRAITS]
        traits, means, tolerances = (np.array([one[i] for one in found]) for i in (1, 2, 3))
        tables = (table.reshape(len(traits), len(counts)).T for table in (means, tolerances))
        missing = columns[j].has_missing
        return cls(j, KnownValues(values), names, missing, traits.astype(int), *tables)

    def __len__(self) -> int:
        return len(self.known.values)

    def look_up(self, cells: Any) -> tuple[Any, Any, Any]:
        """Each row's slot `(n,)`, and `(n, 1)` how far it is in a known group, and in a new one."""
        x = cells[:, self.column].astype(float)
        slots, known = self.known.match(x)
        known = known[:, None]
        if len(self.traits):
            departures = cells[:, self.traits] - take(self.means, slots)
            tolerances = take(self.tolerances, slots)
            departures = np.where(np.isnan(departures), 0.0, departures)
            departures = np.minimum(np.abs(departures), 1e6 * tolerances) / tolerances
            known = known * np.clip(2 - np.square(departures).mean(axis=1, keepdims=True), 0, 1)
        return slots, known, np.where(np.isnan(x[:, None]) & self.has_missing, 0.0, 1 - known)


def _trait(
    x: np.ndarray, which: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """If x describes groups: how loosely, and each group's mean and tolerance."""
    means = np.bincount(which, x, len(counts)) / counts.clip(min=1)
    departures = (x - means[which]) * counts[which] / (counts[which] - 1)
    # A value that two training groups share widens its own tolerance, and not the others'.
    usual = np.quantile(np.abs(departures), 0.7)
    slack = 1e-6 * (np.abs(x).max() + x.std())
    sometimes_moves = usual < slack < np.quantile(np.abs(departures), 0.97)
    if sometimes_moves or usual**2 >= _WITHIN * x.var():
        return None
    own = np.sqrt(np.bincount(which, departures**2, len(counts)) / counts.clip(min=1))
    step = _COARSE * x.std()
    return usual / x.std(), step * np.round(means / step), 3 * usual + 2 * own + step + 30 * slack


def _present(columns: Columns, j: int, cells: np.ndarray) -> np.ndarray:
    return cells >= 0 if columns[j].kind == "category" else ~np.isnan(cells)


def column_of_groups(columns: Columns, cells: np.ndarray, ranks: np.ndarray) -> int | None:
    """A column of labels or whole numbers with one value for each group, if groups have rows."""
    _, first, which, counts = np.unique(ranks, True, True, True)
    if counts[counts >= FEWEST_ROWS].sum() < len(ranks) / 2:
        return None
    for j, column in enumerate(columns.records[:_MOST_COLUMNS]):
        x = np.asarray(cells[:, j], float)
        named = column.kind == "category" or (column.kind == "number" and (x == x.round()).all())
        kept = x[first][_present(columns, j, x[first])]  # rare labels are pooled
        one_each = len(np.unique(kept)) == len(kept) >= np.sum(counts >= FEWEST_ROWS)
        if named and one_each and (x == x[first][which]).all():
            return j
    return None
