"""Choose how to bend a continuous target, so that no few rows own the loss.

Quantiles pass through any increasing map unchanged, so the choice affects only how well they are
learned.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from sqr_oc._data.lifetimes import ScoreWarp, score_warp
from sqr_oc._support.chunks import sample_rows

_ROWS, _COLUMNS, _FEWEST = 2000, 100, 50
# Below this ratio of large to small sizes, one scale serves all rows.
_RANGE = 10.0
# The rows' own spreads must differ by this factor before the target is bent, and less after it.
_UNEVEN = 8.0
_STEP = 0.1
# The share of the ranks' variance that a forest must leave, for one curve to suit all rows.
_NOISY = 0.5


class Warp(NamedTuple):
    """asinh((y - origin) / unit), which is a logarithm for large y, and then soft fences."""

    unit: float = np.inf
    origin: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, y: np.ndarray) -> np.ndarray:
        v = y if np.isinf(self.unit) else np.arcsinh((y - self.origin) / self.unit)
        if np.isinf(self.low):
            return v
        inside, reach = v.clip(self.low, self.high), (self.high - self.low) / 50
        return inside + np.sign(v - inside) * reach * np.log1p(np.abs(v - inside) / reach)

    def corners(self, y: np.ndarray) -> np.ndarray:
        """Values between which straight lines follow the warp closely, over the range of y."""
        bent = not np.isinf(self.unit)
        ends = self._replace(low=-np.inf)(np.array([y.min(), y.max()]))
        points = np.r_[
            ends, np.linspace(ends[0], ends[1], min(int(np.ptp(ends) / _STEP), 150)) if bent else []
        ]
        if not np.isinf(self.low):
            beyond = (self.high - self.low) * np.r_[0, np.geomspace(0.02, 1e12, 30)]
            points = np.r_[points, self.low - beyond, self.high + beyond]
        points = points[(points > ends[0]) & (points < ends[1])]
        inner = self.origin + self.unit * np.sinh(points) if bent else points
        return np.unique(np.r_[y.min(), inner, y.max()])


def choose_warp(
    y: np.ndarray, censored: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> Warp | ScoreWarp | None:
    """None if y is best left straight."""
    if len(y) < _FEWEST:
        return None
    if censored.any() and (scores := _by_survival(y, censored, cells, rng)):
        return scores
    warp = _by_size(y, cells, rng)
    # Wild values lie beyond three spans of the middle 90%.
    v = warp(y)
    low, high = np.quantile(v, [0.05, 0.95], method="nearest")
    low, high = low - 3 * (high - low), high + 3 * (high - low)
    if high > low and (v.min() < 2 * low - high or v.max() > 2 * high - low):
        warp = warp._replace(low=float(low), high=float(high))
    return None if warp == Warp() else warp


def _by_size(y: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> Warp:
    """A logarithm, if a small forest finds rows whose spreads differ a lot, and it evens them."""
    rows = sample_rows(len(y), _ROWS, rng)
    y, lowest = y[rows], np.quantile(y[rows], 0.01, method="lower")
    origin = float(lowest) if lowest > np.quantile(y, 0.99) - lowest else 0.0
    sizes = np.abs(y - origin)[y != origin]
    if len(sizes) < _FEWEST or np.quantile(sizes, 0.95) < _RANGE * np.quantile(sizes, 0.2):
        return Warp()
    expected = _expected_ranks(np.c_[y, np.abs(y - origin)], cells[rows, :_COLUMNS])
    order = np.argsort(expected[:, 1], kind="stable")

    def unevenness(warp: Warp) -> float:
        v = warp(y)
        spreads = [
            np.median(np.abs(np.diff(v[part[np.argsort(expected[part, 0], kind="stable")]])))
            for part in np.array_split(order, 5)
        ]
        return max(spreads) / max(min(spreads), 1e-9 * max(spreads), 1e-300)

    if unevenness(Warp()) < _UNEVEN:
        return Warp()
    units = np.quantile(sizes, [0.75, 0.5, 0.25, 0.1, 0.02])
    return min([Warp(), *(Warp(float(unit), origin) for unit in units)], key=unevenness)


def _by_survival(
    y: np.ndarray, censored: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> ScoreWarp | None:
    """Normal scores, unless y is of one size and so well explained that bending would blur it."""
    if (warp := score_warp(y, censored)) is None:
        return None
    exact = np.flatnonzero(~censored)
    small, large = np.quantile(y[exact], [0.2, 0.95])
    if y.min() >= 0 and large > _RANGE * small:
        return warp
    rows = exact[sample_rows(len(exact), _ROWS, rng)]
    ranks = rankdata(y[rows])
    errors = ranks - _expected_ranks(y[rows], cells[rows, :_COLUMNS])
    return warp if errors.var() > _NOISY * ranks.var() else None


def _expected_ranks(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each half of the rows is ranked by a small forest that saw only the other."""
    X, ranks = rankdata(np.nan_to_num(cells, nan=-np.inf), axis=0), rankdata(values, axis=0)
    forest = ExtraTreesRegressor(8, min_samples_leaf=5, random_state=0)
    expected = np.empty(values.shape)
    for half in (0, 1):
        expected[half::2] = forest.fit(X[1 - half :: 2], ranks[1 - half :: 2]).predict(X[half::2])
    return expected
