"""Cells to the features that a model reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._features.categories import OneHot, TargetEncoding
from sqr_oc._features.cycles import Cyclic
from sqr_oc._features.numbers import (
    BasePrediction,
    MissingIndicator,
    PeriodicEmbedding,
    PiecewiseLinearEncoding,
    Standardised,
)
from sqr_oc._features.protocol import Cells, ColumnEncoder, SupervisedEncoder
from sqr_oc._features.random_effects import RandomEffects
from sqr_oc._features.text import TextFeatures
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import dense, is_traced

# In the order of their features.
ENCODERS: list[type[ColumnEncoder]] = [
    Standardised,
    MissingIndicator,
    OneHot,
    PiecewiseLinearEncoding,
    TargetEncoding,
    RandomEffects,
    Cyclic,
    TextFeatures,
    PeriodicEmbedding,
]


@saved_as("encoder", keeps="nothing")
@dataclass
class Encoder:
    """The column encoders' features, side by side."""

    columns: Columns
    parts: list[ColumnEncoder]
    reach: float  # how far past its training range a column is followed, as a share of that range

    @classmethod
    def fit(
        cls,
        columns: Columns,
        cells: np.ndarray,
        targets: np.ndarray,
        reach: float,
        base: bool,
        like: "Encoder | None" = None,
    ) -> "Encoder":
        """The supervised parts know nothing until `plus` gives them rows.

        A network that resumes needs the kinds of feature that its encoder `like` has.
        """
        kinds = [kind for kind in ENCODERS if not like or kind in map(type, like.parts)]
        parts = [kind.fit(columns, cells, targets) for kind in kinds]
        return cls(columns, parts + [BasePrediction(columns, targets.shape[1])] * base, reach)

    @cached_property
    def standardiser(self) -> Standardiser:
        """The source of the standardised values."""
        return Standardiser(self.columns, reach=self.reach)

    @cached_property
    def owners(self) -> np.ndarray:
        """The column behind each feature, or -1."""
        return np.concatenate([part.owners for part in self.parts])

    @cached_property
    def kinds(self) -> np.ndarray:
        """The `kind` of each feature's encoder."""
        return np.repeat([one.kind for one in self.parts], [len(one.owners) for one in self.parts])

    @cached_property
    def gates(self) -> np.ndarray:
        """The number of the gate by which a network scales each feature. The columns' are first."""
        found, first = [], len(self.columns)
        for part in self.parts:
            gates, count = part.own_gates() or (part.owners - first, 0)
            found.append(first + gates)
            first += count
        return np.concatenate(found)

    @cached_property
    def idle(self) -> np.ndarray:
        """Flags the features of idle columns."""
        return np.array([*(column.idle for column in self.columns), False])[self.owners]

    @cached_property
    def constrained(self) -> np.ndarray:
        """Flags the features of the columns in `monotonic_cst`."""
        return np.array([*(one.direction != 0 for one in self.columns), False])[self.owners]

    @property
    def unbinned(self) -> np.ndarray:
        """Flags the features for models other than networks: no embeddings, and none idle."""
        return ~np.isin(self.kinds, ["bin", "wave"]) & ~self.idle

    @cached_property
    def distinct(self) -> np.ndarray:
        """The numbers of the `unbinned` features, less the means of categories with indicators."""
        shown = [0 < one.n_categories == len(one.indicators) for one in self.columns]
        repeated = (self.kinds == "mean") & np.array([*shown, False])[self.owners]
        return np.flatnonzero(self.unbinned & ~repeated)

    @property
    def signs(self) -> tuple[int, ...]:
        """For each feature, 1 or -1 if predictions must rise or fall with it, and else 0."""
        directions = np.array([*(column.direction for column in self.columns), 0])[self.owners]
        return tuple((directions * np.isin(self.kinds, ["value", "bin"])).tolist())

    @cached_property
    def supervised(self) -> list[SupervisedEncoder]:
        """The parts that learn from the target, and have something to learn."""
        return [part for part in self.parts if isinstance(part, SupervisedEncoder) and part.sums]

    @property
    def sums(self) -> list[np.ndarray]:
        """Those of all the supervised parts."""
        return [sums for part in self.supervised for sums in part.sums]

    def sums_of(
        self, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """What these rows would add to `sums`."""
        view = Cells(cells, None, self.standardiser)
        return [sums for part in self.supervised for sums in part.sums_of(view, targets, weights)]

    def plus(self, added: list[np.ndarray]) -> "Encoder":
        """This encoder with more in its `sums`. Where no weight is left, nothing is."""
        totals = (old + new for old, new in zip(self.sums, added, strict=True))
        sums = (np.where(total[-1] > 1e-9, total, 0) for total in totals)
        parts = [
            replace(part, sums=list(islice(sums, len(part.sums))))
            if isinstance(part, SupervisedEncoder)
            else part
            for part in self.parts
        ]
        return replace(self, parts=parts)

    def supervised_features(self, cells: np.ndarray) -> np.ndarray:
        """The features of the supervised parts alone."""
        view = Cells(cells, None, self.standardiser)
        found = [part.transform(view) for part in self.supervised if len(cells)]
        width = sum(len(part.owners) for part in self.supervised)
        return np.hstack(found) if found else np.empty((len(cells), width))

    def transform(
        self,
        cells: Any,
        derived: np.ndarray | None = None,
        cross_fitted: np.ndarray | None = None,
        dtype: type = np.float64,
    ) -> np.ndarray:
        """The features of these rows. In training, `cross_fitted` replaces the supervised ones."""
        traced = is_traced(cells)
        view = Cells(dense(cells), derived, self.standardiser, dtype)
        found, used = [], 0
        for part in self.parts:
            if width := len(part.owners):
                if cross_fitted is not None and isinstance(part, SupervisedEncoder):
                    found.append(cross_fitted[:, used : (used := used + width)])
                else:
                    found.append(part.transform(view))
        if traced:
            return np.hstack(found).astype(float)
        # With one feature a row, each part is copied to contiguous memory.
        features: np.ndarray = np.empty((len(self.owners), len(cells)), dtype)
        return np.concatenate([block.T for block in found], out=features).T
