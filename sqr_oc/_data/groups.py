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
    tolerances: np.ndarray  # in the same shape

    @classmethod
    def of(cls, columns: Columns, cells: np.ndarray, j: int, fewest: int) -> "KnownGroups":
        """The groups of column j that have the `fewest` rows, and more than one."""
        own = as_labels(np.asarray(cells[:, j], float))
        values, counts = np.unique(own[_present(columns, j, own)], return_counts=True)
        values = values[counts >= max(fewest, 2)]
        values = values if len(values) else np.array([np.inf])
        which = position_in(values, own)
        rows, found = np.flatnonzero(which < len(values)), []
        which, counts = which[rows], np.bincount(which[rows], minlength=len(values) + 1)
        whole = np.array_equal(values, values.round())
        names = columns[j].kind == "category" or (whole and np.ptp(values) < 2 * len(values))
        for k, column in enumerate(columns.records[:_MOST_COLUMNS]):
            if not names and len(rows) and k != j and column.scale and not column.has_missing:
                trait = _trait(np.asarray(cells[:, k], float)[rows], which, counts)
                found += [(trait[0], k, *trait[1:])] if trait else []
        found = sorted(found, key=lambda trait: trait[0])[:_MOST_TRAITS]
        traits, means, tolerances = (np.array([one[i] for one in found]) for i in (1, 2, 3))
        shape = len(traits), len(counts)
        return cls(
            j, values, traits.astype(int), means.reshape(shape).T, tolerances.reshape(shape).T
        )

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        which = position_in(self.values, as_labels(cells[:, self.column].astype(float)))
        known = (which < len(self.values))[:, None]
        if not len(self.traits):
            return known
        departures = cells[:, self.traits] - take(self.means, which)
        departures = departures / take(self.tolerances, which)
        departures = np.where(np.isnan(departures), 0.0, np.clip(departures, -1e6, 1e6))
        return known & (np.square(departures).mean(axis=1, keepdims=True) <= 1)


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
    return usual / x.std(), means, 3 * usual + 2 * own + slack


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
