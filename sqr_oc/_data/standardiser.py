"""The columns' records side by side, so that they apply to many cells at once."""

import numpy as np

from sqr_oc._data.columns import COMMON, Columns
from sqr_oc._data.limits import limits_of
from sqr_oc._data.scaling import LINEAR_REACH, soften


class Standardiser:
    """Gives, in order, standardised numbers, missing indicators and category indicators.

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
        ranges = np.array([(column.low, column.high) for column in numbers]).reshape(-1, 2)
        low, high = ranges.T
        with np.errstate(over="ignore", invalid="ignore"):
            margin = np.where(watched, np.inf if np.isinf(reach) else reach * (high - low), 0)
            self._low, self._high = np.fmax(low - margin, -np.inf), np.fmin(high + margin, np.inf)
        self._has_missing = np.array([column.has_missing for column in columns])
        most = COMMON if watching else None
        pairs = [(j, code) for j, one in enumerate(columns) for code in one.indicators[:most]]
        self._indicated, self._codes = np.array(pairs, int).reshape(-1, 2).T
        self._closed = np.flatnonzero([column.closed for column in columns])
        self._constants = np.array([columns[j].low for j in self._constant])
        self._limited = [
            j for j, c in enumerate(columns) if c.watched and np.isfinite(c.limits).any()
        ]
        self._limits = np.array([columns[j].limits for j in self._limited]).reshape(-1, 2).T
        self._margins = [column.margin for column in columns]
        holes = [(j, *hole) for j in self._limited for hole in columns[j].holes]
        holed, *self._holes = np.array(holes).reshape(-1, 3).T
        self._holed = holed.astype(int)

    @property
    def owners(self) -> np.ndarray:
        """The column behind each output."""
        return np.r_[self.numeric, np.flatnonzero(self._has_missing), self._indicated]

    def transform(self, cells: np.ndarray) -> np.ndarray:
        """Standardised values and indicators, in float64. NaN or a constant gives 0."""
        z = self.values(cells)
        if len(self.numeric) == cells.shape[1] and not self._has_missing.any():
            return z
        missing = np.isnan(cells[:, self._has_missing])
        return np.hstack([z, missing, cells[:, self._indicated] == self._codes])

    def values(self, cells: np.ndarray) -> np.ndarray:
        """The standardised numbers alone."""
        return soften(self._standardise(cells))

    def remoteness(self, cells: np.ndarray) -> np.ndarray:
        """Each row's squared distance beyond the values that `transform` leaves as they are.

        Outlying cells in the training rows can mask one another, but they cannot mask this.
        """
        excess = np.abs(self._standardise(cells)) - LINEAR_REACH
        return np.square(excess.clip(0, 1e100)).sum(axis=1)

    def novelty(self, cells: np.ndarray) -> np.ndarray:
        """Count each row's new categories, new NaNs, changed constants and impossible numbers."""
        now, holed = cells[:, self._constant], cells[:, self._holed]
        changed = ~np.isclose(now, self._constants, rtol=1e-7, atol=0) & ~np.isnan(now)
        return (
            np.isnan(cells[:, ~self._has_missing]).sum(axis=1)
            + (cells[:, self._closed] < 0).sum(axis=1)
            + changed.sum(axis=1)
            + _outside(cells[:, self._limited], *self._limits).sum(axis=1)
            + ((self._holes[0] < holed) & (holed < self._holes[1])).sum(axis=1)
        )

    def novelty_if_left_out(self, cells: np.ndarray) -> np.ndarray:
        """For the training rows, the count each would get had training not included it."""
        count = np.zeros(len(cells), int)
        for j in np.flatnonzero(self._has_missing):
            missing = np.isnan(cells[:, j])
            count += missing & (missing.sum() == 1)
        for j in self._closed:
            codes = np.nan_to_num(cells[:, j], nan=-1).astype(int) + 1
            count += (np.bincount(codes)[codes] == 1) & (codes > 0)
        # Each limit is passed by at most one row, which among very many is no share at all.
        for k in self._limited if len(cells) < 2000 * len(self._limited) else []:
            values = cells[:, k]
            count += _outside(values, *limits_of(values, self._margins[k], without_lone=True))
        return count

    def novelty_beside(self, held: np.ndarray, cells: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The count for the `held` cells, had training seen only the `train` rows of `cells`."""
        count = self.novelty(held)
        for j in np.flatnonzero(self._has_missing):
            count += np.isnan(held[:, j]) & ~np.isnan(cells[train, j]).any()
        for j in self._closed:
            count += (held[:, j] >= 0) & ~np.isin(held[:, j], cells[train, j])
        for k in self._limited:
            count += _outside(held[:, k], *limits_of(cells[train, k], self._margins[k]))
        return count

    def _standardise(self, cells: np.ndarray) -> np.ndarray:
        x = cells[:, self.numeric]
        z = np.clip(x, self._low, self._high)
        with np.errstate(over="ignore"):
            z -= self._centre
            z /= self._scale
        missing = np.isnan(x)
        return np.where(missing, 0.0, z) if missing.any() else z


def _outside(cells: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    return (cells < low) | (cells > high)
