"""A structural time series model (Harvey, 1989), in the form of a Gaussian process on period means.

A series is a random walk, a regression and noise, and may also have a line, an integrated random
walk and three autoregressions. One history cannot tell those apart for sure, and the likeliest
account of it tends to promise too much. So a few sets of parts are each fitted by maximum
likelihood, and averaged by their evidence. Times are in units of the training span, and end at 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sqr_oc._uncertainty.mixed_model import kernels_of, variance_components

MEMORIES = np.array([0.01, 0.03, 0.1])  # of the autoregressions
# Each model's parts, in the order of `_kernels`, and what its evidence is charged for them.
_MODELS = [
    ([0, 1], 0.0),
    ([0, 1, 2], 1.5),
    ([0, 1, 2, 3], 3.0),
    ([0, 1, 4, 5, 6], 2.0),
    ([0, 1, 2, 4, 5, 6], 3.5),
]
_PARTS = 7


class _Fit(NamedTuple):
    level: np.ndarray  # the variance of each part
    prior: np.ndarray  # of each regressor's coefficient
    covariance: np.ndarray  # of the periods
    evidence: float


@dataclass
class Series:
    """Each field has an entry a period, but for `blocks`."""

    times: np.ndarray
    values: np.ndarray  # (periods, outputs)
    noise: np.ndarray  # in proportion to each mean's sampling variance
    regressors: np.ndarray  # (periods, regressors), and 0 in the last period
    blocks: np.ndarray  # the regressors of one block share a variance. Numbered from 0.

    @property
    def passing(self) -> np.ndarray:
        """The variance of each autoregression."""
        return self._weights @ [fit.level[-len(MEMORIES) :] for fit in self._fits]

    def forecast(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level's posterior means `(n, outputs)` and variance."""
        crosses, owns, found = _kernels(self.times[:, None], at), _kernels(at, at), []
        for fit in self._fits:
            cross = np.tensordot(fit.level, crosses, 1)
            gains = np.linalg.solve(fit.covariance, cross)
            found.append((gains.T @ self.values, fit.level @ owns - (gains * cross).sum(0)))
        means, variances = map(np.array, zip(*found, strict=True))
        mean = np.tensordot(self._weights, means, 1)
        return mean, self._weights @ (variances.clip(min=0) + np.square(means - mean).mean(axis=2))

    def coefficients(self) -> tuple[np.ndarray, float]:
        """The regression's `(regressors, outputs)`, and the variance of what it gave of late."""
        Z, means, variances = self.regressors, [], []
        recent = Z[len(Z) // 2 :]
        for fit in self._fits:
            gains = np.linalg.solve(fit.covariance, Z * fit.prior)
            posterior = np.diag(fit.prior) - (Z * fit.prior).T @ gains
            means.append(gains.T @ self.values)
            variances.append(max(np.sum(recent @ posterior * recent) / len(recent), 0))
        return np.tensordot(self._weights, means, 1), float(self._weights @ variances)

    @cached_property
    def _weights(self) -> np.ndarray:
        return softmax([fit.evidence for fit in self._fits])

    @cached_property
    def _fits(self) -> list[_Fit]:
        level, fits = _kernels(self.times[:, None], self.times), []
        regression, scales = kernels_of(self.regressors, self.blocks), 1 / np.sqrt(self.noise)
        y, present = (self.values * scales[:, None])[None], np.ones((1, len(scales)))
        for parts, charge in _MODELS:
            kernels = np.r_[level[parts], regression]
            found = variance_components((kernels * np.outer(scales, scales))[:, None], y, present)
            covariance = np.tensordot(found.variances, kernels, 1) + np.diag(
                found.noise * self.noise
            )
            own = np.bincount(parts, found.variances[: len(parts)], _PARTS)
            prior = found.variances[len(parts) + self.blocks]
            fits.append(_Fit(own, prior, covariance, found.log_likelihood - charge))
        return fits


def _kernels(s: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The covariances of a constant, a walk from 0, a line, an integrated walk, and the rest."""
    s, t = np.broadcast_arrays(s, t)
    near = np.minimum(abs(s), abs(t)) * (s * t > 0)
    integrated = near**2 * (3 * np.maximum(abs(s), abs(t)) - near) / 6
    passing = (np.exp(-abs(s - t) / memory) for memory in MEMORIES)
    return np.array([np.ones(s.shape), near, s * t, integrated, *passing])
