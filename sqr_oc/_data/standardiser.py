"""The columns' records side by side, so that they apply to many cells at once."""

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.scaling import LINEAR_REACH, soften


class Standardiser:
    """Gives, in order, standardised numbers, gap indicators and category indicators.

    A column that is not watched is held within its training range, or with `watching`, ignored.
    The others are held within `reach` times their range of it.
    """

    def __init__(self, columns: Columns, *, watching: bool = False, reach: float = np.inf) -> None:
        self.numeric = np.setdiff1d(np.arange(len(columns)), columns.categorical).astype(int)
        numbers = [columns[j] for j in self.numeric]
        self._centre = np.array([column.centre for column in numbers])
        self._scale = np.array([column.scale or np.inf for column in numbers])
        watched = np.array([column.watched for column in numbers], bool)
        self._constant = self.numeric[np.isinf(self._scale) & watched]
        self._scale[~watched & watching] = np.inf
        low, high = np.array([(column.low, column.high) for column in numbers]).reshape(-1, 2).T
        with np.errstate(over="ignore", invalid="ignore"):
            margin = np.where(watched, np.inf if np.isinf(reach) else reach * (high - low), 0)
            self._low, self._high = np.fmax(low - margin, -np.inf), np.fmin(high + margin, np.inf)
        self._has_gaps = np.array([column.has_gaps for column in columns])
        pairs = [(j, code) for j, column in enumerate(columns) for code in column.indicators]
        self._indicated, self._codes = np.array(pairs, int).reshape(-1, 2).T
        self._closed = np.flatnonzero([column.closed for column in columns])
        self._constants = np.array([columns[j].low for j in self._constant])

    @property
    def owners(self) -> np.ndarray:
        """The column behind each output."""
        return np.r_[self.numeric, np.flatnonzero(self._has_gaps), self._indicated]

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """Standardised values and indicators, in float64. A gap or a constant gives 0."""
        z = soften(self._standardise(cells))
        if len(self.numeric) == cells.shape[1] and not self._has_gaps.any():
            return z
        gaps = np.isnan(cells[:, self._has_gaps])
        return np.hstack([z, gaps, cells[:, self._indicated] == self._codes])

    def remoteness(self, cells: np.ndarray) -> np.ndarray:
        """Each row's squared distance beyond the values that `transform` leaves as they are.

        Wild cells in the training rows can mask one another, but they cannot mask this.
        """
        excess = np.abs(self._standardise(cells)) - LINEAR_REACH
        return np.square(excess.clip(0, 1e100)).sum(axis=1)

    def novelty(self, cells: np.ndarray) -> np.ndarray:
        """Count each row's new categories, new gaps and changes in a constant column."""
        now = cells[:, self._constant]
        changed = ~np.isclose(now, self._constants, rtol=1e-7, atol=0) & ~np.isnan(now)
        return (
            np.isnan(cells[:, ~self._has_gaps]).sum(axis=1)
            + (cells[:, self._closed] < 0).sum(axis=1)
            + changed.sum(axis=1)
        )

    def novelty_if_left_out(self, cells: np.ndarray) -> np.ndarray:
        """For the training rows, the count each would get had training not included it."""
        count = np.zeros(len(cells), int)
        for j in np.flatnonzero(self._has_gaps):
            gaps = np.isnan(cells[:, j])
            count += gaps & (gaps.sum() == 1)
        for j in self._closed:
            codes = np.nan_to_num(cells[:, j], nan=-1).astype(int) + 1
            count += (np.bincount(codes)[codes] == 1) & (codes > 0)
        return count

    def novelty_beside(self, held: np.ndarray, cells: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The count for the `held` cells, had training seen only the `train` rows of `cells`."""
        count = self.novelty(held)
        for j in np.flatnonzero(self._has_gaps):
            count += np.isnan(held[:, j]) & ~np.isnan(cells[train, j]).any()
        for j in self._closed:
            count += (held[:, j] >= 0) & ~np.isin(held[:, j], cells[train, j])
        return count

    def _standardise(self, cells: np.ndarray) -> np.ndarray:
        z = cells[:, self.numeric].clip(self._low, self._high)
        with np.errstate(over="ignore"):
            z -= self._centre
            z /= self._scale
        z[np.isnan(z)] = 0
        return z
