"""The map that undoes an arbitrary monotone transformer of the target."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced
from sqr_oc.distributions._maps import Map, Side, warn_of_overflow
from sqr_oc.exceptions import UndefinedValueError

_STEP = 1e-6
# Warning filters are global. PowerTransformer swaps them while it inverts, as `_apply` does, and
# two threads that do so at once leave one's filters behind for good.
_FILTERS = threading.RLock()


@saved_as("inverse_transformer", keeps="nothing")
@dataclass
class Warp(Map):
    """f(v) = transformer.inverse_transform(sign * v), where the sign makes it increasing.

    An inverse can be undefined without saying so: a square folds back below zero, and a
    reciprocal jumps to another branch. Values are therefore checked against their neighbours and
    against `anchor`, an input that is known to be good.
    """

    transformer: Any
    sign: float
    anchor: float

    @classmethod
    def around(cls, transformer: Any, anchor: float) -> "Warp":
        """The warp on the branch that holds the transformed value `anchor`."""
        steps = np.array([[-1.0], [1.0]]) * (abs(anchor) or 1.0) * np.logspace(-6, 1, 8)
        below, above = _apply(transformer.inverse_transform, anchor + steps)
        # The nearest change decides: tied values make some transformers flat for a stretch.
        changes = [change for change in above - below if abs(change) > 0]
        sign = float(np.sign(changes[0])) if changes else 1.0
        return cls(transformer, sign, sign * anchor)

    def forward(self, v: np.ndarray) -> np.ndarray:
        if is_traced(v):
            raise NotImplementedError(f"the target's {type(self.transformer).__name__}")
        y, centre = self._undo(v), self._undo(np.array(self.anchor))
        with np.errstate(invalid="ignore", over="ignore"):
            slack = 1e-12 * np.abs(y)
            falls = self._undo(v + self._step(v)) < y - slack
            undefined = np.isnan(y) | falls | (np.sign(v - self.anchor) * (y - centre) < -slack)
        if undefined.any():
            raise UndefinedValueError(
                f"The inverse of {type(self.transformer).__name__} is undefined, or not monotone, "
                f"at the predicted value {self.sign * v[undefined][0]:g}. Set target_bounds on "
                "TransformedQuantileRegressor, ask for less extreme levels, or use a transformer "
                "whose inverse takes any number, such as LogStandardTargetTransformer."
            )
        warn_of_overflow(v, y)
        return y

    def inverse(self, y: np.ndarray, side: Side) -> np.ndarray:
        v = self.sign * _apply(self.transformer.transform, y)
        centre = self._undo(np.array(self.anchor))
        with np.errstate(invalid="ignore"):
            tolerance = 1e-6 * (np.abs(y) + np.abs(centre))
            reached = np.abs(self._undo(v) - y) <= tolerance
            reached &= np.sign(v - self.anchor) * (y - centre) >= -tolerance
        return np.where(reached, v, np.where(y < centre, -np.inf, np.inf))

    def log_slope(self, v: np.ndarray) -> np.ndarray:
        step = self._step(v)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log((self._undo(v + step) - self._undo(v - step)) / (2 * step))

    def _undo(self, v: np.ndarray) -> np.ndarray:
        return _apply(self.transformer.inverse_transform, self.sign * v)

    def _step(self, v: np.ndarray) -> np.ndarray:
        return _STEP * (np.abs(v) + abs(self.anchor) + _STEP)


def _apply(function: Callable[[np.ndarray], Any], values: np.ndarray) -> np.ndarray:
    """A transformer's method on an array of any shape, with NaN for each value it refuses."""
    result = np.full(values.shape, np.nan)
    finite = np.isfinite(values)
    column = values[finite].reshape(-1, 1)
    try:
        with np.errstate(all="ignore"), _FILTERS, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some values in column|X does not have valid feature")
            result[finite] = np.ravel(function(column)) if len(column) else []
    except ValueError:
        if len(column) > 1:
            halves = np.array_split(column[:, 0], 2)
            result[finite] = np.concatenate([_apply(function, half) for half in halves])
    return result
