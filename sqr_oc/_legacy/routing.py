"""The specialists of format 3: further predictors, for new groups, known ones or later rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._data.labels import as_labels
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import dense, position_in, take
from sqr_oc._support.chunks import by_chunks


@saved_as("known_groups", keeps="rows")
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


@saved_as("group_rows", keeps="rows")
@dataclass
class GroupRows:
    """The rows of the groups that training had, or with `new`, those of any other."""

    groups: KnownGroups
    new: bool

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        known = self.groups.flags(cells)
        return ~known if self.new else known


@saved_as("later_rows", keeps="rows")
@dataclass
class LaterRows:
    """The rows that come after all those of training."""

    column: int
    end: float

    def flags(self, cells: Any) -> Any:
        """`(n, 1)`."""
        return cells[:, [self.column]] > self.end


@saved_as("specialist", keeps="rows")
@dataclass
class Specialist:
    """A predictor that was stopped and calibrated on rows like those that it serves."""

    serves: GroupRows | LaterRows
    predictor: Any  # of the same kind as its output's own
    correlations: RowCorrelations


def served(specialists: list[Specialist], cells: Any) -> list[Any]:
    """For each, the flags `(n, 1)` of the rows that it answers for. A later one overrules."""
    found: list[Any] = []
    for specialist in reversed(specialists):
        own = _flags(specialist.serves, cells)
        for later in found:
            own = own & ~later
        found.insert(0, own)
    return found


def _flags(rows: GroupRows | LaterRows, cells: Any) -> Any:
    return by_chunks(lambda part: rows.flags(dense(cells[part])), len(cells), cells.shape[1])
