"""Cells to standard scores and indicators, with a record of what training never showed."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._inputs.chunks import chunks, sample_rows
from sqr_oc._inputs.scaling import LINEAR_REACH, centre_and_scale, fenced, soften
from sqr_oc._inputs.table import Schema

_SAMPLE = 20_000
_MAX_INDICATORS = 32
# If this share of rows has a category of its own, a new category is no surprise.
_OPEN_SHARE = 0.05


@dataclass
class Standardiser:
    """Gives, in order, numeric columns' scores, gap indicators and category indicators."""

    numeric: np.ndarray  # the columns that hold numbers
    centre: np.ndarray
    scale: np.ndarray  # 0 for a constant column
    has_gaps: np.ndarray  # one flag an input column
    indicator_columns: np.ndarray  # an indicator is 1 where this column...
    indicator_codes: np.ndarray  # ...holds this code
    closed: np.ndarray  # the columns in which a new category is a surprise
    constants: np.ndarray  # the value of each constant column, or NaN if it was empty

    @classmethod
    def fit(cls, cells: np.ndarray, schema: Schema, rng: np.random.Generator) -> "Standardiser":
        """Learn scales from a sample of the rows, and gaps and constants from all of them."""
        n_rows, n_columns = cells.shape
        has_gaps = np.zeros(n_columns, bool)
        low, high = np.full((2, n_columns), np.nan)
        for rows in chunks(n_rows, n_columns):
            part = cells[rows].astype(float)
            has_gaps |= np.isnan(part).any(axis=0)
            low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))

        numeric = np.setdiff1d(np.arange(n_columns), list(schema.categories))
        sample = cells[sample_rows(n_rows, min(_SAMPLE, 2000 + 10**7 // n_columns), rng)]
        centre, scale = np.zeros((2, n_columns))
        for j in numeric:
            # The extremes keep a column that varies outside the sample from looking constant.
            values = np.r_[sample[:, j], [low[j], high[j]] if n_rows > len(sample) else []]
            centre[j], scale[j] = centre_and_scale(fenced(values[~np.isnan(values)]))

        indicators, closed = [], []
        for j, categories in schema.categories.items():
            counts = np.bincount(cells[cells[:, j] >= 0, j].astype(int), minlength=len(categories))
            frequent = np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]
            indicators += [(j, code) for code in frequent]
            if np.count_nonzero(counts == 1) < max(_OPEN_SHARE * n_rows, 2):
                closed.append(j)
        columns, codes = np.array(indicators, int).reshape(-1, 2).T.copy()
        return cls(
            numeric,
            centre[numeric],
            scale[numeric],
            has_gaps,
            columns,
            codes,
            np.array(closed, int),
            low[numeric][scale[numeric] == 0],
        )

    @property
    def owners(self) -> np.ndarray:
        """The input column behind each output."""
        return np.r_[self.numeric, np.flatnonzero(self.has_gaps), self.indicator_columns]

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """Standard scores and indicators, in float64. A gap scores 0, as does a constant column."""
        z = soften(self._scores(cells))
        if len(self.numeric) == cells.shape[1] and not self.has_gaps.any():
            return z
        gaps = np.isnan(cells[:, self.has_gaps])
        return np.hstack([z, gaps, cells[:, self.indicator_columns] == self.indicator_codes])

    def remoteness(self, cells: np.ndarray) -> np.ndarray:
        """Each row's squared distance beyond the scores that `transform` leaves as they are.

        Wild cells in the training rows can mask one another, but they cannot mask this.
        """
        return np.square((np.abs(self._scores(cells)) - LINEAR_REACH).clip(0, 1e100)).sum(axis=1)

    def novelty(self, cells: np.ndarray) -> np.ndarray:
        """Count each row's new categories, new gaps and changes in a constant column."""
        now = cells[:, self.numeric[self.scale == 0]]
        changed = ~np.isclose(now, self.constants, rtol=1e-7, atol=0) & ~np.isnan(now)
        return (
            np.isnan(cells[:, ~self.has_gaps]).sum(axis=1)
            + (cells[:, self.closed] < 0).sum(axis=1)
            + changed.sum(axis=1)
        )

    def novelty_if_left_out(self, cells: np.ndarray) -> np.ndarray:
        """For the training rows, the count each would get had training not included it."""
        count = np.zeros(len(cells), int)
        for j in np.flatnonzero(self.has_gaps):
            gaps = np.isnan(cells[:, j])
            count += gaps & (gaps.sum() == 1)
        for j in self.closed:
            codes = np.nan_to_num(cells[:, j], nan=-1).astype(int) + 1
            count += (np.bincount(codes)[codes] == 1) & (codes > 0)
        return count

    def _scores(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            z = (cells[:, self.numeric] - self.centre) / np.where(self.scale, self.scale, np.inf)
        z[np.isnan(z)] = 0
        return z
