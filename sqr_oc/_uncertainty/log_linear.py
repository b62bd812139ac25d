"""A quasi-Poisson regression on the few features that surely matter, by forward selection."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize

from sqr_oc._persistence import saved_as

_MOST_FEATURES, _FEWEST_ROWS = 8, 30
# Added to 2 ln(features tried), so that about one table in a hundred selects one by chance.
_SURE = 6.0
_PRIOR = 6.0  # the standard deviation of a coefficient, for a feature that runs from 0 to 1


@saved_as("log_linear", keeps="aggregates")
@dataclass
class LogLinear:
    """A positive amount for each row, over its mean in training."""

    inputs: np.ndarray
    low: np.ndarray  # each input is held within the range that it had
    high: np.ndarray
    line: np.ndarray  # (inputs + 1, 1)

    @classmethod
    def fit(cls, features: np.ndarray, y: np.ndarray, allowed: np.ndarray) -> Self | None:
        """For y of at least 0, on the features that are flagged. None if none passes the test."""
        if len(y) < _FEWEST_ROWS or not y.any():
            return None
        low, high = features.min(axis=0), features.max(axis=0)
        inputs = np.flatnonzero(allowed & (high > low))
        X, y = (features[:, inputs] - low[inputs]) / (high - low)[inputs], y / y.mean()
        chosen: list[int] = []
        squares, line, mean, loss = np.square(X), np.zeros(1), np.ones(len(y)), float(len(y))
        for _ in range(min(_MOST_FEATURES, len(inputs))):
            information = mean @ squares - np.square(mean @ X) / mean.sum()
            best = int(np.argmax(np.square((y - mean) @ X) / (information + 1e-9)))
            dispersion = float(np.square(y - mean).sum() / mean.sum())
            design = np.c_[X[:, [*chosen, best]], np.ones(len(y))]
            larger = _maximum(design, y, dispersion, np.insert(line, -1, 0))
            logs = design @ larger
            lower = float(np.sum(np.exp(logs) - y * logs))
            if 2 * (loss - lower) <= dispersion * (2 * np.log(len(inputs)) + _SURE):
                break
            chosen, line, mean, loss = [*chosen, best], larger, np.exp(logs), lower
        own = inputs[chosen]
        return cls(own, low[own], high[own], line[:, None]) if chosen else None

    def values(self, features: Any) -> Any:
        """`(n, 1)`."""
        X = np.clip((features[:, self.inputs] - self.low) / (self.high - self.low), 0, 1)
        return np.exp(X @ self.line[:-1] + self.line[-1])


def _maximum(design: np.ndarray, y: np.ndarray, dispersion: float, start: np.ndarray) -> np.ndarray:
    penalties = np.r_[[dispersion / _PRIOR**2] * (len(start) - 1), 0]

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logs = (design @ line).clip(max=30)
        value = np.sum(np.exp(logs) - y * logs) + penalties @ line**2 / 2
        return value / len(y), ((np.exp(logs) - y) @ design + penalties * line) / len(y)

    return minimize(loss, start, jac=True, method="L-BFGS-B").x
