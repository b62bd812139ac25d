"""The Gaussian process of format 3's small tables. It is applied, and never fitted."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._persistence import saved_as


@saved_as("gaussian_process", keeps="rows")
@dataclass
class Posterior:
    """A Bayesian linear model on the scaled features and their kernels with some points."""

    inputs: np.ndarray  # the features that it reads
    centre: np.ndarray
    scales: np.ndarray
    noise: float  # a variance
    points: np.ndarray
    weights: np.ndarray  # (basis, 1): from the basis to the mean
    factor: np.ndarray  # (basis, basis): to the root of the mean's variance
    knots: np.ndarray

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return len(self.weights)

    def values(self, features: np.ndarray) -> np.ndarray:
        """The quantiles at the knots."""
        U, V = (features[:, self.inputs] - self.centre) * self.scales, self.points
        basis = np.hstack([U, np.zeros_like(U[:, :1]) + 1])
        if len(V):
            squares = np.square(U).sum(axis=1, keepdims=True) + np.square(V).sum(axis=1)
            r = np.sqrt(5 * np.maximum(squares - 2 * U @ V.T, 0.0))
            basis = np.hstack([basis, (1 + r + r * r / 3) * np.exp(-r)])
        variance = np.square(basis @ self.factor).sum(axis=1, keepdims=True) + self.noise
        return basis @ self.weights + np.sqrt(variance) * self.knots
