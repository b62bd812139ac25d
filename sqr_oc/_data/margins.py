"""A sketch of the training table from which likely cells can be drawn: a Gaussian copula."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from sqr_oc._data.columns import Columns
from sqr_oc._data.keys import mix
from sqr_oc._support.chunks import sample_rows

N_DRAWS = 48
_PROBITS = np.linspace(-2.5, 2.5, 33)
_ROWS, _MOST_LINKED, _RIDGE = 4000, 200, 1e-3


@dataclass
class Margins:
    """Each column's quantiles, and how the columns of numbers go together."""

    quantiles: np.ndarray  # (columns, probits), each a cell that training had
    gap_shares: np.ndarray
    linked: np.ndarray  # columns
    precision: np.ndarray  # the inverse correlation of their probits
    complete: np.ndarray  # the columns that a model has never had to do without

    @classmethod
    def of(cls, columns: Columns, cells: np.ndarray, rng: np.random.Generator) -> "Margins":
        """From a sample of the rows."""
        size = min(_ROWS, 200 + 10**7 // len(columns))
        sample = np.asarray(cells[sample_rows(len(cells), size, rng)], float)
        counts = np.count_nonzero(~np.isnan(sample), axis=0)
        ranks = (counts[:, None] * ndtr(_PROBITS)).astype(int)
        quantiles = np.take_along_axis(np.sort(sample, axis=0).T, ranks, axis=1)
        used = [j for j, one in enumerate(columns) if one.watched and not one.idle]
        linked = np.array([j for j in used if columns[j].scale][:_MOST_LINKED], int)
        z = ndtri(rankdata(sample[:, linked], axis=0, nan_policy="omit") / (counts[linked] + 1))
        z = np.nan_to_num(z) / np.sqrt(np.nansum(z**2, axis=0) + 1e-9)
        # With few rows for so many columns, most of a correlation is chance.
        kept = 1 - _RIDGE - len(linked) / (len(linked) + len(sample)) / 2
        correlation = kept * z.T @ z
        np.fill_diagonal(correlation, 1)
        complete = [j for j in used if not columns[j].has_gaps and np.ptp(quantiles[j]) > 0]
        shares = 1 - counts / len(sample)
        return cls(quantiles, shares, linked, np.linalg.inv(correlation), np.array(complete, int))

    def lacking(self, cells: np.ndarray) -> np.ndarray:
        """The rows that have a gap where training had none."""
        cells = np.asarray(cells)
        return np.flatnonzero(np.isnan(cells[:, self.complete]).any(axis=1))

    def filled(self, cells: np.ndarray) -> np.ndarray:
        """`(n, N_DRAWS, columns)`: those gaps drawn to suit each row's other cells."""
        cells = np.asarray(cells, float)
        known = np.array([self._probits(j, cells[:, j]) for j in self.linked]).reshape(
            -1, len(cells)
        )
        found = np.repeat(cells[:, None], N_DRAWS, axis=1)
        patterns, which = np.unique(np.isnan(cells), axis=0, return_inverse=True)
        for i, gaps in enumerate(patterns):
            rows, lost = np.flatnonzero(which.ravel() == i), self.complete[gaps[self.complete]]
            z, unknown = _strata(len(gaps)), gaps[self.linked]
            covariance = np.linalg.inv(self.precision[np.ix_(unknown, unknown)])
            z[self.linked[unknown]] = np.linalg.cholesky(covariance) @ z[self.linked[unknown]]
            means = np.zeros((len(gaps), len(rows)))
            pull = self.precision[np.ix_(unknown, ~unknown)] @ known[~unknown][:, rows]
            means[self.linked[unknown]] = -covariance @ pull
            for j in lost:
                found[rows, :, j] = self._cells(j, means[j][:, None] + z[j])
        return found

    def typical(self) -> np.ndarray:
        """`N_DRAWS` made-up rows that are spread as the training rows were."""
        z = _strata(len(self.quantiles))
        z[self.linked] = np.linalg.cholesky(np.linalg.inv(self.precision)) @ z[self.linked]
        cells = np.array([self._cells(j, row) for j, row in enumerate(z)])
        cells[ndtr(_strata(len(z), salt=1)) < self.gap_shares[:, None]] = np.nan
        return cells.T

    def _probits(self, j: int, cells: np.ndarray) -> np.ndarray:
        values, which = np.unique(self.quantiles[j], return_inverse=True)
        weights = np.exp(-(_PROBITS**2) / 2)
        middles = np.bincount(which, weights * _PROBITS) / np.bincount(which, weights)
        return np.interp(cells, values, middles)

    def _cells(self, j: int, z: np.ndarray) -> np.ndarray:
        return self.quantiles[j, ((_PROBITS[1:] + _PROBITS[:-1]) / 2).searchsorted(z)]


def _strata(n_columns: int, salt: int = 0) -> np.ndarray:
    """For each column, evenly spread normal draws in an order of its own that never changes."""
    keys = mix(np.arange(1, n_columns * N_DRAWS + 1), salt).reshape(n_columns, N_DRAWS)
    return ndtri((keys.argsort(axis=1) + 0.5) / N_DRAWS)
