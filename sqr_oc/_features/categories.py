"""Encoders of categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._data.columns import Column, Columns
from sqr_oc._defaults import CATEGORY_PRIOR_ROWS
from sqr_oc._features.protocol import Cells, ColumnEncoder, SupervisedEncoder
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take

# With this many categories or fewer, the indicators say all that the means would.
_FEW = 4


@saved_as("one_hot_encoder", keeps="nothing")
@dataclass
class OneHot(ColumnEncoder):
    """An indicator for each common category. Its weights in a first layer are an embedding."""

    kind = "indicator"

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.columns)), [len(c.indicators) for c in self.columns])

    def transform(self, cells: Cells) -> Any:
        return cells.raw[:, self.owners] == self._codes

    @cached_property
    def _codes(self) -> np.ndarray:
        return np.array([code for column in self.columns for code in column.indicators], float)


@saved_as("target_encoder", keeps="aggregates")
@dataclass
class TargetEncoding(SupervisedEncoder):
    """Each category's mean target, also for numbers that act as categories.

    A column's sums have a row for each target and one of weights, and a slot for each category. The
    last slot, for missing and unseen values, stays empty.
    """

    encoded: list[int]  # the columns

    kind = "mean"

    @classmethod
    def fit(cls, columns: Columns, cells: np.ndarray, targets: np.ndarray) -> Self:
        encoded = [
            j
            for j, column in enumerate(columns)
            if count_labels(column) > _FEW and (column.indicators or column.scale)
        ]
        sums = [np.zeros((targets.shape[1] + 1, count_labels(columns[j]) + 1)) for j in encoded]
        return cls(columns, sums, encoded)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(self.encoded, [len(sums) - 1 for sums in self.sums]).astype(int)

    def sums_of(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        amounts, found = (*(weights * np.clip(targets, -4, 4).T), weights), []
        for j, old in zip(self.encoded, self.sums, strict=True):
            slots, _ = slots_of(self.columns[j], cells.raw[:, j])
            found.append(np.array([np.bincount(slots, one, old.shape[1]) for one in amounts]))
            found[-1][:, -1] = 0
        return found

    def transform(self, cells: Cells) -> Any:
        table, starts = self._means
        found = (slots_of(self.columns[j], cells.raw[:, j]) for j in self.encoded)
        slots, memberships = (np.stack(parts, axis=1) for parts in zip(*found, strict=True))
        return (take(table, slots + starts) * memberships[..., None]).reshape(len(cells.raw), -1)

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray]:
        """Every column's means in one table, `(slots, targets)`, and where each starts in it."""
        parts = [(sums[:-1] / (sums[-1] + CATEGORY_PRIOR_ROWS)).T for sums in self.sums]
        return np.vstack(parts), np.cumsum([0, *map(len, parts[:-1])])


def unlearned_shares(parts: list[ColumnEncoder], j: int, left_out: int = 0) -> np.ndarray | None:
    """How much of each slot's mean the shrinkage takes, had it `left_out` fewer rows."""
    for part in parts:
        if isinstance(part, TargetEncoding) and j in part.encoded:
            counts = np.maximum(part.sums[part.encoded.index(j)][-1] - left_out, 0)
            return CATEGORY_PRIOR_ROWS / (counts + CATEGORY_PRIOR_ROWS)
    return None


def count_labels(column: Column) -> int:
    """Of a category, or of a column of numbers that act as categories."""
    return column.n_categories if column.recurring is None else len(column.recurring)


def slots_of(column: Column, cells: Any) -> tuple[Any, Any]:
    """Each cell's category's position, and from 0 to 1 how surely it has that category.

    A missing or an unseen one has the position `count_labels`.
    """
    if column.recurring is not None:
        return column.keys.match(cells)
    known = cells >= 0
    return np.where(known, cells, column.n_categories).astype(int), known.astype(float)
