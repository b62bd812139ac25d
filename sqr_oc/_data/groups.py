"""Tell the rows of groups that training had from those of new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.labels import FEWEST_ROWS, as_labels
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import position_in, take

# A column describes a group if at most this share of its variance lies within groups.
_WITHIN, _MOST_TRAITS, _MOST_COLUMNS = 0.15, 6, 100


@saved_as("known_groups")
@dataclass
class KnownGroups:
    """A row is known if it has a group's value in `column`, and is like that group in its traits.

    Traits tell apart two groups that share a measurement by chance.
    """

    column: int
    values: np.ndarray  # sorted
    traits: np.ndarray  # columns
    means: np.ndarray  # (values + 1, traits)
    tolerances: np.ndarray

    @classmethod
    def of(cls, columns: Columns, cells: np.ndarray, j: int) -> "KnownGroups":
        """The groups of column j that have rows enough to be kept."""
        own = as_labels(np.asarray(cells[:, j], float))
        values, counts = np.unique(own[_present(columns, j, own)], return_counts=True)
        values = values[counts >= FEWEST_ROWS]
        values = values if len(values) else np.array([np.inf])
        which = position_in(values, own)
        rows, found = np.flatnonzero(which < len(values)), []
        which, counts = which[rows], np.bincount(which[rows], minlength=len(values) + 1)
        whole = np.array_equal(values, values.round())
        names = columns[j].kind == "category" or (whole and np.ptp(values) < 2 * len(values))
        for k, column in enumerate(
            [] if names or not len(rows) else columns.records[:_MOST_COLUMNS]
        ):
            if k != j and column.scale and not column.has_missing:
                x = np.asarray(cells[:, k], float)[rows]
                means = np.bincount(which, x, len(counts)) / counts.clip(min=1)
                departures = (x - means[which]) * counts[which] / (counts[which] - 1)
                # Values that two training groups share must not widen the tolerance.
                usual = 3 * np.quantile(np.abs(departures), 0.7)
                if usual**2 / 9 < _WITHIN * x.var():
                    tolerance = usual + 1e-6 * (np.abs(x).max() + column.scale)
                    found.append((tolerance / column.scale, k, means, tolerance))
        found = sorted(found, key=lambda trait: trait[0])[:_MOST_TRAITS]
        traits, means, tolerances = (np.array([one[i] for one in found]) for i in (1, 2, 3))
        return cls(j, values, traits.astype(int), means.reshape(-1, len(counts)).T, tolerances)

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        which = position_in(self.values, as_labels(cells[:, self.column].astype(float)))
        known = (which < len(self.values))[:, None]
        if not len(self.traits):
            return known
        departures = (cells[:, self.traits] - take(self.means, which)) / self.tolerances
        departures = np.where(np.isnan(departures), 0.0, np.clip(departures, -1e6, 1e6))
        return known & (np.square(departures).mean(axis=1, keepdims=True) <= 1)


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
        if named and (x == x[first][which]).all() and len(np.unique(x[first])) == len(first):
            return j
    return None
