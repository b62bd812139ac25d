"""A distribution mixed with a rare one that lies wholly above it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map, PiecewiseLinear, Rows, Side, side_by_side

# The body is cut off above this probit, and the rare component below minus this.
JOIN = 5.0
_FAR = 7.0  # beyond this, a component's probit moves one for one with the mixture's
_PANELS = np.arange(-JOIN, JOIN + 1)[None]


@saved_as("contaminated", keeps="nothing")
@dataclass
class Contaminated(Map):
    """The body, or with a row's own `chance`, its `top` + `scale` * curve(z) for a normal z.

    A rare component below the body is the `Mirror` of one above the mirrored body.
    """

    body: Map
    curve: PiecewiseLinear  # shared by all rows, and 0 at -JOIN
    chance: np.ndarray  # (n, 1), as are the next two
    top: np.ndarray  # the body at JOIN
    scale: np.ndarray

    def forward(self, v: np.ndarray) -> np.ndarray:
        usual = self.body.forward(_within(v, 1 - self.chance))
        rare = self.top + self.scale * self.curve.forward(-_within(-v, self.chance))
        return np.where(ndtr(-v) < self.chance, rare, usual)

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        with np.errstate(over="ignore"):
            rare = -_overall(-self.curve.inverse((y - self.top) / self.scale, side), self.chance)
        return np.where(y > self.top, rare, _overall(self.body.inverse(y, side), 1 - self.chance))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        usual, rare = _within(v, 1 - self.chance), -_within(-v, self.chance)
        above = self.curve.log_slope(rare) + np.log(self.scale / self.chance) + rare**2 / 2
        below = self.body.log_slope(usual) - np.log1p(-self.chance) + usual**2 / 2
        return np.where(ndtr(-v) < self.chance, above, below) - v**2 / 2

    def kinks(self) -> np.ndarray:
        usual, rare = (side_by_side([one.kinks(), _PANELS]) for one in (self.body, self.curve))
        return side_by_side([_overall(usual, 1 - self.chance), -_overall(-rare, self.chance)])

    def select(self, rows: Rows) -> Map:
        own = self.chance[rows], self.top[rows], self.scale[rows]
        return Contaminated(self.body.select(rows), self.curve, *own)


def _within(v: Any, share: Any) -> Any:
    """The probit within a component that fills the lowest `share` of the mixture."""
    near = np.maximum(v, -_FAR)
    return ndtri(np.minimum(ndtr(near) / share, 1) * ndtr(JOIN)) + (v - near)


def _overall(z: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The inverse of `_within`."""
    first = _within(np.array(-_FAR), share)
    found = ndtri(ndtr(np.clip(z, first, JOIN)) / ndtr(JOIN) * share)
    return found + np.minimum(z - first, 0)
