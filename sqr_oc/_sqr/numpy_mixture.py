"""A mixture of normals for each row, for a target with several modes.

Thirteen knots cannot place the jump from one mode to the next. A mixture can put it at any level,
and is read at knots half a percent apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._persistence import saved_as
from sqr_oc._sqr.numpy_networks import Network
from sqr_oc._support.arrays import count_at_most
from sqr_oc._support.layers import softmax, softplus
from sqr_oc.distributions._maps import PiecewiseLinear

_TAIL = np.array([2.75, 3.0, 3.3, 3.6])
KNOTS = np.r_[-_TAIL[::-1], ndtri(np.arange(1, 200) / 200), _TAIL]
MIN_SCALE = 1e-3
POINTS = np.linspace(-4.2, 4.2, 15)
# The density in a valley is at most this share of that on each side, beyond chance.
_VALLEY = 0.75
_ROWS_A_BIN, _MOST_BINS = 30, 48
_REACHES = (1.25, 2.25)


def is_multimodal(knots: np.ndarray, values: np.ndarray, y: np.ndarray) -> bool:
    """Whether held-out targets avoid some part of their own intervals, narrow or wide.

    Each is placed by the interval's two ends, which stay in the outer modes whatever their shares.
    """
    n_bins = min(len(y) // _ROWS_A_BIN, _MOST_BINS)
    if n_bins < 5:
        return False
    for reach in _REACHES:
        low, high = PiecewiseLinear(knots, values).forward(np.array([[-reach, reach]])).T
        places = (y - low) / np.maximum(high - low, 1e-12)
        widths = np.diff(np.quantile(places, np.linspace(0.005, 0.995, n_bins + 1)))
        before, after = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
        chance = np.exp(5 * np.sqrt(n_bins / len(y)))
        if (_VALLEY * widths[1:-1] > chance * np.maximum(before[:-2], after[2:])).any():
            return True
    return False


@saved_as("mixture_network", keeps="aggregates")
@dataclass
class MixtureNetwork(Network):
    """The head gives a centre, and each component's offset, scale and log weight."""

    first: Network | None = None  # the quantile network that found the modes, kept for resuming

    @property
    def row_cost(self) -> int:
        return super().row_cost * 4

    def member_values(self, features: np.ndarray) -> np.ndarray:
        return np.array([_quantiles(*own) for own in zip(*self._components(features), strict=True)])

    def values(self, features: np.ndarray) -> np.ndarray:
        """The members' densities are averaged, since an average of quantiles would fill a gap."""
        means, scales, weights = (
            np.concatenate(list(part), axis=1) for part in self._components(features)
        )
        return _quantiles(means, scales, weights / self.n_members, means.shape[1] // self.n_members)

    def _components(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raw = self.head[0](self.hidden(features)[-1])
        offsets, scales, logits = np.split(raw[..., 1:], 3, axis=2)
        return raw[..., :1] + offsets, softplus(scales) + MIN_SCALE, softmax(logits)


def _quantiles(
    means: np.ndarray, scales: np.ndarray, weights: np.ndarray, n_guides: int | None = None
) -> np.ndarray:
    """Find the probit at points around the first `n_guides` components, and interpolate."""
    points = means[:, :n_guides, None] + scales[:, :n_guides, None] * POINTS
    points = np.sort(points.reshape(len(means), -1))
    chances = ndtr((points[..., None] - means[:, None]) / scales[:, None]) @ weights[..., None]
    probits = ndtri(chances[..., 0].clip(1e-12, 1 - 1e-12)) + 1e-9 * np.arange(points.shape[1])
    piece = count_at_most(probits[:, 1:-1], KNOTS)
    (z0, z1), (y0, y1) = (
        [np.take_along_axis(table, piece + i, axis=1) for i in (0, 1)]
        for table in (probits, points)
    )
    return y0 + (y1 - y0) * ((KNOTS - z0) / (z1 - z0)).clip(-10, 10) + 1e-9 * KNOTS
