"""Whole numbers from a continuous distribution."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map, Rows, Side, side_by_side

KINKED_STEPS = 48  # of a count. Past them, quadrature averages over the staircase.


@saved_as("rounded", keeps="nothing")
@dataclass
class Rounded(Map):
    """f(v) is the whole number nearest to inner(v)."""

    inner: Map

    def forward(self, v: np.ndarray) -> np.ndarray:
        return np.ceil(self.inner.forward(v) - 0.5) + 0.0  # which turns -0.0 into 0.0

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return self.inner.inverse(np.floor(y) + 0.5 if side == "right" else np.ceil(y) - 0.5, side)

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return np.full(self.forward(v).shape, np.inf)  # no density between whole numbers

    def kinks(self) -> np.ndarray:
        first = self.forward(np.array([[-3.0]]))
        jumps = self.inner.inverse(first + np.arange(KINKED_STEPS) - 4.5, "right")
        return side_by_side([self.inner.kinks(), jumps])

    def select(self, rows: Rows) -> Map:
        return Rounded(self.inner.select(rows))
