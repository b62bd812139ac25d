"""A weighted sum of unlike models' quantiles, and the weights that held-out rows prefer."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

# Each weight is drawn towards the network's alone, as by this many rows' worth of loss.
_PULL = 5.0
_MOST_KNOTS, LEAST_SLOPE = 25, 1e-6


class Part(Protocol):
    """A model within a blend."""

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""

    def values(self, features: np.ndarray) -> np.ndarray:
        """Quantiles at the blend's knots, `(n, knots)`, or a centre alone, `(n, 1)`."""


@dataclass
class Weights:
    """quantile = centres . a + spreads . b, where each spread rises through 0 at the middle knot.

    The spreads are each part's own if it has one, a normal's as wide as the parts disagree, and
    one that all rows share. No weight is negative, so the quantiles cannot cross.
    """

    knots: np.ndarray
    shared: np.ndarray
    a: np.ndarray
    b: np.ndarray

    def apply(self, values: list[np.ndarray]) -> np.ndarray:
        """The blend of the parts' values."""
        centres, spreads = _terms(values, self.knots, self.shared)
        total = (self.a @ centres)[:, None] + LEAST_SLOPE * self.knots
        for weight, spread in zip(self.b, spreads, strict=True):
            total += weight * spread
        return total


@dataclass
class Blend:
    """The network, and the other models that earned a place beside it."""

    parts: list[Any]  # the network first
    weights: Weights

    @property
    def knots(self) -> np.ndarray:
        """The network's."""
        return self.weights.knots

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return max(part.row_cost for part in self.parts)

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        return self.weights.apply([part.values(features) for part in self.parts])


def network_of(model: Any) -> Any:
    """The model itself, or the first part of a blend."""
    return model.parts[0] if isinstance(model, Blend) else model


class Judges(NamedTuple):
    """Held-out rows. All that lies beyond `ends` counts as lying there."""

    y: np.ndarray
    weights: np.ndarray
    ends: tuple[float, float]

    def weigh(self, knots: np.ndarray, values: list[np.ndarray]) -> tuple[Weights, float]:
        """The weights with the least pinball loss on the first rows, and the log of that loss."""
        n, m = min(map(len, values)), len(values)
        y, values = self.y[:n], [part[:n] for part in values]
        errors = y - values[0][:, len(knots) // 2]
        shared = np.quantile(errors, ndtr(knots)) - np.median(errors)
        centres, spreads = _terms(values, knots, shared)

        used = np.flatnonzero(np.abs(knots) < 2.6)[:: len(knots) // _MOST_KNOTS + 1]
        levels, bands = ndtr(knots[used]), np.gradient(ndtr(knots))[used]
        terms = np.array([np.broadcast_to(s[:, used], (n, len(used))).ravel() for s in spreads])
        shares, y = np.outer(self.weights[:n], bands), y.clip(*self.ends)[:, None]
        start = np.r_[np.eye(m)[0], np.eye(len(spreads))[0]]

        def loss(p: np.ndarray, unit: float) -> tuple[float, np.ndarray]:
            total = p[:m].sum() + 1e-12
            a, centre = p[:m] / total, p[:m] @ centres / total
            raw = centre[:, None] + (p[m:] @ terms).reshape(n, -1)
            errors = y - (quantiles := raw.clip(*self.ends))
            slopes = shares * (levels - (errors < 0)) / unit
            value, moved = np.vdot(errors, slopes), np.r_[a, p[m:]] - start
            slopes *= raw == quantiles
            pull = 2 * _PULL / n * moved
            by_a = (pull[:m] - pull[:m] @ a - (centres - centre) @ slopes.sum(axis=1)) / total
            return float(value + pull @ moved / 2), np.r_[by_a, pull[m:] - terms @ slopes.ravel()]

        unit, bounds = loss(start, 1)[0] + 1e-300, [(0, 3)] * len(start)
        found = minimize(loss, start, (unit,), jac=True, bounds=bounds, options={"ftol": 1e-5})
        a = found.x[:m] / (found.x[:m].sum() + 1e-12)
        return Weights(knots, shared, a, found.x[m:]), float(np.log(found.fun + 1e-300))


def _terms(
    values: list[np.ndarray], knots: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    centres = np.array([part[:, part.shape[1] // 2] for part in values])
    own = [v - c[:, None] for v, c in zip(values, centres, strict=True) if v.shape[1] > 1]
    return centres, [*own, centres.std(axis=0)[:, None] * knots, shared[None]]
