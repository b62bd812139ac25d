"""Transform a censored target so that its Kaplan-Meier curve becomes a normal one.

Failures often crowd early and then thin out. On a straight scale, the few knots of a quantile
function cannot follow that, and the rows most at risk are given too long to live.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

_LEVELS = ndtr(np.arange(-2.4, 2.5, 0.4))
# Exact targets between two knots, and beyond the outer ones. Fewer would make the slopes noisy.
_A_PIECE, _BEYOND = 15, 2


class ScoreWarp(NamedTuple):
    """Straight lines through the normal scores of a few values, and logarithms beyond them."""

    values: np.ndarray
    scores: np.ndarray

    def __call__(self, y: np.ndarray) -> np.ndarray:
        below, above = np.maximum(self.values[0] - y, 0), np.maximum(y - self.values[-1], 0)
        first, last = self._end_units()
        inside = np.interp(y, self.values, self.scores)
        return inside - np.log1p(below / first) + np.log1p(above / last)

    def corners(self, y: np.ndarray) -> np.ndarray:
        """Values between which straight lines follow the warp closely, over the range of y."""
        (first, last), beyond = self._end_units(), np.expm1(np.arange(1, 60) / 2)
        points = np.r_[
            self.values[0] - first * beyond, self.values, self.values[-1] + last * beyond
        ]
        return np.unique(np.r_[y.min(), points.clip(y.min(), y.max()), y.max()])

    def _end_units(self) -> np.ndarray:
        return (np.diff(self.values) / np.diff(self.scores))[[0, -1]]


def kaplan_meier(y: np.ndarray, censored: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The chance that the target, had it not been cut off, is at most each of these values."""
    return stats.ecdf(stats.CensoredData.right_censored(y, censored)).cdf.evaluate(at)


def score_warp(y: np.ndarray, censored: np.ndarray) -> ScoreWarp | None:
    """None if too few targets are exact."""
    exact = np.sort(y[~censored])
    last = len(exact) - 1 - _BEYOND
    if last < _BEYOND + 2 * _A_PIECE:
        return None
    ranks = [_BEYOND]
    for rank in (_LEVELS * len(exact)).astype(int):
        if ranks[-1] + _A_PIECE <= rank <= last - _A_PIECE:
            ranks.append(rank)
    values = np.unique(exact[[*ranks, last]])
    chances = kaplan_meier(y, censored, np.array([np.nextafter(values, -np.inf), values])).mean(0)
    return ScoreWarp(values, ndtri(chances)) if len(values) > 2 else None
