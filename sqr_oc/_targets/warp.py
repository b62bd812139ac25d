"""Choose how to transform a continuous target, so that no few rows own the loss.

Quantiles pass through any increasing map unchanged, so the choice affects only how well they are
learned.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from sqr_oc._defaults import WARP_TOLERANCE, WARP_TRIMMED
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.forest import PilotForest
from sqr_oc._targets.lifetimes import ScoreWarp, score_warp

_ROWS, _COLUMNS, _TREES = 2000, 100, 8  # these keep the choice to a few hundredths of a fit
_FEWEST, _FEWEST_TO_TRANSFORM = (
    50,
    15,
)  # rows: to tell outlying values from the rest, and to tell a curve
# Up to here a line may well predict better than a forest. On small tables that saves 1% of CRPS.
_SMALL = 300
# Below this ratio of large to small lifetimes, one scale serves all rows.
_RANGE = 10.0
_STEP = 0.1  # straight lines this long follow a logarithm to about 0.1%
# The share of the ranks' variance that a forest must leave, for one curve to suit all rows.
_NOISY = 0.5
# Growth compounds if these periods' medians span this factor, and an exponential has this R^2.
# Without the logarithm, 90% intervals for such later rows cover about 0.7.
_PERIODS, _LEAST_GROWTH, _STEADY = 8, 1.2, 0.9
_GROWTH_REACH = 5.0  # in logarithms: a factor of about 150


class Warp(NamedTuple):
    """asinh((y - origin) / unit), which is a logarithm for large y, and then soft clipping."""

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
        curved = not np.isinf(self.unit)
        ends = self._replace(low=-np.inf)(np.array([y.min(), y.max()]))
        points = np.r_[
            ends,
            np.linspace(ends[0], ends[1], min(int(np.ptp(ends) / _STEP), 150)) if curved else [],
        ]
        if not np.isinf(self.low):
            beyond = (self.high - self.low) * np.r_[0, np.geomspace(0.02, 1e12, 30)]
            points = np.r_[points, self.low - beyond, self.high + beyond]
        points = points[(points > ends[0]) & (points < ends[1])]
        inner = self.origin + self.unit * np.sinh(points) if curved else points
        return np.unique(np.r_[y.min(), inner, y.max()])


class Logarithm:
    """For a target that grows by a steady factor, and will go on past its training range."""

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def corners(self, y: np.ndarray) -> np.ndarray:
        """Values between which straight lines follow the logarithm, far past both ends of y."""
        low, high = np.log([y.min(), y.max()])
        beyond = np.geomspace(_STEP, _GROWTH_REACH, 20)
        inside = np.linspace(low, high, min(int((high - low) / _STEP) + 2, 150))
        return np.exp(np.r_[low - beyond[::-1], inside, high + beyond])


def choose_warp(
    y: np.ndarray,
    censored: np.ndarray,
    cells: np.ndarray,
    times: np.ndarray | None,
    rng: np.random.Generator,
) -> Warp | ScoreWarp | Logarithm | None:
    """None if y is best left straight."""
    if len(y) < _FEWEST:
        warp = Warp() if censored.any() else _by_likelihood(y, cells, rng)
        return None if warp == Warp() else warp
    if censored.any() and (scores := _by_survival(y, censored, cells, rng)):
        return scores
    if times is not None and _compounds(y, times):
        return Logarithm()
    warp = _by_likelihood(y, cells, rng)
    # Outlying values lie beyond three spans of the middle 90%. Unclipped, they ruin the median.
    v = warp(y)
    low, high = np.quantile(v, [0.05, 0.95], method="nearest")
    low, high = low - 3 * (high - low), high + 3 * (high - low)
    if high > low and (v.min() < 2 * low - high or v.max() > 2 * high - low):
        warp = warp._replace(low=float(low), high=float(high))
    return None if warp == Warp() else warp


def _compounds(y: np.ndarray, times: np.ndarray) -> bool:
    """Whether successive periods' medians lie near one exponential, and nearer than a line."""
    if y.min() <= 0:
        return False
    periods = np.array_split(np.argsort(times, kind="stable"), _PERIODS)
    when, level = np.array([(times[rows].mean(), np.median(y[rows])) for rows in periods]).T
    if np.ptp(when) == 0 or level.max() < _LEAST_GROWTH * level.min():
        return False
    straight, compound = (np.corrcoef(when, v)[0, 1] ** 2 for v in (level, np.log(level)))
    return bool(compound > max(straight, _STEADY))


