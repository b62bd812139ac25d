"""A level map for targets that are known only to lie between two probits.

A tied target covers a range of probits, and a censored one all those above some point. The map is
the one under which those ranges are most likely. For two classes this is Platt's scaling.
"""

import numpy as np
from scipy.optimize import minimize

from sqr_oc._targets.losses import interval_nll
from sqr_oc.distributions._maps import PiecewiseLinear

_KNOTS = np.array([-3, -1.5, -0.7, 0, 0.7, 1.5, 3])
# Prior standard deviations: of the shift, of the log slope, and of each piece's departure from it.
_PRIOR = np.array([0.5, 0.5, *[0.2] * (len(_KNOTS) - 1)])
# An exact probit counts as the step of this size that holds it.
_STEP = 0.1


def level_map(low: np.ndarray, high: np.ndarray, weights: np.ndarray) -> PiecewiseLinear:
    """`weights` sum to the number of independent rows that these are worth."""
    exact = high - low < 1e-9
    low = np.where(exact, np.floor(low / _STEP) * _STEP, low)
    limits = np.array([low, np.where(exact, low + _STEP, high)]).clip(-1e6, 1e6)

    def make(parameters: np.ndarray) -> PiecewiseLinear:
        shift, slope, *departures = parameters * _PRIOR
        values = np.r_[0, np.cumsum(np.diff(_KNOTS) * np.exp(slope + np.array(departures)))]
        return PiecewiseLinear(_KNOTS, (shift + values - values[len(_KNOTS) // 2])[None])

    def loss(parameters: np.ndarray) -> float:
        nominal = make(parameters).inverse(limits, "right")
        return (weights @ interval_nll(*nominal) + parameters @ parameters / 2) / weights.sum()

    bounds = [(-20, 20)] * len(_PRIOR)
    return make(minimize(loss, np.zeros(len(_PRIOR)), bounds=bounds, options={"ftol": 1e-7}).x)
