"""Find tied target values, and give each a part of the line of its own.

A network's quantile function is continuous, so it would miss a tied value by a hair, and an
interval that misses 0 by a hair loses every row that is 0. The network therefore learns a target
in which each tied value is spread over a *stretch*, and any prediction there becomes the value.
"""

from dataclasses import dataclass

import numpy as np

from sqr_oc._data.scaling import centre_and_scale

# A target is discrete when two rows often tie and a new value is rare.
_TIE_CHANCE = 0.05
_NEW_VALUE_CHANCE = 0.02
_SPIKE_SHARE = 0.02
_GAP = 1e-4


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

    @classmethod
    def find(cls, y: np.ndarray, *, spread: bool = True) -> "Ties":
        """The ties in y. Without `spread`, only a constant target counts as tied."""
        values, counts = np.unique(y, return_counts=True)
        centre, scale = centre_and_scale(y)
        if scale == 0:
            return cls(np.array([centre]), np.array([-1.0]), np.array([1.0]), centre, 1, True, True)
        shares = counts / len(y)
        z = (values - centre) / scale
        if not spread:
            tied = np.zeros(len(values), bool)
        elif shares @ shares >= _TIE_CHANCE and shares[counts == 1].sum() < _NEW_VALUE_CHANCE:
            # Each stretch reaches halfway to its neighbours, less a gap for values not yet seen.
            reach = np.diff(z) * (0.5 - _GAP)
            low, high = z - np.r_[reach[0], reach], z + np.r_[reach, reach[-1]]
            return cls(values, low, high, centre, scale, True, True)
        else:
            beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
            beside[[0, -1]] = 0
            tied = (counts >= max(5, _SPIKE_SHARE * len(y))) & (counts >= 3 * beside)
        widths = shares[tied]
        high = z[tied] + np.cumsum(widths) - widths[z[tied] < 0].sum()
        return cls(values[tied], high - widths, high, centre, scale, bool(tied[0]), bool(tied[-1]))
