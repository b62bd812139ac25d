"""A sketch of the training table from which likely cells can be drawn: a Gaussian copula."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from sqr_oc._data.columns import Columns
from sqr_oc._data.keys import mix
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.masking import stand_ins

N_DRAWS = 48
PROBITS = np.linspace(-2.5, 2.5, 33)
_ROWS, _MOST_LINKED, _RIDGE = 4000, 200, 1e-3


@saved_as("copula", keeps="masked")
@dataclass
class Copula:
    """Each column's quantiles, and how the columns of numbers go together."""

    quantiles: np.ndarray  # (columns, probits), each a cell of a stand-in
    missing_shares: np.ndarray
    linked: np.ndarray  # columns
    precision: np.ndarray  # the inverse correlation of their probits

    @classmethod
    def of(cls, columns: Columns, cells: np.ndarray, rng: np.random.Generator) -> "Copula":
        """From stand-ins for a sample of the rows, which has no copies."""
        size = min(_ROWS, 200 + 10**7 // len(columns))
        sample = stand_ins(cells[sample_rows(len(cells), size, rng)], columns.categorical)[:, 0]
        counts = np.count_nonzero(~np.isnan(sample), axis=0)
        ranks = (counts[:, None] * ndtr(PROBITS)).astype(int)
        quantiles = np.take_along_axis(np.sort(sample, axis=0).T, ranks, axis=1)
        used = [j for j, one in enumerate(columns) if one.watched and not one.idle]
        linked = np.array([j for j in used if columns[j].scale][:_MOST_LINKED], int)
        z = ndtri(rankdata(sample[:, linked], axis=0, nan_policy="omit") / (counts[linked] + 1))
        z = np.nan_to_num(z) / np.sqrt(np.nansum(z**2, axis=0) + 1e-9)
        # With few rows for so many columns, most of a correlation is chance.
        kept = 1 - _RIDGE - len(linked) / (len(linked) + len(sample)) / 2
        correlation = kept * z.T @ z
        np.fill_diagonal(correlation, 1)
        shares = 1 - counts / len(sample)
        return cls(quantiles, shares, linked, np.linalg.inv(correlation))

    def typical(self) -> np.ndarray:
        """`N_DRAWS` made-up rows that are spread as the training rows were."""
        z = strata(len(self.quantiles))
        z[self.linked] = np.linalg.cholesky(np.linalg.inv(self.precision)) @ z[self.linked]
        cells = np.array([self.cells_at(j, row) for j, row in enumerate(z)])
        cells[ndtr(strata(len(z), salt=1)) < self.missing_shares[:, None]] = np.nan
        return cells.T

    def cells_at(self, j: int, z: np.ndarray) -> np.ndarray:
        """The cells of column j at these probits."""
        return self.quantiles[j, ((PROBITS[1:] + PROBITS[:-1]) / 2).searchsorted(z)]


def strata(n_columns: int, salt: int = 0) -> np.ndarray:
    """For each column, evenly spread normal draws in an order of its own that never changes."""
    keys = mix(np.arange(1, n_columns * N_DRAWS + 1), salt).reshape(n_columns, N_DRAWS)
    return ndtri((keys.argsort(axis=1) + 0.5) / N_DRAWS)
