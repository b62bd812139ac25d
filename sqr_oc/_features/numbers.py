"""Encoders of numbers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sqr_oc._features.protocol import Cells, ColumnEncoder
from sqr_oc._persistence import saved_as


@saved_as("standardised_encoder", keeps="nothing")
@dataclass
class Standardised(ColumnEncoder):
    """Each number, robustly scaled. A missing one is 0."""

    kind = "value"

    @cached_property
    def owners(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.columns)), self.columns.categorical).astype(int)

    def transform(self, cells: Cells) -> Any:
        return cells.standardised


@saved_as("missing_indicator_encoder", keeps="nothing")
@dataclass
class MissingIndicator(ColumnEncoder):
    """1 for a missing value, in each column that had one in training."""

    kind = "missing"

    @cached_property
    def owners(self) -> np.ndarray:
        return np.flatnonzero([column.has_missing for column in self.columns])

    def transform(self, cells: Cells) -> Any:
        return np.isnan(cells.raw[:, self.owners])


@saved_as("piecewise_linear_encoder", keeps="nothing")
@dataclass
class PiecewiseLinearEncoding(ColumnEncoder):
    """For each quantile bin, a feature that rises across it and is flat outside.

    It lets a small network follow steps and kinks (Gorishniy et al., 2022).
    """

    # Below 1, so that a straight line is learned before the wiggles. Set on the tuning tables.
    height: float = 0.3

    kind = "bin"

    @cached_property
    def owners(self) -> np.ndarray:
        return Standardised(self.columns).owners[self._bins[0]]

    def own_gates(self) -> tuple[np.ndarray, int]:
        return self.owners, len(self.columns)

    def transform(self, cells: Cells) -> Any:
        inputs, gain, shift = self._bins
        found = cells.standardised[:, inputs]
        found *= gain.astype(cells.dtype)
        found += shift.astype(cells.dtype)
        return np.clip(found, -self.height, self.height, out=found)

    @cached_property
    def _bins(self) -> tuple[np.ndarray, ...]:
        """Each bin's input among the standardised values, its gain and its shift."""
        bins = [
            (i, 2 / (high - low), (low + high) / (low - high))
            for i, j in enumerate(Standardised(self.columns).owners)
            for low, high in pairwise(self.columns[j].edges)
        ]
        inputs, gain, shift = np.array(bins).reshape(-1, 3).T
        return inputs.astype(int), self.height * gain, self.height * shift


@saved_as("base_prediction_encoder", keeps="nothing")
@dataclass
class BasePrediction(ColumnEncoder):
    """What a `base_estimator` predicts for each target."""

    n_targets: int = 0

    kind = "centre"

    @property
    def owners(self) -> np.ndarray:
        return np.full(self.n_targets, -1)

    def own_gates(self) -> tuple[np.ndarray, int]:
        return np.arange(self.n_targets), self.n_targets

    def transform(self, cells: Cells) -> Any:
        return np.asarray(cells.derived)[:, : self.n_targets]
