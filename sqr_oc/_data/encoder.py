"""Cells to the features that a model reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from sqr_oc._data import calendar
from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._support.saving import SavesFieldsOnly

_PRIOR_ROWS = 3.0


@dataclass
class Encoder(SavesFieldsOnly):
    """Adds to the standardised values a ramp for each quantile bin of each numeric column.

    A ramp rises across its bin and is flat outside (Gorishniy et al., 2022), which lets a small
    network follow steps and kinks. A column with more categories than indicators also gets the
    mean target of its category, and a date gets its place in the day, the week and the year.
    """

    columns: Columns
    tallies: dict[int, np.ndarray]  # column: each category's sum of each target, and of weights
    # How far past its training range a column is followed, as a share of that range.
    reach: float = np.inf
    # Below 1, so that a straight line is learned before the wiggles around it.
    ramp_height: float = 0.3

    @classmethod
    def of(cls, columns: Columns, n_targets: int, reach: float) -> "Encoder":
        """An encoder whose category means stay 0 until `tallied`."""
        tallies = {
            j: np.zeros((n_targets + 1, column.n_categories + 1))
            for j, column in enumerate(columns)
            if column.n_categories > len(column.indicators) > 0
        }
        return cls(columns, tallies, reach)

    @cached_property
    def standardiser(self) -> Standardiser:
        """The source of the first features."""
        return Standardiser(self.columns, reach=self.reach)

    @cached_property
    def gates(self) -> np.ndarray:
        """The gate of each feature. A column has one, another for its ramps, and one a cycle."""
        owners = self.standardiser.owners
        ramps = owners[self._ramps[0]] + len(self.columns)
        means = [j for j, tally in self.tallies.items() for _ in tally[1:]]
        first = 2 * len(self.columns)
        widths = [calendar.width(cycle) for _, cycle in self._cycles]
        cycles = [first + i for i, width in enumerate(widths) for _ in range(width)]
        return np.r_[owners, ramps, means, cycles].astype(int)

    @property
    def n_means(self) -> int:
        """The number of features that are category means."""
        return sum(len(tally) - 1 for tally in self.tallies.values())

    @property
    def signs(self) -> tuple[int, ...]:
        """For each feature, 1 or -1 if predictions must rise or fall with it, and else 0."""
        numeric, signs = self.standardiser.numeric, np.zeros(len(self.gates), int)
        directions = np.array([self.columns[j].direction for j in numeric], int)
        signs[: len(numeric)] = directions
        signs[len(self.standardiser.owners) :][: len(self._ramps[0])] = directions[self._ramps[0]]
        return tuple(signs.tolist())

    def tallied(self, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Encoder":
        """This encoder with these rows in its category means. A negative weight takes one out."""
        tallies, amounts = {}, (*(weights * np.clip(targets, -4, 4).T), weights)
        for j, old in self.tallies.items():
            slots = _slots(cells[:, j], old)
            added = np.array([np.bincount(slots, amount, old.shape[1]) for amount in amounts])
            added[:, -1] = 0
            tallies[j] = np.where(old[-1] + added[-1] > 1e-9, old + added, 0)
        return replace(self, tallies=tallies)

    def category_means(self, cells: np.ndarray) -> np.ndarray:
        """`(n, n_means)`, shrunk towards 0."""
        found = [tally[:, _slots(cells[:, j], tally)] for j, tally in self.tallies.items()]
        means = [total / (weight + _PRIOR_ROWS) for *totals, weight in found for total in totals]
        return np.reshape(means, (len(means), len(cells))).T

    def transform(
        self, cells: np.ndarray, means: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        """The features of these rows. `means` replaces the category means during training."""
        z, (inputs, gain, shift) = self.standardiser.transform(cells).T, self._ramps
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
        for j, cycle in self._cycles:
            waves = calendar.features(cells[:, j], cycle)
            features[last : (last := last + len(waves))] = waves
        return features.T

    @cached_property
    def _cycles(self) -> list[tuple[int, str]]:
        return [(j, cycle) for j, column in enumerate(self.columns) for cycle in column.cycles]

    @cached_property
    def _ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ramp's input among the standardised values, its gain and its shift."""
        ramps = [
            (i, 2 / (high - low), (low + high) / (low - high))
            for i, j in enumerate(self.standardiser.numeric)
            for low, high in pairwise(self.columns[j].edges)
        ]
        inputs, gain, shift = np.array(ramps).reshape(-1, 3).T
        return inputs.astype(int), self.ramp_height * gain, self.ramp_height * shift


def _slots(codes: np.ndarray, tally: np.ndarray) -> np.ndarray:
    """Gaps and unseen categories share the last slot, which stays empty."""
    return np.where(codes >= 0, codes, tally.shape[1] - 1).astype(int)
