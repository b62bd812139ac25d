"""A distribution's body joined to a tail."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map, PiecewiseLinear, Rows, Side, side_by_side


@saved_as("spliced", keeps="nothing")
@dataclass
class Spliced(Map):
    """f(z) = body(z) up to the first knot of `curve`, and threshold + scale * curve(z) from there.

    A lower tail is the `Mirror` of one that is spliced to the mirrored body.
    """

    body: Map
    curve: PiecewiseLinear  # shared by all rows, and 0 at its first knot
    threshold: np.ndarray  # (n, 1): the body at that knot
    scale: np.ndarray  # (n, 1), above 0

    @property
    def start(self) -> float:
        """The probit at which the tail takes over."""
        return float(self.curve.knots[0])

    def forward(self, v: np.ndarray) -> np.ndarray:
        excess = self.curve.forward(np.maximum(v, self.start))
        return self.body.forward(np.minimum(v, self.start)) + self.scale * excess

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        with np.errstate(over="ignore"):
            in_tail = self.curve.inverse((y - self.threshold) / self.scale, side)
        in_body = np.minimum(self.body.inverse(y, side), self.start)
        return np.where(y > self.threshold, in_tail, in_body)

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        in_tail = self.curve.log_slope(v) + np.log(self.scale)
        return np.where(v > self.start, in_tail, self.body.log_slope(np.minimum(v, self.start)))

    def kinks(self) -> np.ndarray:
        return side_by_side([np.minimum(self.body.kinks(), self.start), self.curve.knots])

    @property
    def is_piecewise_linear(self) -> bool:
        return self.body.is_piecewise_linear

    def select(self, rows: Rows) -> Map:
        return Spliced(self.body.select(rows), self.curve, self.threshold[rows], self.scale[rows])
