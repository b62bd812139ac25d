"""Cells to the features that a network reads."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.standardiser import Standardiser
from sqr_oc._inputs.table import Schema

_MAX_BINS = 8
_MAX_RAMPS = 192
# Below 1, so that a straight line is learned before the wiggles around it.
_RAMP_HEIGHT = 0.4
_FOLDS = 5
_PRIOR_ROWS = 3.0


@dataclass
class Encoder:
    """Adds to the standard scores a ramp for each quantile bin of each numeric column.

    A ramp rises across its bin and is flat outside (Gorishniy et al., 2022), which lets a small
    network follow steps and kinks. A column with more categories than indicators also gets the
    mean target of its category.
    """

    standardiser: Standardiser
    ramp_inputs: np.ndarray
    ramp_gain: np.ndarray
    ramp_shift: np.ndarray
    tallies: dict[int, np.ndarray]  # column: each category's sum of targets, and of weights

    @classmethod
    def fit(cls, cells: np.ndarray, schema: Schema, rng: np.random.Generator) -> "Encoder":
        """Learn the scales and bins. The category means stay 0 until `tallied`."""
        standardiser = Standardiser.fit(cells, schema, rng)
        z = standardiser.transform(cells[sample_rows(len(cells), 4000, rng)])
        graded = [j for j in range(len(standardiser.numeric)) if len(np.unique(z[:, j])) > 2]
        n_bins = min(_MAX_BINS, _MAX_RAMPS // max(len(graded), 1))
        ramps = []
        for j in graded if n_bins > 1 else []:
            edges = np.quantile(z[:, j], np.linspace(0, 1, n_bins + 1), method="inverted_cdf")
            for low, high in pairwise(edges):
                if high - low > 1e-9:
                    ramps.append((j, 2 / (high - low), (low + high) / (low - high)))
        inputs, gain, shift = np.array(ramps).reshape(-1, 3).T.copy()
        tallies = {
            j: np.zeros((2, len(categories) + 1))
            for j, categories in schema.categories.items()
            if len(categories) > np.count_nonzero(standardiser.indicator_columns == j)
        }
        return cls(
            standardiser, inputs.astype(int), _RAMP_HEIGHT * gain, _RAMP_HEIGHT * shift, tallies
        )

    @property
    def groups(self) -> np.ndarray:
        """The gate of each feature. A column has one, and a second for its ramps."""
        owners = self.standardiser.owners
        ramps = owners[self.ramp_inputs] + len(self.standardiser.has_gaps)
        return np.r_[owners, ramps, list(self.tallies)].astype(int)

    def tallied(
        self, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray, *, add: bool
    ) -> tuple["Encoder", np.ndarray]:
        """This encoder with the category means of these rows, added to the old ones or not.

        Also gives the means to train on. A row's come from other folds, or the network would
        learn to read its own target there.
        """
        folds = np.arange(len(cells)) % _FOLDS if self.tallies else np.empty(0, int)
        tallies, means = {}, np.empty((len(cells), len(self.tallies)))
        for i, (j, old) in enumerate(self.tallies.items()):
            codes = _slots(cells[:, j])
            by_fold = np.zeros((*old.shape, _FOLDS))
            np.add.at(by_fold[0], (codes, folds), weights * np.clip(targets, -4, 4))
            np.add.at(by_fold[1], (codes, folds), weights)
            by_fold[:, -1] = 0
            tallies[j] = by_fold.sum(axis=2) + add * old
            means[:, i] = _shrunk_mean(tallies[j][:, codes] - by_fold[:, codes, folds])
        return replace(self, tallies=tallies), means

    def transform(
        self, cells: np.ndarray, means: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        """The features of these rows. `means` replaces the category means during training."""
        z = self.standardiser.transform(cells).T
        first, last = len(z), len(z) + len(self.ramp_inputs)
        # With one feature a row, every step below runs over contiguous memory.
        features: np.ndarray = np.empty((last + len(self.tallies), len(cells)), dtype)
        features[:first] = z
        ramps = features[first:last]
        np.take(features[:first], self.ramp_inputs, axis=0, out=ramps, mode="clip")
        ramps *= self.ramp_gain.astype(dtype)[:, None]
        ramps += self.ramp_shift.astype(dtype)[:, None]
        ramps.clip(-_RAMP_HEIGHT, _RAMP_HEIGHT, out=ramps)
        for i, (j, tally) in enumerate(self.tallies.items()):
            features[last + i] = (
                _shrunk_mean(tally[:, _slots(cells[:, j])]) if means is None else means[:, i]
            )
        return features.T


def _slots(codes: np.ndarray) -> np.ndarray:
    """Gaps and unseen categories share the last slot, which stays empty."""
    return np.nan_to_num(codes, nan=-1).astype(int)


def _shrunk_mean(tally: np.ndarray) -> np.ndarray:
    return tally[0] / (tally[1] + _PRIOR_ROWS)
