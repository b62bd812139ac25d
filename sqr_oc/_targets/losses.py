"""The losses by which a target is learned and validated, in NumPy."""

from typing import Literal

import numpy as np
from scipy.special import ndtr

# "pinball" needs exact targets, and finds the centre soonest. "likelihood" is that of the range in
# which a tied or censored target lies. "both" trains on the two, and validates by likelihood.
Loss = Literal["pinball", "likelihood", "both"]


def pinball_slope(errors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The derivative of the pinball loss in the error, y - quantile."""
    return levels - (errors < 0)


def pinball(errors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """max(level * error, (level - 1) * error), for errors y - quantile."""
    return errors * pinball_slope(errors, levels)


def interval_nll(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """-ln(Phi(high) - Phi(low)), held below about 14: the loss of an interval-censored probit."""
    return -np.log(ndtr(high) - ndtr(low) + 1e-6)
