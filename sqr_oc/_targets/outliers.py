"""Find rare values that lie far from all the others, such as large claims.

One quantile function cannot hold both: what is learned of the rare values on some rows leaks to
all, through the corrections that the rows share. So they are set aside as a mixture component of
their own, and the model learns the rest.
"""

from dataclasses import replace

import numpy as np

from sqr_oc._data.dataset import Contamination, Dataset
from sqr_oc._data.keys import row_keys
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.forest import PilotForest

_FEWEST, _FEWEST_ORDINARY = 5, 20
# The fence is this many times as far from the median as this quantile of the values above that.
_FENCE, _QUANTILE = 4.0, 0.8
# The usual value beyond it must be this many times as far. A Pareto tail with a mean has under 2.
_APART = 5.0
_PREDICTABLE = 0.35  # with this chance, they are the ordinary values of some rows
_ROWS, _COLUMNS, _NO_WEIGHT = 5000, 100, 1e-9


def find_cuts(y: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """The values below and above which y is an outlier."""
    return -_upper_cut(-y, cells, rng), _upper_cut(y, cells, rng)


def without_outliers(data: Dataset, cuts: np.ndarray) -> Dataset:
    """A row beyond a target's `cuts`, `(m, 2)`, loses its weight and gets another's targets."""
    flags = np.logical_or.reduce((cuts[:, 0] > data.Y) | (cuts[:, 1] < data.Y), axis=1)
    if np.isinf(cuts).all() or flags.all():
        return data
    Y = data.Y.copy()
    # The choice goes by the row's cells, so that copies stay copies and the order cannot matter.
    others = Y[~flags][np.lexsort(Y[~flags].T)]
    Y[flags] = others[row_keys(data.columns, data.cells[np.flatnonzero(flags)]) % len(others)]
    found = Contamination(cuts, flags, data.Y, data.weights)
    return replace(data, Y=Y, weights=data.weights * np.where(flags, _NO_WEIGHT, 1), outliers=found)


def _upper_cut(y: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> float:
    median = np.median(y)
    if len(above := np.sort(y[y > median] - median)) < _FEWEST_ORDINARY:
        return np.inf
    fence = _FENCE * np.quantile(above, _QUANTILE, method="lower")
    beyond = above[above > fence]
    if len(beyond) < _FEWEST or np.median(beyond) < _APART * fence:
        return np.inf
    # The cut goes in the widest gap before the usual outlier.
    steps = np.r_[fence, beyond[: len(beyond) // 2 + 1]]
    gap = np.diff(np.log(steps)).argmax()
    cut = float(median + np.sqrt(steps[gap]) * np.sqrt(steps[gap + 1]))
    return np.inf if np.sum(y > cut) < _FEWEST or _is_predictable(y > cut, cells, rng) else cut


def _is_predictable(flags: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether a forest of half the rows expects the flagged ones among the others."""
    rows = rng.permutation(sample_rows(len(flags), max(_ROWS, int(30 / flags.mean())), rng))
    X = np.nan_to_num(np.asarray(cells[rows, :_COLUMNS], float)).clip(-1e30, 1e30)
    y, chances = flags[rows], []
    for half in (np.cumsum(y) % 2 == side for side in (0, 1)):
        if (y & ~half).any() and half.any():
            forest = PilotForest.fit(X[half], y[half], 10, min_samples_leaf=2)
            chances += [*forest.predict(X[y & ~half])[:, 0]]
    return bool(chances) and bool(np.median(chances) > _PREDICTABLE)
