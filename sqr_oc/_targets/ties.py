"""Find tied target values, and give each a part of the line of its own.

A network's quantile function is continuous, so it would miss a tied value by a hair, and an
interval that misses 0 by a hair loses every row that is 0. The network therefore learns a target
in which each tied value is spread over a *stretch*, and any prediction there becomes the value.
"""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as

# A target is discrete when two rows often tie and a new value is rare.
_TIE_CHANCE = 0.05
_NEW_VALUE_CHANCE = 0.02
_SPIKE_SHARE = 0.02


@saved_as("ties", keeps="labels")
@dataclass
class Ties:
    """The tied values and their stretches, in units in which the target has spread about 1."""

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: float
    scale: float
    # Whether the first and last tied values are the ends of the target's range.
    floor: bool = False
    ceiling: bool = False


def tied_among(counts: np.ndarray) -> np.ndarray:
    """Flags the tied values, given how often each distinct value occurs, in order."""
    n = counts.sum()
    shares = counts / n
    # One heavy value makes ties common, so the others must repeat among themselves too.
    rest = np.delete(counts, counts.argmax())
    lone = np.count_nonzero(rest == 1)
    if (
        shares @ shares >= _TIE_CHANCE
        and lone < _NEW_VALUE_CHANCE * n
        and lone <= 2 + rest.sum() / 4
    ):
        return np.ones(len(counts), bool)
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    beside[[0, -1]] = 0
    return (counts >= max(5, _SPIKE_SHARE * n)) & (counts >= 3 * beside)


def tied_values(y: np.ndarray) -> np.ndarray:
    """The values of y that get a probability of their own."""
    values, counts = np.unique(y, return_counts=True)
    return values[tied_among(counts) | (len(values) == 1)]