def _by_likelihood(y: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> Warp:
    """The warp under which a quick model's errors are likeliest, as Box and Cox (1964) choose."""
    rows = sample_rows(len(y), _ROWS, rng)
    trimmed = WARP_TRIMMED * (len(y) >= _FEWEST)
    y = y[rows].clip(*np.quantile(y[rows], [trimmed, 1 - trimmed], method="nearest"))
    lowest = y.min()
    origin = float(lowest) if lowest > y.max() - lowest else 0.0
    sizes = np.abs(y - origin)[y != origin]
    if len(sizes) < _FEWEST_TO_TRANSFORM:
        return Warp()
    table = np.asarray(cells[rows, :_COLUMNS], float)
    smoothers = [_smoother(y, table), *(_ridge_smoothers(table) if len(y) <= _SMALL else [])]

    def log_likelihood(warp: Warp) -> float:
        v, unit = warp(y), warp.unit
        log_slope = 0 if np.isinf(unit) else -np.log(np.hypot(unit, y - origin)).mean()
        error = min(np.abs(v - smoother @ v).mean() for smoother in smoothers)
        return log_slope - np.log(error + 1e-300)

    units = np.quantile(sizes, [0.9, 0.75, 0.5, 0.25, 0.1, 0.02])
    units = np.r_[units, units[-1] / 4] if len(y) <= _SMALL else units
    warps = [Warp(), *(Warp(float(unit), origin) for unit in units)]
    found = np.array([log_likelihood(warp) for warp in warps])
    # Errors are paid for in the units of y, so the mildest warp that is nearly as good is taken.
    tolerance = (
        WARP_TOLERANCE / 3 if len(y) <= _SMALL else WARP_TOLERANCE
    )  # few rows need the simpler fit
    return warps[int(np.argmax(found >= found.max() - tolerance))]


def _by_survival(
    y: np.ndarray, censored: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> ScoreWarp | None:
    """Normal scores, unless y is of one size and so well explained that they would blur it."""
    if (warp := score_warp(y, censored)) is None:
        return None
    exact = np.flatnonzero(~censored)
    small, large = np.quantile(y[exact], [0.2, 0.95])
    if y.min() >= 0 and large > _RANGE * small:
        return warp
    rows = exact[sample_rows(len(exact), _ROWS, rng)]
    ranks = rankdata(y[rows])
    errors = ranks - _smoother(y[rows], cells[rows, :_COLUMNS]) @ ranks
    return warp if errors.var() > _NOISY * ranks.var() else None


def _smoother(y: np.ndarray, cells: np.ndarray) -> sparse.csr_array:
    """Row i averages the rows of the other half that share its leaves in a small forest."""
    X, ranks = rankdata(np.nan_to_num(cells, nan=-np.inf), axis=0), rankdata(y)
    total, starts = sparse.csr_array((len(y), len(y))), _TREES * np.arange(len(y) + 1)
    for learned in (np.arange(len(y)) % 2 == half for half in (0, 1)):
        forest = PilotForest.fit(X[learned], ranks[learned], _TREES, min_samples_leaf=3)
        leaves, own = forest.leaves(X).ravel(), learned.repeat(_TREES)
        shares = own / np.bincount(leaves, own)[leaves]
        asking, giving = (sparse.csr_array((w, leaves, starts)) for w in (~own / _TREES, shares))
        total += asking @ giving.T
    return total


def _ridge_smoothers(cells: np.ndarray) -> list[np.ndarray]:
    """Row i gives the leave-one-out prediction of a ridge regression, for each of two penalties."""
    X = np.nan_to_num(cells)
    X = X / (np.abs(X).max(axis=0) + 1e-300)
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12)
    inverses = (np.linalg.inv(100 + X @ X.T / penalty + np.eye(len(X))) for penalty in (0.3, 10))
    return [np.eye(len(X)) - inverse / inverse.diagonal()[:, None] for inverse in inverses]
