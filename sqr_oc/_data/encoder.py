"""Cells to the features that a model reads."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.splits import Splits
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._support.derived import SavesFieldsOnly

# Below 1, so that a straight line is learned before the wiggles around it.
_RAMP_HEIGHT = 0.4
_PRIOR_ROWS = 3.0


@dataclass
class Encoder(SavesFieldsOnly):
    """Adds to the standardised values a ramp for each quantile bin of each numeric column.

    A ramp rises across its bin and is flat outside (Gorishniy et al., 2022), which lets a small
    network follow steps and kinks. A column with more categories than indicators also gets the
    mean target of its category.
    """

    columns: Columns
    tallies: dict[int, np.ndarray]  # column: each category's sum of targets, and of weights

    @classmethod
    def of(cls, columns: Columns) -> "Encoder":
        """An encoder whose category means stay 0 until `tallied`."""
        tallies = {
            j: np.zeros((2, column.n_categories + 1))
            for j, column in enumerate(columns)
            if column.n_categories > len(column.indicators)
        }
        return cls(columns, tallies)

    @cached_property
    def standardiser(self) -> Standardiser:
        """The source of the first features."""
        return Standardiser(self.columns)

    @cached_property
    def gates(self) -> np.ndarray:
        """The gate of each feature. A column has one, and a second for its ramps."""
        owners = self.standardiser.owners
        ramps = owners[self._ramps[0]] + len(self.columns)
        return np.r_[owners, ramps, list(self.tallies)].astype(int)

    def tallied(
        self, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray, splits: Splits
    ) -> tuple["Encoder", np.ndarray]:
        """This encoder with these rows added to its category means.

        Also gives the means to train on. A row's come from its fold's training rows, or the model
        would learn to read its own target there.
        """
        tallies, means = {}, np.empty((len(cells), len(self.tallies)))
        for i, (j, old) in enumerate(self.tallies.items()):
            slots = _slots(cells[:, j], old)
            amounts = weights * np.clip(targets, -4, 4), weights
            tallies[j] = old + _tally(slots, amounts, splits.learned, old)
            for fold in splits.folds:
                known = old + _tally(slots, amounts, fold.train, old)
                means[fold.held, i] = _shrunk_mean(known[:, slots[fold.held]])
        return Encoder(self.columns, tallies), means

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
        ramps.clip(-_RAMP_HEIGHT, _RAMP_HEIGHT, out=ramps)
        for i, (j, tally) in enumerate(self.tallies.items()):
            features[last + i] = (
                _shrunk_mean(tally[:, _slots(cells[:, j], tally)]) if means is None else means[:, i]
            )
        return features.T

    @cached_property
    def _ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ramp's input among the standardised values, its gain and its shift."""
        ramps = [
            (i, 2 / (high - low), (low + high) / (low - high))
            for i, j in enumerate(self.standardiser.numeric)
            for low, high in pairwise(self.columns[j].edges)
        ]
        inputs, gain, shift = np.array(ramps).reshape(-1, 3).T
        return inputs.astype(int), _RAMP_HEIGHT * gain, _RAMP_HEIGHT * shift


def _slots(codes: np.ndarray, tally: np.ndarray) -> np.ndarray:
    """Gaps and unseen categories share the last slot, which stays empty."""
    return np.where(codes >= 0, codes, tally.shape[1] - 1).astype(int)


def _tally(
    slots: np.ndarray, amounts: tuple[np.ndarray, ...], rows: np.ndarray, like: np.ndarray
) -> np.ndarray:
    tally = np.array([np.bincount(slots, amount * rows, like.shape[1]) for amount in amounts])
    tally[:, -1] = 0
    return tally


def _shrunk_mean(tally: np.ndarray) -> np.ndarray:
    return tally[0] / (tally[1] + _PRIOR_ROWS)
