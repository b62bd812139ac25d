"""Whitened certificates as a packed Cholesky factor, in an eighth of the space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from sqr_oc._certificates.scatter import Moments
from sqr_oc._persistence import saved_as


@saved_as("packed_certificates", keeps="masked")
@dataclass
class PackedForm:
    """The score is |L^-1 (x - mean)|^2, where L L' is the covariance plus the ridge."""

    count: int
    mean: np.ndarray
    ridge: float
    triangle: np.ndarray  # L's lower half, row by row, in float32

    @classmethod
    def of(cls, moments: Moments, ridge: float) -> "PackedForm":
        """The same function as `LinearForm.whitened`."""
        covariance = moments.scatter / moments.count
        factor = np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))
        triangle = factor[np.tri(len(factor), dtype=bool)].astype(np.float32)
        return cls(moments.count, moments.mean, ridge, triangle)

    @property
    def moments(self) -> Moments:
        """Those of the training rows, to which more can be added."""
        factor = self._factor()
        covariance = factor @ factor.T - self.ridge * np.eye(len(factor))
        return Moments(self.count, self.mean, self.count * covariance)

    def score(self, features: np.ndarray) -> np.ndarray:
        """One score a row."""
        with np.errstate(over="ignore", invalid="ignore"):
            centred = (features - self.mean).T
            if len(features) == 1:
                outputs = blas.dtrmv(self._inverse, centred[:, 0], lower=True)[:, None]
            else:
                outputs = blas.dtrmm(1.0, self._inverse, centred, lower=True, overwrite_b=True)
            return np.fmin(np.einsum("dn,dn->n", outputs, outputs), 1e300)

    def whiten(self, features: np.ndarray) -> np.ndarray:
        """Vectors whose squared lengths are the scores."""
        return blas.dtrmm(
            1.0, self._inverse, (features - self.mean).T, lower=True, overwrite_b=True
        ).T

    def sketch(self, directions: np.ndarray) -> np.ndarray:
        """Certificates whose squared outputs average to the score, over normal directions."""
        return self._inverse.T @ directions * np.sqrt(len(self.mean) / np.square(directions).sum(0))

    @cached_property
    def _inverse(self) -> np.ndarray:
        return lapack.dtrtri(self._factor(), lower=True)[0]

    def _factor(self) -> np.ndarray:
        factor = np.zeros((len(self.mean), len(self.mean)))
        factor[np.tri(len(factor), dtype=bool)] = self.triangle
        return factor
