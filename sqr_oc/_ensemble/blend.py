"""A weighted sum of unlike models' quantiles, and the fit of its stacking weights."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from sqr_oc._defaults import STACKING_PRIOR_ROWS
from sqr_oc._persistence import saved_as
from sqr_oc._support.layers import softmax
from sqr_oc._targets.families import Family
from sqr_oc._targets.losses import pinball_slope

# The loss is taken at this many knots at most, within the central 99%.
_MOST_KNOTS, _OUTER_KNOT = 25, 2.6
_LEAST_SLOPE = 1e-6  # keeps the quantiles strictly increasing
# No member rules a class out, since it may have met none of its rows.
_LEAST_PROBABILITY = 1e-4
_LINK_PULL = 4.0  # the precision of the prior on the weights of linear predictors


class Part(Protocol):
    """A fitted model within a blend."""

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""

    def values(self, features: np.ndarray) -> np.ndarray:
        """Quantiles at the blend's knots, `(n, knots)`, or a centre alone, `(n, 1)`."""


@saved_as("stacking_weights", keeps="aggregates")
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
        total = centres @ self.a[:, None] + _LEAST_SLOPE * self.knots
        for weight, spread in zip(self.b, spreads, strict=True):
            total += weight * spread
        return total


@saved_as("blend", keeps="nothing")
@dataclass
class Blend:
    """Named models, and their stacking weights."""

    names: list[str]
    parts: list[Any]
    weights: Any  # `Weights`, or their like for another kind of target

    @property
    def knots(self) -> np.ndarray:
        """Those of every part that gives quantiles."""
        return self.weights.knots

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return max(part.row_cost for part in self.parts)

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        return self.weights.apply([part.values(features) for part in self.parts])


def network_of(model: Any) -> Any:
    """The model itself, or the network in a blend."""
    return model.parts[model.names.index("network")] if isinstance(model, Blend) else model


def shares_of(model: Any) -> dict[str, float]:
    """Each kind of model's share in the median."""
    if not isinstance(model, Blend):
        return {"network": 1.0}
    names, shares = np.array(model.names), model.weights.a
    return {name: round(float(shares[names == name].sum()), 3) for name in model.names}


class Stacker(NamedTuple):
    """Held-out targets, on which weights are fitted. All beyond `ends` counts as lying there."""

    knots: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    ends: tuple[float, float] = (-np.inf, np.inf)

    def fit(self, values: list[np.ndarray], priors: list[float]) -> tuple[Weights, float]:
        """The weights with the least pinball loss, and the log of that loss.

        Only as many rows are used as the shortest of `values` has.
        """
        knots, n, m = self.knots, min(map(len, values)), len(values)
        y, values = self.y[:n], [part[:n] for part in values]
        prior = np.divide(priors, sum(priors))
        errors = y - _terms(values, knots, knots)[0] @ prior
        shared = np.quantile(errors, ndtr(knots)) - np.median(errors)
        centres, spreads = _terms(values, knots, shared)

        used = np.flatnonzero(np.abs(knots) < _OUTER_KNOT)[:: len(knots) // _MOST_KNOTS + 1]
        levels = ndtr(knots[used])
        shares = np.outer(self.weights[:n], np.gradient(ndtr(knots))[used])
        terms = np.array([np.broadcast_to(s[:, used], shares.shape).ravel() for s in spreads])
        y = y.clip(*self.ends)[:, None]
        own = prior[[part.shape[1] > 1 for part in values]]
        start = np.r_[prior, own / own.sum(), 0, 0]

        def loss(p: np.ndarray, unit: float) -> tuple[float, np.ndarray]:
            total = p[:m].sum() + 1e-12
            a = p[:m] / total
            centre = centres @ a[:, None]
            raw = centre + (p[m:] @ terms).reshape(n, -1)
            quantiles = raw.clip(*self.ends)
            errors = y - quantiles
            slopes = shares * pinball_slope(errors, levels) / unit
            value = np.vdot(errors, slopes)
            slopes *= raw == quantiles
            moved = np.r_[a, p[m:]] - start
            pull = 2 * STACKING_PRIOR_ROWS / n * moved
            by_a = (pull[:m] - pull[:m] @ a - slopes.sum(axis=1) @ (centres - centre)) / total
            return float(value + pull @ moved / 2), np.r_[by_a, pull[m:] - terms @ slopes.ravel()]

        unit, bounds = loss(start, 1)[0] + 1e-300, [(0, 3)] * len(start)
        found = minimize(loss, start, (unit,), jac=True, bounds=bounds, options={"ftol": 1e-5})
        a = found.x[:m] / (found.x[:m].sum() + 1e-12)
        return Weights(knots, shared, a, found.x[m:]), float(np.log(found.fun + 1e-300))


@saved_as("link_weights", keeps="aggregates")
@dataclass
class LinkWeights:
    """The blend's linear predictor is the members' own, weighted."""

    knots: np.ndarray  # only their number has a meaning: that of the outputs
    a: np.ndarray  # the members' shares
    sharpness: float  # 1 / temperature

    def apply(self, values: list[np.ndarray]) -> np.ndarray:
        """The blend of the parts' values."""
        terms = (self.sharpness * a * _pooled(part) for a, part in zip(self.a, values, strict=True))
        return sum(terms, np.zeros(1))


class LinkStacker(NamedTuple):
    """Held-out targets, on which weights are fitted."""

    family: Family
    y: np.ndarray
    weights: np.ndarray

    def fit(self, values: list[np.ndarray], priors: list[float]) -> tuple[LinkWeights, float]:
        """The weights with the least deviance, and the log of that, on the rows that all have."""
        n = min(map(len, values))
        terms = np.array([_pooled(part[:n]) for part in values])
        prior = np.divide(priors, sum(priors))
        y, weights = self.y[:n], self.weights[:n] / self.dispersion

        def loss(a: np.ndarray) -> tuple[float, np.ndarray]:
            deviance, slope = self.family.deviance(np.tensordot(a, terms, 1), y)
            moved = a - prior
            gradient = np.tensordot(terms, slope * weights[:, None]) + _LINK_PULL * moved
            return float(weights @ deviance + _LINK_PULL * moved @ moved / 2), gradient

        found = minimize(loss, prior, jac=True, bounds=[(0, 3)] * len(prior))
        a, knots = found.x + 1e-9, np.arange(y.shape[1], dtype=float)
        return LinkWeights(knots, a / a.sum(), float(a.sum())), float(np.log(found.fun + 1e-300))

    @property
    def dispersion(self) -> float:
        """Pearson's, for a rate, whose deviance has no scale of its own."""
        if self.y.shape[1] > 1:
            return 1.0
        return float(np.mean(self.weights * (self.y[:, 0] - 1) ** 2)) + 1e-12


def _pooled(z: np.ndarray) -> np.ndarray:
    """A member's linear predictor as it enters the blend."""
    return np.log(softmax(z) + _LEAST_PROBABILITY) if z.shape[1] > 1 else z


def _terms(
    values: list[np.ndarray], knots: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The parts' centres `(n, parts)`, and the spreads."""
    middles = [part[:, [part.shape[1] // 2]] for part in values]
    own = [part - middle for part, middle in zip(values, middles, strict=True) if part.shape[1] > 1]
    centres = np.hstack(middles)
    departures = centres - centres.mean(axis=1, keepdims=True)
    disagreement = np.sqrt(np.square(departures).mean(axis=1, keepdims=True))
    return centres, [*own, disagreement * knots, shared[None]]
