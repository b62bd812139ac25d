"""One row's quantiles from those of several guesses at its missing cells."""

import numpy as np
from scipy.special import ndtri

from sqr_oc._data.keys import mix
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear

_POINTS = 16


def pooled(knots: np.ndarray, values: np.ndarray, level_map: tuple[Map, ...]) -> np.ndarray:
    """`(n, knots)` from `(n, guesses, knots)`: once calibrated, the calibrated guesses' mixture."""
    n, count, _ = values.shape
    probits, levels = (
        ndtri((np.arange(count * _POINTS) + 0.5) / (count * _POINTS)),
        Chain(level_map),
    )
    # Each guess is read once within each band of levels, at a place of its own there.
    places = mix(np.arange(1, len(probits) + 1)).reshape(_POINTS, count).argsort(axis=1)
    own = levels.forward(np.take_along_axis(probits.reshape(_POINTS, -1), places, axis=1).T)
    draws = PiecewiseLinear(knots, values.reshape(n * count, -1)).forward(np.tile(own, (n, 1)))
    draws = np.sort(draws.reshape(n, -1))
    read = np.r_[0, np.arange(3, len(probits) - 3), len(probits) - 1]
    wanted = levels.inverse(knots[None], "right").clip(knots - 5, knots + 5)
    return PiecewiseLinear(probits[read], draws[:, read]).forward(wanted) + 1e-9 * knots
