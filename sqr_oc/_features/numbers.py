"""Encoders of numbers."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from sqr_oc._defaults import BIN_HEIGHT, WAVE_FREQUENCIES, WAVE_HEIGHT
from sqr_oc._features.protocol import Cells, ColumnEncoder
from sqr_oc._persistence import saved_as
from sqr_oc._support.layers import sine

_FEWEST_EDGES = 6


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

    height: float = BIN_HEIGHT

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


@saved_as("periodic_encoder", keeps="nothing")
@dataclass
class PeriodicEmbedding(ColumnEncoder):
    """Sines and cosines of each finely graded number (Gorishniy et al., 2022).

    A bin is the same for all the values beyond it. These tell regions of a column apart, which
    lets a small network learn how columns interact within them.
    """

    kind = "wave"

    @cached_property
    def owners(self) -> np.ndarray:
        graded = [len(one.edges) > _FEWEST_EDGES and not one.direction for one in self.columns]
        return np.flatnonzero(graded).repeat(2 * len(WAVE_FREQUENCIES))

    def own_gates(self) -> tuple[np.ndarray, int]:
        return self.owners, len(self.columns)

    def transform(self, cells: Cells) -> Any:
        inputs, ends, frequencies, phases = self._waves
        found = np.clip(cells.standardised[:, inputs], *ends.astype(cells.dtype))
        found *= frequencies.astype(cells.dtype)
        found += phases.astype(cells.dtype)
        found = sine(found)
        found *= WAVE_HEIGHT
        return found

    @cached_property
    def _waves(self) -> tuple[np.ndarray, ...]:
        """Each feature's input among the standardised values, its range, frequency and phase."""
        inputs = Standardised(self.columns).owners.searchsorted(self.owners)
        frequencies, phases = np.repeat(WAVE_FREQUENCIES, 2), [0, np.pi / 2]
        ends = np.array([[self.columns[j].edges[i] for j in self.owners] for i in (0, -1)])
        return inputs, ends, np.resize(frequencies, len(inputs)), np.resize(phases, len(inputs))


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
