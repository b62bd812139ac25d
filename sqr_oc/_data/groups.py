"""Tell the rows of groups that training had from those of new ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.labels import as_labels
from sqr_oc._data.matching import KnownValues
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import position_in, take
from sqr_oc._support.masking import FEWEST_ROWS, coarse

# A column describes a group if at most this share of its variance lies within groups.
_WITHIN, _MOST_TRAITS, _MOST_COLUMNS = 0.15, 6, 100
_COARSE = 0.25  # of a trait's standard deviation: the step to which a group's mean is rounded
# Among this many keys a new one often matches by chance, and bands of two measurements decide.
_CROWDED, _BAND = 200, 0.5
_SPACING, _RELATIVE = 60, 2e-4  # the usual gap between two codes is under either
_FIXED = 0.9  # the share of rows that must agree with their group for a column to be fixed in it


@saved_as("group_keys", keeps="masked")
@dataclass
class GroupKeys:
    """A row is known if it has a group's key, and is like that group in its traits.

    A key is a name, or a weighted sum of a group's fixed measurements, none of which can be read
    from it. Traits vary a little within a group, and tell apart two that share a key by chance.
    """

    fixed: np.ndarray  # columns. The first is the one that was found or declared.
    weights: np.ndarray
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
        present = _present(columns, j, own)
        values = np.unique(own[present])
        serial = are_codes(values) and np.ptp(values) < 2 * len(values)
        names = bool(columns[j].kind == "category" or serial)
        partners = [] if names else fixed_within(columns, cells, j)[:_MOST_TRAITS]
        fixed = np.array([j] if are_codes(values) else [j, *partners])
        weights = np.ones(1)
        if len(fixed) > 1:
            weights = 1 / np.array([max(-columns[k].low, columns[k].high) for k in fixed])
            own = as_labels(_keys(cells, fixed, weights))
        values, counts = np.unique(own[present], return_counts=True)
        if not len(values := values[counts >= max(fewest, 2)]):
            return None
        which = position_in(values, own)
        rows, found = np.flatnonzero(which < len(values)), []
        which, counts = which[rows], np.bincount(which[rows], minlength=len(values) + 1)
        for k in [] if names else _complete(columns):
            x = cells[:, k].astype(float)[rows]
            if k in partners[:2] and len(values) > _CROWDED:
                found.append((0.0, k, *_bands(x, which, counts)))
            elif k != j and k not in partners and (trait := _trait(x, which, counts)):
                found.append((trait[0], k, *trait[1:]))
        found = sorted(found, key=lambda trait: trait[0])[:_MOST_TRAITS]
        traits, means, tolerances = (np.array([one[i] for one in found]) for i in (1, 2, 3))
        tables = (table.reshape(len(traits), len(counts)).T for table in (means, tolerances))
        known, missing = KnownValues(values).masked(), columns[j].has_missing
        return cls(fixed, weights, known, names, missing, traits.astype(int), *tables)

    def __len__(self) -> int:
        return len(self.known.values)

    @property
    def column(self) -> int:
        """The one that marks the groups."""
        return int(self.fixed[0])

    def look_up(self, cells: Any) -> tuple[Any, Any, Any]:
        """Each row's slot `(n,)`, and `(n, 1)` how far it is in a known group, and in a new one."""
        slots, known = self.known.match(_keys(cells, self.fixed, self.weights))
        known = known[:, None]
        if len(self.traits):
            departures = cells[:, self.traits] - take(self.means, slots)
            tolerances = take(self.tolerances, slots)
            departures = np.where(np.isnan(departures), 0.0, departures)
            departures = np.minimum(np.abs(departures), 1e6 * tolerances) / tolerances
            known = known * np.clip(2 - np.square(departures).mean(axis=1, keepdims=True), 0, 1)
        absent = np.isnan(cells[:, [self.column]].astype(float)) & self.has_missing
        return slots, known, np.where(absent, 0.0, 1 - known)


def are_codes(values: np.ndarray) -> bool:
    """Whether sorted distinct numbers are whole and close, as ids are. They count as labels."""
    if len(values) < 2 or (values % 1).any():
        return False
    return bool(np.median(np.diff(values)) < max(_SPACING, _RELATIVE * np.median(np.abs(values))))


def fixed_within(columns: Columns, cells: np.ndarray, j: int) -> list[int]:
    """The other columns of numbers that have one value for each value of column j."""
    order = np.argsort(cells[:, j], kind="stable")
    pairs = np.flatnonzero(np.diff(cells[:, j][order]) == 0)
    pairs, found = pairs[:: len(pairs) // 5000 + 1], []
    for k in _complete(columns) if len(pairs) else []:
        one, other = (cells[:, k][order[pairs + i]] for i in (0, 1))
        # A column that is mostly one value agrees by chance.
        by_chance = np.mean(one == np.roll(one, len(one) // 2))
        if k != j and np.mean(one != other) < (1 - _FIXED) * (1 - by_chance):
            found.append(k)
    return found


def _complete(columns: Columns) -> list[int]:
    records = enumerate(columns.records[:_MOST_COLUMNS])
    return [k for k, one in records if one.scale and not (one.has_missing or one.direction)]


def _keys(cells: Any, fixed: np.ndarray, weights: np.ndarray) -> Any:
    return (cells[:, fixed].astype(float) * weights).sum(axis=1)


def _trait(
    x: np.ndarray, which: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """If x describes groups loosely: how loosely, and each group's mean and tolerance."""
    means = np.bincount(which, x, len(counts)) / counts.clip(min=1)
    departures = (x - means[which]) * counts[which] / (counts[which] - 1)
    usual = np.quantile(np.abs(departures), 0.7)
    if usual < 1e-6 * (np.abs(x).max() + x.std()) or usual**2 >= _WITHIN * x.var():
        return None
    # A value that two training groups share widens its own tolerance, and not the others'.
    own = np.sqrt(np.bincount(which, departures**2, len(counts)) / counts.clip(min=1))
    step = _COARSE * x.std()
    return usual / x.std(), step * np.round(means / step), coarse(3 * usual + 2 * own + step / 2)


def _bands(x: np.ndarray, which: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a column that is fixed in groups: the middle of each one's band, and its tolerance."""
    step = _BAND * x.std() + 1e-300
    means = np.bincount(which, x, len(counts)) / counts.clip(min=1)
    return step * np.round(means / step), np.full(len(counts), 0.55 * step)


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
