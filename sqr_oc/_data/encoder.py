"""Cells to the features that a model reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from sqr_oc._data import calendar
from sqr_oc._data.columns import Columns
from sqr_oc._data.detail import as_labels
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._support.saving import SavesFieldsOnly

_PRIOR_ROWS = 3.0
# A column with more categories than this gets their mean targets.
_FEW = 4


@dataclass
class Encoder(SavesFieldsOnly):
    """Adds to the standardised values a ramp for each quantile bin of each numeric column.

    A ramp rises across its bin and is flat outside (Gorishniy et al., 2022), which lets a small
    network follow steps and kinks. Categories, and numbers that act as labels, also get their mean
    target. A date gets its place in the day, the week and the year, and a number its waves.
    """

    columns: Columns
    tallies: dict[int, np.ndarray]  # column: each category's sum of each target, and of weights
    # How far past its training range a column is followed, as a share of that range.
    reach: float = np.inf
    # Below 1, so that a straight line is learned before the wiggles around it.
    ramp_height: float = 0.3
    n_centres: int = 0  # the last features: what a base estimator predicts for each target

    @classmethod
    def of(cls, columns: Columns, n_targets: int, reach: float, n_centres: int = 0) -> "Encoder":
        """An encoder whose category means stay 0 until `tallied`."""
        tallies = {
            j: np.zeros((n_targets + 1, count + 1))
            for j, one in enumerate(columns)
            for count in [one.n_categories if one.recurring is None else len(one.recurring)]
            if count > _FEW and (one.indicators or one.scale)
        }
        return cls(columns, tallies, reach, n_centres=n_centres)

    @cached_property
    def standardiser(self) -> Standardiser:
        """The source of the first features."""
        return Standardiser(self.columns, reach=self.reach)

    @cached_property
    def gates(self) -> np.ndarray:
        """The gate of each feature. A column has one, another for its ramps, and one a cycle."""
        owners = self.standardiser.owners
        ramps = owners[self.ramps[0]] + len(self.columns)
        means = [j for j, tally in self.tallies.items() for _ in tally[1:]]
        first = 2 * len(self.columns)
        widths = [calendar.width(cycle) for _, cycle in self.cycles]
        cycles = [first + i for i, width in enumerate(widths) for _ in range(width)]
        centres = first + len(widths) + np.arange(self.n_centres)
        return np.r_[owners, ramps, means, cycles, centres].astype(int)

    @cached_property
    def owners(self) -> np.ndarray:
        """The column behind each feature, or -1."""
        columns, centres = np.arange(len(self.columns)), [-1] * self.n_centres
        return np.r_[columns, columns, [j for j, _ in self.cycles], centres].astype(int)[self.gates]

    @cached_property
    def kinds(self) -> np.ndarray:
        """Whether each feature is a "value", "indicator", "ramp", "mean", "cycle" or "centre"."""
        n_indicators = sum(len(column.indicators) for column in self.columns)
        counts = [len(self.standardiser.owners) - n_indicators, n_indicators]
        counts += [len(self.ramps[0]), self.n_means]
        counts += [len(self.gates) - sum(counts) - self.n_centres, self.n_centres]
        return np.repeat(["value", "indicator", "ramp", "mean", "cycle", "centre"], counts)

    @cached_property
    def idle(self) -> np.ndarray:
        """Flags the features of idle columns."""
        return np.array([*(column.idle for column in self.columns), False])[self.owners]

    @cached_property
    def n_means(self) -> int:
        """The number of features that are category means."""
        return sum(len(tally) - 1 for tally in self.tallies.values())

    @property
    def signs(self) -> tuple[int, ...]:
        """For each feature, 1 or -1 if predictions must rise or fall with it, and else 0."""
        numeric, signs = self.standardiser.numeric, np.zeros(len(self.gates), int)
        directions = np.array([self.columns[j].direction for j in numeric], int)
        signs[: len(numeric)] = directions
        signs[len(self.standardiser.owners) :][: len(self.ramps[0])] = directions[self.ramps[0]]
        return tuple(signs.tolist())

    def tallied(self, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Encoder":
        """This encoder with these rows in its category means. A negative weight takes one out."""
        tallies, amounts = {}, (*(weights * np.clip(targets, -4, 4).T), weights)
        for j, old in self.tallies.items():
            slots = self._slots(cells, j)
            added = np.array([np.bincount(slots, amount, old.shape[1]) for amount in amounts])
            added[:, -1] = 0
            tallies[j] = np.where(old[-1] + added[-1] > 1e-9, old + added, 0)
        return replace(self, tallies=tallies)

    def category_means(self, cells: np.ndarray) -> np.ndarray:
        """`(n, n_means)`, shrunk towards 0."""
        if not self.tallies:
            return np.empty((len(cells), 0))
        table, starts, columns = self._all_means
        codes = cells[:, columns].astype(float)
        for i, j in enumerate(self.tallies):
            if self.columns[j].recurring is not None:
                codes[:, i] = self._slots(cells, j)
        slots = np.where(codes >= 0, codes + starts[:-1], starts[1:] - 1).astype(int)
        return table[slots].reshape(len(cells), self.n_means)

    def means_by_slot(self, j: int) -> np.ndarray:
        """`(slots, targets)`, for a column that has a tally."""
        return (self.tallies[j][:-1] / (self.tallies[j][-1] + _PRIOR_ROWS)).T

    def transform(
        self,
        cells: np.ndarray,
        centres: np.ndarray | None = None,
        means: np.ndarray | None = None,
        dtype: type = np.float64,
    ) -> np.ndarray:
        """The features of these rows. `means` replaces the category means during training."""
        cells = np.asarray(cells)
        z, (inputs, gain, shift) = self.standardiser.transform(cells).T, self.ramps
        first, last = len(z), len(z) + len(inputs)
        # With one feature a row, every step below runs over contiguous memory.
        features: np.ndarray = np.empty((len(self.gates), len(cells)), dtype)
        features[:first] = z
        ramps = features[first:last]
        np.take(features[:first], inputs, axis=0, out=ramps, mode="clip")
        ramps *= gain.astype(dtype)[:, None]
        ramps += shift.astype(dtype)[:, None]
        ramps.clip(-self.ramp_height, self.ramp_height, out=ramps)
        if self.tallies:
            means = self.category_means(cells) if means is None else means
            features[last : (last := last + self.n_means)] = means.T
        for j, cycle in self.cycles:
            waves = calendar.features(cells[:, j], cycle)
            features[last : (last := last + len(waves))] = waves
        if centres is not None:
            features[last:] = centres.T
        return features.T

    def moved(self, features: np.ndarray, i: int, z: np.ndarray) -> np.ndarray:
        """The features, changed in place to have z as their ith standardised value."""
        inputs, gain, shift = self.ramps
        own, height = np.flatnonzero(inputs == i), self.ramp_height
        ramps = (z[:, None] * gain[own] + shift[own]).clip(-height, height)
        features[:, i], features[:, len(self.standardiser.owners) + own] = z, ramps
        return features

    @cached_property
    def cycles(self) -> list[tuple[int, str | float]]:
        """Each column's cycles, by name, and its waves, by period."""
        found: list[tuple[int, str | float]] = []
        for j, column in enumerate(self.columns):
            found += [(j, cycle) for cycle in column.cycles] + [(j, p) for p in column.periods]
        return found

    @cached_property
    def ramps(self) -> tuple[np.ndarray, ...]:
        """Each ramp's input among the standardised values, its gain and its shift."""
        ramps = [
            (i, 2 / (high - low), (low + high) / (low - high))
            for i, j in enumerate(self.standardiser.numeric)
            for low, high in pairwise(self.columns[j].edges)
        ]
        inputs, gain, shift = np.array(ramps).reshape(-1, 3).T
        return inputs.astype(int), self.ramp_height * gain, self.ramp_height * shift

    @cached_property
    def _all_means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every tally's means in one table, where each starts in it, and whose they are."""
        parts = [self.means_by_slot(j) for j in self.tallies]
        return np.vstack(parts), np.cumsum([0, *map(len, parts)]), np.array([*self.tallies])

    def _slots(self, cells: np.ndarray, j: int) -> np.ndarray:
        """Gaps and unseen values share a tally's last slot, which stays empty."""
        codes, values = cells[:, j], self.columns[j].recurring
        if values is not None:
            codes = as_labels(codes)
            places = values[:-1].searchsorted(codes)
            codes = np.where(values[places] == codes, places, -1)
        return np.where(codes >= 0, codes, self.tallies[j].shape[1] - 1).astype(int)
