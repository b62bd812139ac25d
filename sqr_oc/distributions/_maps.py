"""Non-decreasing maps of the real line. They act on arrays of shape `(n, k)` or `(1, k)`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced, take
from sqr_oc.exceptions import TargetOverflowWarning

Side = Literal["left", "right"]
Rows = slice | np.ndarray

# Set by a caller that has a fallback. A warnings filter would do, but is not safe under threads.
RAISE_ON_OVERFLOW = ContextVar("raise_on_overflow", default=False)


class Map(ABC):
    """A non-decreasing function f. Where it is flat, the distribution has an atom."""

    @abstractmethod
    def forward(self, v: np.ndarray) -> np.ndarray:
        """f(v)."""

    @abstractmethod
    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        """The least v with f(v) >= y ("left"), or the greatest with f(v) <= y ("right")."""

    @abstractmethod
    def log_slope(self, v: np.ndarray) -> np.ndarray:
        """ln f'(v)."""

    def kinks(self) -> np.ndarray:
        """The inputs at which the slope jumps: `(k,)` for all rows, or `(n, k)`."""
        return np.empty(0)

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether it is straight from each of its `kinks` to the next."""
        return False

    def select(self, rows: Rows) -> "Map":
        """The map for some of the rows."""
        return self

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and standard deviation `(n, 1)` of f(Z), if they have a closed form."""
        return None


@saved_as("affine", keeps="predictions")
@dataclass
class Affine(Map):
    """f(v) = shift + scale * v."""

    shift: float
    scale: float

    is_piecewise_linear = True

    def forward(self, v: np.ndarray) -> np.ndarray:
        return self.shift + self.scale * v

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return (y - self.shift) / self.scale

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return np.full(v.shape, np.log(self.scale))


@saved_as("piecewise_linear", keeps="predictions")
@dataclass
class PiecewiseLinear(Map):
    """Joins the points (knots, values), and carries on along the first and last pieces.

    `values` has shape `(1, k)` for a map that all rows share, or `(n, k)`.
    """

    knots: np.ndarray
    values: np.ndarray

    is_piecewise_linear = True

    def forward(self, v: np.ndarray) -> np.ndarray:
        if len(self.values) == 1 and not (is_traced(v) or is_traced(self.values)):
            return self._interpolated(v)
        piece = self._piece(v)
        share = (v - take(self.knots, piece)) / take(np.diff(self.knots), piece)
        result = _pick(self._rises(), piece)
        result *= share
        result += _pick(self.values, piece)
        return result

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        if len(self.values) == 1:
            piece = np.searchsorted(self.values[0, 1:-1], y, side)
        else:
            passed = np.less if side == "left" else np.less_equal
            piece = passed(self.values.T[1:-1, :, None], y).sum(axis=0, dtype=np.int16)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            share = (y - _pick(self.values, piece)) / _pick(self._rises(), piece)
            # 0 / 0 means that y is the value of a flat end piece, which goes on for ever.
            share[np.isnan(share)] = -np.inf if side == "left" else np.inf
            return self.knots[piece] + share * np.diff(self.knots)[piece]

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(_pick(self._rises() / np.diff(self.knots), self._piece(v)))

    def kinks(self) -> np.ndarray:
        return self.knots[1:-1]

    def select(self, rows: Rows) -> Map:
        return self if len(self.values) == 1 else PiecewiseLinear(self.knots, self.values[rows])

    def _interpolated(self, v: np.ndarray) -> np.ndarray:
        """`forward` for a shared map. NumPy does that in one pass, but not past the ends."""
        knots, values = self.knots, self.values[0]
        result = np.interp(v, knots, values)
        for end, inner, past in (0, 1, v < knots[0]), (-1, -2, v > knots[-1]):
            slope = (values[end] - values[inner]) / (knots[end] - knots[inner])
            result[past] += slope * (v[past] - knots[end])
        return result

    def _rises(self) -> np.ndarray:
        return self.values[:, 1:] - self.values[:, :-1]

    def _piece(self, v: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.knots[1:-1], v, "right")


