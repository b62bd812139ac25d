"""Maps applied one after another to a standard normal variable."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map, Rows, Side, side_by_side


@saved_as("chain", keeps="nothing")
@dataclass
class Chain(Map):
    """The composition of `maps`, first to last."""

    maps: tuple[Map, ...]

    def forward(self, v: np.ndarray) -> np.ndarray:
        for step in self.maps:
            v = step.forward(v)
        return v

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        for step in reversed(self.maps):
            y = step.inverse(y, side)
        return y

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        total = np.zeros(v.shape)
        for step in self.maps:
            total, v = total + step.log_slope(v), step.forward(v)
        return total

    @property
    def is_piecewise_linear(self) -> bool:
        return all(step.is_piecewise_linear for step in self.maps)

    def select(self, rows: Rows) -> "Chain":
        return Chain(tuple(step.select(rows) for step in self.maps))

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.maps[0].moments() if len(self.maps) == 1 else None

    def kinks(self) -> np.ndarray:
        parts = [
            Chain(self.maps[:i]).inverse(np.atleast_2d(step.kinks()), "left")
            for i, step in enumerate(self.maps)
        ]
        return side_by_side([np.empty(0), *parts])
