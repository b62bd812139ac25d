"""Weigh each row by what its errors cost in the units of y.

A skewed target is learned on a transformed scale, where an error of 10% counts the same in a small
row as in a large one. To first order, the loss in the units of y is that loss times the slope of
the way back. A weight that depends on X alone leaves every conditional quantile where it was, so
each row gets the slope that a small forest expects of it, without having seen its target.
"""

from dataclasses import replace

import numpy as np

from sqr_oc._data.splits import Splits
from sqr_oc._features.rows import Rows
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._support.forest import PilotForest

# The weight is (slope + floor) ** power, for slopes with a mean of 1 and capped at a quantile.
# Powers of 0.4, 0.7 and 1 were tried on 16 long-tailed tables, where this one saves 2% of CRPS. A
# lower floor saves no more, and leaves the smallest rows' intervals too wide.
_POWER, _FLOOR, _CAP = 0.7, 0.3, 0.99
_STEP = 0.3  # in coded units, to each side, so that a slope spans the steps between tied values
_LEAST_VARIATION = 0.2  # a coefficient of variation under which the weights would be all but even
_FEWEST_ROWS = 300  # with fewer, Bayesian members lead, and they read a weight as a precision
_MOST_ROWS, _TREES, _LEAF, _FEATURES = 4000, 10, 10, 20  # a few hundredths of a fit's time


def importance_weighted(rows: Rows, splits: Splits, rng: np.random.Generator) -> Rows:
    """The rows of one target, with the weights to learn it by."""
    coding, y = rows.codings[0], rows.targets().middle.T
    if len(rows) <= _FEWEST_ROWS or not coding.by_pinball:
        return rows
    slopes = (coding.decode.forward(y + _STEP) - coding.decode.forward(y - _STEP))[0]
    slopes = np.minimum(slopes, np.quantile(slopes, _CAP))
    slopes /= slopes.max() or 1
    if slopes.std() <= _LEAST_VARIATION * slopes.mean():
        return rows
    slopes = slopes / slopes.mean() - 1
    expected = _cross_fitted(rows, slopes, splits, rng)
    # The forest is trusted as far as it predicted the slopes, which it cannot for outliers.
    trust = np.clip(expected @ slopes / (expected @ expected + 1e-9), 0, 1)
    if trust * expected.std() <= _LEAST_VARIATION:
        return rows
    weights = rows.weights * (1 + trust * expected + _FLOOR) ** _POWER
    return replace(rows, weights=weights / weights.mean(), counted=rows.weights)


def _cross_fitted(
    rows: Rows, y: np.ndarray, splits: Splits, rng: np.random.Generator
) -> np.ndarray:
    """What a forest of the other half of the units predicts for each row."""
    used = np.flatnonzero(rows.encoder.unbinned)
    settings = {"min_samples_leaf": _LEAF, "max_features": min(len(used), _FEATURES)}

    def read(index: np.ndarray) -> np.ndarray:
        return rows.features(index, np.float32)[:, used]

    def predicted(forest: PilotForest, index: np.ndarray) -> np.ndarray:
        width = len(rows.encoder.gates)
        return by_chunks(lambda part: forest.predict(read(index[part])), len(index), width, 2000)

    found = np.zeros(len(rows))
    for half in (splits.units % 2 == side for side in (0, 1)):
        train = np.flatnonzero(~half & splits.learned)
        if len(train) and half.any():
            train = train[sample_rows(len(train), _MOST_ROWS, rng)]
            forest = PilotForest.fit(read(train), y[train], _TREES, **settings)
            found[half] = predicted(forest, np.flatnonzero(half))[:, 0]
    return found