def side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Join arrays `(k,)`, `(1, k)` or `(n, k)` along their last axis."""
    parts = [np.atleast_2d(part) for part in parts]
    n_rows = max(map(len, parts))
    return np.hstack([np.broadcast_to(part, (n_rows, part.shape[1])) for part in parts])


def _pick(table: np.ndarray, piece: np.ndarray) -> np.ndarray:
    """`table[i, piece[i, j]]`, where either may have one row that stands for all."""
    if len(table) == 1:
        return take(table[0], piece)
    if len(piece) == 1:
        return table[:, piece[0]]
    if is_traced(table):
        return np.take_along_axis(table, piece, axis=1)
    return table.take(piece + table.shape[1] * np.arange(len(table))[:, None])


@saved_as("by_row", keeps="nothing")
@dataclass
class ByRow(Map):
    """One of several shared maps for each row."""

    maps: tuple[Map, ...]
    which: np.ndarray

    def forward(self, v: np.ndarray) -> np.ndarray:
        return self._each(v, lambda one, part: one.forward(part))

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return self._each(y, lambda one, part: one.inverse(part, side))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return self._each(v, lambda one, part: one.log_slope(part))

    def kinks(self) -> np.ndarray:
        own = [one.kinks() for one in self.maps]
        return np.array([np.resize(part, max(map(len, own))) for part in own])[self.which]

    @property
    def is_piecewise_linear(self) -> bool:
        return all(one.is_piecewise_linear for one in self.maps)

    def select(self, rows: Rows) -> Map:
        return ByRow(self.maps, self.which[rows])

    def _each(self, v: np.ndarray, apply: Callable[[Map, np.ndarray], np.ndarray]) -> np.ndarray:
        result = np.empty((len(self.which), v.shape[1]))
        for i in np.unique(self.which):
            rows = self.which == i
            result[rows] = apply(self.maps[i], v if len(v) == 1 else v[rows])
        return result


@saved_as("either", keeps="nothing")
@dataclass
class Either(Map):
    """`first` for the rows that are flagged, `(n, 1)`, and `second` for the others."""

    flags: np.ndarray
    first: Map
    second: Map

    def forward(self, v: np.ndarray) -> np.ndarray:
        return np.where(self.flags, self.first.forward(v), self.second.forward(v))

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return np.where(self.flags, self.first.inverse(y, side), self.second.inverse(y, side))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return np.where(self.flags, self.first.log_slope(v), self.second.log_slope(v))

    def kinks(self) -> np.ndarray:
        return side_by_side([self.first.kinks(), self.second.kinks()])

    def select(self, rows: Rows) -> Map:
        return Either(self.flags[rows], self.first.select(rows), self.second.select(rows))

    def moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not ((first := self.first.moments()) and (second := self.second.moments())):
            return None
        return np.where(self.flags, first[0], second[0]), np.where(self.flags, first[1], second[1])


@saved_as("clip", keeps="nothing")
@dataclass
class Clip(Map):
    """f(v) = min(max(v, low), high)."""

    low: float
    high: float

    is_piecewise_linear = True

    def forward(self, v: np.ndarray) -> np.ndarray:
        return v.clip(self.low, self.high)

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        below = y <= self.low if side == "left" else y < self.low
        above = y > self.high if side == "left" else y >= self.high
        return np.where(below, -np.inf, np.where(above, np.inf, y))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return np.zeros(v.shape)

    def kinks(self) -> np.ndarray:
        bounds = np.array([self.low, self.high])
        return bounds[np.isfinite(bounds)]


@saved_as("mirror", keeps="nothing")
@dataclass
class Mirror(Map):
    """f(v) = -inner(-v). It turns a decreasing transformer's chain into an increasing one."""

    inner: Map

    def forward(self, v: np.ndarray) -> np.ndarray:
        return -self.inner.forward(-v)

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return -self.inner.inverse(-y, "right" if side == "left" else "left")

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return self.inner.log_slope(-v)

    def kinks(self) -> np.ndarray:
        return -self.inner.kinks()

    @property
    def is_piecewise_linear(self) -> bool:
        return self.inner.is_piecewise_linear

    def select(self, rows: Rows) -> Map:
        return Mirror(self.inner.select(rows))


@saved_as("exp", keeps="nothing")
@dataclass
class Exp(Map):
    """f(v) = exp(mean + std * v) - offset."""

    mean: float
    std: float
    offset: float

    def forward(self, v: np.ndarray) -> np.ndarray:
        return exp_or_warn(self.mean + self.std * v) - self.offset

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (np.log(np.maximum(y + self.offset, 0)) - self.mean) / self.std

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return self.mean + self.std * v + np.log(self.std)


@saved_as("taper", keeps="nothing")
@dataclass
class Taper(Map):
    """f(v) = v up to `start`, and start + scale * ln(1 + (v - start) / scale) from there."""

    start: float
    scale: float

    def forward(self, v: np.ndarray) -> np.ndarray:
        return np.minimum(v, self.start) + self.scale * np.log1p(self._excess(v))

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.minimum(y, self.start) + self.scale * np.expm1(self._excess(y))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return -np.log1p(self._excess(v))

    def kinks(self) -> np.ndarray:
        return np.array([self.start])

    def _excess(self, v: np.ndarray) -> np.ndarray:
        return np.maximum(v - self.start, 0) / self.scale


def exp_or_warn(logs: np.ndarray) -> np.ndarray:
    """exp(logs), with a warning by name in place of NumPy's."""
    with np.errstate(over="ignore"):
        values = np.exp(logs)
    warn_of_overflow(logs, values)
    return values


def warn_of_overflow(before: np.ndarray, after: np.ndarray) -> None:
    """Warn if a finite value became infinite."""
    if not is_traced(after) and (np.isinf(after) & np.isfinite(before)).any():
        if RAISE_ON_OVERFLOW.get():
            raise OverflowError
        warnings.warn(
            "Undoing the log or other transform of the target caused an overflow to inf. Check "
            "those rows with p_values(X), or set target_bounds on TransformedQuantileRegressor.",
            TargetOverflowWarning,
            stacklevel=3,
        )


@saved_as("pinned", keeps="nothing")
@dataclass
class Pinned(Map):
    """`inner`, made exact at a few inputs.

    exp(ln 3) is not quite 3, and an interval that ends just short of a tied value misses every
    row that has it.
    """

    inner: Map
    inputs: np.ndarray  # increasing
    outputs: np.ndarray

    def forward(self, v: np.ndarray) -> np.ndarray:
        return _pin(v, self.inner.forward(v), self.inputs, self.outputs)

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        return _pin(y, self.inner.inverse(y, side), self.outputs, self.inputs)

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        return self.inner.log_slope(v)


def _pin(x: np.ndarray, fx: np.ndarray, known: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Hold fx between the exact values at the known points on either side of x."""
    bounds = np.r_[-np.inf, exact, np.inf]
    below, above = (np.searchsorted(known, x, side) for side in ("right", "left"))
    return np.clip(fx, take(bounds, below), take(bounds[1:], above))
