"""Split conformal calibration, as one monotone map of the levels.

A row's probit is where its uncalibrated distribution reaches its y. For n
exchangeable probits, a fresh one is at most the kth smallest with probability at least k / (n + 1)
(Vovk et al., 2005). The map gives each upper level t a probit of rank at least t (n + 1), and
treats the lower levels likewise from the other end.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._support.masking import lowered
from sqr_oc.distributions._maps import PiecewiseLinear

_MAX_KNOTS_A_SIDE = 200
# The two sides round in opposite directions. The map joins them within this probit of the median.
_JOIN = 1e-3
# Covers the rounding error in going from y to a probit and back.
_PADDING = 1e-9


def break_ties(left: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A tied y is reached by every probit from `left` to `right`. Draw one by its probability."""
    tied = left < right
    low, high = left[tied], right[tied]
    probits = right.copy()
    probits[tied] = (
        ndtri(ndtr(low) + rng.random(len(low)) * (ndtr(high) - ndtr(low)))
        .clip(-9, 9)
        .clip(low, high)
    )
    return probits.clip(-1e300, 1e300)


def level_map(probits: np.ndarray, weights: np.ndarray | None = None) -> PiecewiseLinear:
    """The map from a nominal probit to one that covers at least as often.

    With weights, a new row is taken to weigh as much as the heaviest (Tibshirani et al., 2019).
    """
    order = np.argsort(probits)
    ordered, rows = probits[order], np.ones(len(order)) if weights is None else weights[order]
    upper_knots, upper = _upper_half(ordered, rows / rows.max())
    lower_knots, lower = _upper_half(-ordered[::-1], rows[::-1] / rows.max())
    return PiecewiseLinear(np.r_[-lower_knots[::-1], upper_knots], np.r_[-lower[::-1], upper][None])


def _upper_half(ordered: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each knot takes the probit that the next knot needs, so every level between is covered."""
    ordered = -lowered(-ordered)  # an exact probit would give a known row's target
    last, proved = len(ordered) - 1, np.cumsum(weights) / (weights.sum() + 1)
    wanted = ndtr(np.linspace(0, ndtri(proved[-1]), _MAX_KNOTS_A_SIDE))
    rows = np.unique(proved.searchsorted(wanted))
    rows = rows[rows < last]
    rows = np.r_[rows[ndtri(proved[rows]) > _JOIN], last]
    knots = np.r_[_JOIN, ndtri(proved[rows[:-1]])]
    values = ordered[rows] + _PADDING * (1 + np.abs(ordered[rows]))
    # Past the last rank nothing is proved, and the map follows the model's own tail.
    return np.r_[knots, knots[-1] + 1], np.r_[values, values[-1] + 1]


def unrounded_map(probits: np.ndarray, weights: np.ndarray) -> PiecewiseLinear:
    """The map through the middle of each rank, under which the mean is the sample's own."""
    order = np.argsort(probits)
    shares = weights[order] / weights.sum()
    nominal = ndtri((np.cumsum(shares) - shares / 2).clip(1e-12, 1 - 1e-12))
    wanted = np.linspace(nominal[0], nominal[-1], 2 * _MAX_KNOTS_A_SIDE)
    rows = np.unique(nominal.searchsorted(wanted).clip(max=len(order) - 1))
    knots, values = nominal[rows], lowered(probits[order])[rows]
    return PiecewiseLinear(
        np.r_[knots[0] - 1, knots, knots[-1] + 1],
        np.r_[values[0] - 1, values, values[-1] + 1][None],
    )


def ranked(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The sorted values, the chance that a fresh one is below each, and the effective count.

    With equal weights the chance for the kth of n values is k / (n + 1).
    """
    order = np.argsort(values)
    shares = weights[order] / weights.sum()
    n = 1 / (shares @ shares)
    return values[order], (n * (np.cumsum(shares) - shares / 2) + 0.5) / (n + 1), n
