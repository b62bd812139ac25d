"""The maps from a probit to a total over some exposure: a count, or an amount that may be zero."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, ndtr, ndtri
from scipy.stats import nbinom

from sqr_oc._persistence import saved_as
from sqr_oc.distributions._maps import Map, PiecewiseLinear, Rows, Side
from sqr_oc.distributions._rounding import KINKED_STEPS

_REACH = 8.0  # a probit beyond this counts as this


@saved_as("negative_binomial", keeps="nothing")
@dataclass
class NegativeBinomial(Map):
    """Each field is `(n, 1)`. The variance is mean + mean ** 2 / size."""

    mean: np.ndarray
    size: np.ndarray

    def forward(self, v: np.ndarray) -> np.ndarray:
        positive = v > self._probits(np.zeros((1, 1)))
        z, size, chance = (
            np.broadcast_to(part, positive.shape)[positive] for part in (v, self.size, self._chance)
        )
        found = np.zeros(positive.shape)
        found[positive] = nbinom.isf(ndtr(-z.clip(-_REACH, _REACH)), size, chance).clip(min=1)
        return found

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        counts = np.floor(y) if side == "right" else np.ceil(y) - 1
        return np.where(counts < 0, -np.inf, self._probits(counts.clip(0, 1e15)))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return np.full((len(self.mean), v.shape[1]), np.inf)  # no density between whole numbers

    def kinks(self) -> np.ndarray:
        first = self.forward(np.array([[-4.0]]))
        return self._probits(first + np.arange(KINKED_STEPS)).clip(-_REACH, _REACH)

    def select(self, rows: Rows) -> Map:
        return NegativeBinomial(self.mean[rows], self.size[rows])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, np.sqrt(self.mean + self.mean**2 / self.size)

    @property
    def _chance(self) -> np.ndarray:
        return self.size / (self.size + self.mean)

    def _probits(self, counts: np.ndarray) -> np.ndarray:
        """Of the distribution function, from whichever side keeps more digits."""
        above = betainc(counts + 1, self.size, self.mean / (self.size + self.mean))
        if above.max(initial=0) < 0.5:
            return -ndtri(above)
        below = betainc(self.size, counts + 1, self.size / (self.size + self.mean))
        return np.where(above < 0.5, -ndtri(above), ndtri(below))


@saved_as("hurdle", keeps="nothing")
@dataclass
class Hurdle(Map):
    """0, or with a row's own `chance`, scale * exp(power * shape(z)) for a standard normal z."""

    chance: np.ndarray  # (n, 1), as are the next two
    scale: np.ndarray
    power: np.ndarray
    shape: PiecewiseLinear  # shared by all rows

    def forward(self, v: np.ndarray) -> np.ndarray:
        logs = self.shape.forward(self._given_positive(v))
        return np.where(v > self._start, self.scale * np.exp(self.power * logs), 0.0)

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        logs = np.log(np.maximum(y, 1e-300) / self.scale) / self.power
        z = self.shape.inverse(logs, side)
        found = np.where(self.chance < 1, -ndtri(self.chance * ndtr(-z)), z)
        at_zero = self._start if side == "right" else -np.inf
        return np.where(y > 0, found, np.where(y == 0, at_zero, -np.inf))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        z = self._given_positive(v)
        outer = np.log(self.scale * self.power / self.chance) + self.power * self.shape.forward(z)
        return outer + self.shape.log_slope(z) + (z * z - v * v) / 2

    def kinks(self) -> np.ndarray:
        return np.c_[self._start, -ndtri(self.chance * ndtr(-self.shape.kinks()))].clip(-20, 20)

    def select(self, rows: Rows) -> Map:
        return Hurdle(self.chance[rows], self.scale[rows], self.power[rows], self.shape)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.chance * exp_mean(self.shape, k * self.power) for k in (1, 2))
        return self.scale * first, self.scale * np.sqrt(np.maximum(second - first**2, 0))

    @property
    def _start(self) -> np.ndarray:
        return -ndtri(self.chance)

    def _given_positive(self, v: np.ndarray) -> np.ndarray:
        z = -ndtri((ndtr(-v) / self.chance).clip(1e-300, 1 - 1e-16))
        return np.where(self.chance < 1, z, v)


def exp_mean(shape: PiecewiseLinear, powers: np.ndarray) -> np.ndarray:
    """The mean of exp(power * shape(z)) for each power, `(n, 1)`, piece by piece in closed form."""
    knots, values = shape.knots, shape.values[0]
    slopes = np.diff(values) / np.diff(knots)
    edges, b = np.r_[-np.inf, knots[1:-1], np.inf], powers * slopes
    low, high = edges[:-1] - b, edges[1:] - b
    mass = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    logs = powers * (values[:-1] - slopes * knots[:-1]) + b * b / 2 + np.log(mass + 1e-320)
    return np.exp(np.where(mass > 0, logs, -np.inf)).sum(axis=1, keepdims=True)
